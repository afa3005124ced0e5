# conda-forge's libtorch and nvcc, which need a newer libstdc++ than Debian 12 has.
CONDA_OVERRIDE_CUDA=12.9 micromamba create -y -q -p "$PWD/env" -c conda-forge \
    'libtorch=2.10.0=cuda129_generic*' cuda-nvcc=12.9 cuda-cudart-dev
