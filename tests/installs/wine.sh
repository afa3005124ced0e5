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

# Debian's wine has no preloader, so now and then a randomly placed heap takes an address that Windows needs.
cat >wine <<END
#!/bin/sh
export WINEPREFIX='$PWD/prefix' WINEDEBUG=-all LC_ALL=C.UTF-8
# rustc hangs while explorer.exe runs.
export WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe,explorer.exe,winedbg.exe='
exec $(setarch -R true && command -v setarch | sed 's/$/ -R/') $(command -v wine) "\$@"
END
chmod +x wine
# wineboot reports success even if it could not fill the prefix.
for _ in 1 2 3; do
    timeout 600 ./wine wineboot --init && timeout 120 ./wine winecfg -v win10 && break
    rm -r prefix
done
cp sdk/bcryptprimitives.dll rust/{msvcp,vcruntime}140*.dll prefix/drive_c/windows/system32/
