# A CPU libtorch, CUDA 12's split wheels, the oldest Rust that we support, and a linter.
micromamba create -y -q -p "$PWD/cpu" -c conda-forge 'libtorch=2.10.0=cpu_generic*'
micromamba create -y -q -p "$PWD/tools" -c conda-forge actionlint
micromamba create -y -q -p "$PWD/rust" -c conda-forge --no-deps rust=1.89 rust-std-x86_64-unknown-linux-gnu=1.89
python3 -m venv cu12
cu12/bin/pip install -q --no-deps 'nvidia-cuda-runtime-cu12==12.9.79'
