#!/usr/bin/env bash
# The GPU check: launches every example's kernels and the custom operator, and compares them with the CPU.
#
#   gpu-check.sh              builds and runs here
#   gpu-check.sh --pack DIR   builds here, and makes DIR/run.sh for a machine that has only a driver
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
pack=${2:+$(realpath -m "$2")}
case "$#:${1:-}" in
0:) nvidia-smi -L 2>/dev/null | grep '^GPU' || { echo "the GPU check failed: nvidia-smi lists no GPU" >&2; exit 1; } ;;
2:--pack) mkdir "$pack" ;;
*) echo "usage: $0 [--pack DIR]" >&2; exit 2 ;;
esac

"$here/run.sh"
cd "$here"
unset LIBTORCH LIBTORCH_USE_PYTORCH
export CARGO_TARGET_DIR=${CUDA_LINK_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cuda-link}/target
export CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
programs=${pack:-$scratch}
if [ -n "$pack" ]; then
    # The examples need the same libraries, so one bundle serves them all.
    cargo run --locked --manifest-path ../Cargo.toml -p cargo-cuda-link -- bundle -p custom-op --out "$pack"
    export CUDA_LINK_RPATH=origin
fi

# build PACKAGE [NAME]
build() {
    cargo build --locked -p "$1"
    cp "$CARGO_TARGET_DIR/debug/$1" "$programs/${2:-$1}"
}
for example in tch-program kernel cc-kernel custom-op; do build "$example"; done

# The program that runs has all its objects from a cache.
export CUDA_LINK_CACHE=$scratch/cache
cargo clean --locked -p kernel-forms
cargo build --locked -p kernel-forms
cargo clean --locked -p kernel-forms
CUDA_LINK_DEBUG=1 build kernel-forms kernel-forms-cached 2>&1 | tee "$scratch/trail"
[ "$(grep -c 'kernels: 0 of 1 to compile' "$scratch/trail")" = 3 ] || { echo "the GPU check failed: the cache missed" >&2; exit 1; }
CUDA_LINK_QUICK=1 build kernel-forms kernel-forms-quick

cp gpu-run.sh "$programs/run.sh"
[ -n "$pack" ] || env -i "$programs/run.sh"
