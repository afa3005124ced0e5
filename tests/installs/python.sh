# What builds, checks and installs wheels, and zig as a linker.
python3 -m venv tools
tools/bin/pip install -q maturin==1.17.0 uv==0.13.15 patchelf==0.19.3.0 \
    cargo-zigbuild==0.24.1 ziglang==0.17.1
# For a colleague with another Python.
micromamba create -q -y -p ./other --override-channels -c conda-forge python=3.14
