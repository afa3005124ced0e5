# A wine prefix, Microsoft's real C++ runtime, a Windows-hosted cargo, and a STAND-IN for the Windows SDK.
micromamba create -y -q -p "$PWD/rust" --platform win-64 -c conda-forge rust=1.93.1 vc14_runtime

compile() { clang --target=x86_64-pc-windows-msvc -O1 -fno-builtin -c "$HERE/windows/$1" -o "$2" "${@:3}"; }
mkdir sdk
cd sdk
# What Rust's standard library imports, taken from the export tables of wine's own DLLs.
for dll in /usr/lib/x86_64-linux-gnu/wine/x86_64-windows/{kernel32,ntdll,userenv,ws2_32,dbghelp,advapi32,ole32,oleaut32,ucrtbase}.dll \
    ../rust/vcruntime140.dll; do
    name=$(basename "$dll" .dll)
    llvm-readobj --coff-exports "$dll" | sed -n '1s/.*/EXPORTS/p; s/^ *Name: \(..*\)/\1/p' >"$name.def"
    llvm-dlltool -m i386:x86-64 -D "$name.dll" -d "$name.def" -l "$name.lib"
done
for part in PROGRAM LIBRARY SHARED; do compile startup.c "$part.obj" "-D$part"; done
llvm-lib /out:msvcrt.lib PROGRAM.obj LIBRARY.obj SHARED.obj vcruntime140.lib ucrtbase.lib
compile random.c random.obj
compile torch_cuda.c torch_cuda.obj
"$(rustc --print sysroot)/lib/rustlib/x86_64-unknown-linux-gnu/bin/rust-lld" -flavor link /dll /noentry \
    /out:bcryptprimitives.dll random.obj advapi32.lib
cd ..

export WINEPREFIX=$PWD/prefix WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,explorer.exe,winedbg.exe='
timeout 600 wine wineboot --init
timeout 120 wine winecfg -v win10
cp sdk/bcryptprimitives.dll rust/{msvcp,vcruntime}140*.dll prefix/drive_c/windows/system32/
