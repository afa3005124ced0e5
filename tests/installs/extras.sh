# Static CUDA libraries, CUTLASS's headers as conda and pip have them, and clangd.
CONDA_OVERRIDE_CUDA=12.8 micromamba create -y -q -p "$PWD/static" -c conda-forge \
    cuda-version=12.8 cuda-cudart-dev cuda-cudart-static cuda-nvcc-dev_linux-64 cuda-nvrtc-static libcurand-static
micromamba create -y -q -p "$PWD/cutlass" -c conda-forge --no-deps cutlass=4.3.5
micromamba create -y -q -p "$PWD/clangd" -c conda-forge clang-tools=22.1 clang-22=22.1
python3 -m venv pip
pip/bin/pip install -q --no-deps --no-compile --target site nvidia-cutlass==4.2.0.0
