#!/usr/bin/env bash
# Installs torch and nvcc (about 3 GB, once), then builds the tch and kernel examples and starts them outside cargo.
set -euo pipefail
cd "$(dirname "$0")"
cache=${CUDA_LINK_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cuda-link}
unset LIBTORCH LIBTORCH_USE_PYTORCH
cargo run --locked --manifest-path ../Cargo.toml -p cargo-cuda-link -- init -p tch-program --install --nvcc --venv "$cache/torch"

# The tests build with the same settings in the same folder.
export CARGO_TARGET_DIR=$cache/target CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0
for example in tch-program kernel; do
    cargo build --locked -p "$example"
    env -i "$CARGO_TARGET_DIR/debug/$example"
done
