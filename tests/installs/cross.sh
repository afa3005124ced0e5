# One Rust with the standard libraries of three other platforms, and their torch wheels.
micromamba create -y -q -p "$PWD/rust" -c conda-forge --no-deps rust=1.94.0 \
    rust-std-{x86_64-unknown-linux-gnu,x86_64-pc-windows-msvc,aarch64-apple-darwin,aarch64-unknown-linux-gnu}=1.94.0
python3 -m venv pip
unpack() {
    pip/bin/pip install -q --no-deps --no-compile --only-binary :all: --python-version 3.12 --platform "$1" --target "$2" "${@:3}"
}
unpack win_amd64 windows/Lib/site-packages torch==2.16.0 nvidia-cuda-runtime==13.5.76 nvidia-cuda-cupti==13.5.76
unpack macosx_14_0_arm64 macos torch==2.16.0
unpack manylinux_2_28_aarch64 arm torch==2.8.0
echo 'version = 3.12.0' >windows/pyvenv.cfg

# Apple's SDK cannot be had here. Zig ships the one stub that a link needs, with CPU names too new for rust-lld.
unpack manylinux2014_x86_64 zig ziglang==0.14.1
mkdir -p MacOSX.sdk/usr/lib
for name in System c m; do
    sed -E 's/arm64e\.[a-z0-9]+/arm64e/g' zig/ziglang/lib/libc/darwin/libSystem.tbd >"MacOSX.sdk/usr/lib/lib$name.tbd"
done
rm -r zig

# The Arm wheel counts on the system for zlib, which Debian's cross packages lack.
micromamba create -y -q -p "$PWD/arm-zlib" --platform linux-aarch64 -c conda-forge --no-deps libzlib
