# NVIDIA's real compiler for Windows, and the clang that stands behind the STAND-IN for cl.exe.
python3 -m venv pip
unpack() {
    pip/bin/pip install -q --no-deps --no-compile --only-binary :all: --python-version 3.12 --platform win_amd64 --target "$@"
}
unpack venv/Lib/site-packages nvidia-{cuda-nvcc,cuda-crt,nvvm,cuda-runtime,cuda-cccl}==13.2.*
echo 'version = 3.12.0' >venv/pyvenv.cfg
unpack zig ziglang==0.14.1
rm -r pip
