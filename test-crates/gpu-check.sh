#!/usr/bin/env bash
# The GPU check: launches every example's kernels and the custom operator, and compares them with the CPU.
#
#   gpu-check.sh                         builds and runs here
#   gpu-check.sh --pack DIR TORCH CUDA   builds here, and makes DIR/run.sh for a machine that has that torch: DIR 2.11 13.0
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
fail() {
    echo "the GPU check failed: $1" >&2
    exit 1
}
case "$#:${1:-}" in
0:)
    PATH=$PATH:/usr/local/nvidia/bin nvidia-smi -L 2>/dev/null | grep '^GPU' || fail "nvidia-smi lists no GPU"
    pack= torch=2.15 build=()
    ;;
4:--pack) pack=$(realpath -m "$2") torch=$(cut -d. -f1,2 <<<"$3") build=(--cuda "$4") ;;
*) echo "usage: $0 [--pack DIR TORCH CUDA]" >&2; exit 2 ;;
esac
tch=$(sed -n "s/.*new(0, \([0-9]*\), .*new(${torch/./, }, .*/0.\1/p" "$root/crates/cuda-link-core/src/check/tch.rs" | tail -n 1)
[ -n "$tch" ] || fail "no tch is known for torch $torch"
[ -z "$pack" ] || mkdir "$pack"

cache=${CUDA_LINK_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/cuda-link}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
programs=${pack:-$scratch}
unset LIBTORCH LIBTORCH_USE_PYTORCH
export CARGO_PROFILE_DEV_DEBUG=0 CARGO_INCREMENTAL=0
cargo install --locked --debug --path "$root/crates/cargo-cuda-link" --target-dir "$root/target" --root "$scratch" --no-track --quiet
PATH=$scratch/bin:$PATH

# A copy of the examples gets the tch for that torch.
mkdir "$scratch/examples"
cd "$scratch/examples"
tar -C "$root/test-crates" --exclude=target --exclude=.cargo --exclude=.cuda-link -c . | tar -x
sed -i "s/^tch = .*/tch = \"$tch\"/; s#path = \"\.\./\.\.[./]*\"#path = \"$root\"#" {.,stock}/*/Cargo.toml
export CARGO_TARGET_DIR=$cache/target-gpu-check
cargo cuda-link init -p tch-program --install --nvcc "${build[@]}" --venv "$cache/torch${pack:+-$torch-$4}"
# A pack is for GPUs other than this machine's.
[ -z "$pack" ] || export CUDA_LINK_RPATH=none TORCH_CUDA_ARCH_LIST=common

# keep PACKAGE [NAME]
keep() {
    strip -o "$programs/${2:-$1}" "$CARGO_TARGET_DIR/debug/$1"
}
for example in tch-program kernel cc-kernel custom-op; do
    cargo build -p "$example"
    keep "$example"
done

# from_cache PACKAGE COMMAND... builds it twice, so that the program has all its kernels from a cache.
export CUDA_LINK_CACHE=$scratch/cache
from_cache() {
    local package=$1 misses
    shift
    cargo clean -p "$package"
    "$@" -p "$package"
    misses=$(cargo cuda-link cache | grep '^misses')
    cargo clean -p "$package"
    "$@" -p "$package"
    [ "$(cargo cuda-link cache | grep '^misses')" = "$misses" ] || fail "the cache missed for $package"
}
from_cache kernel-forms cargo build
keep kernel-forms kernel-forms-cached
CUDA_LINK_QUICK=1 cargo build -p kernel-forms
keep kernel-forms kernel-forms-quick

# cudaforge compiles for one GPU, so a pack has a program for each kind.
cd stock
unset TORCH_CUDA_ARCH_LIST
if [ -n "$pack" ]; then
    for gpu in 75 80 90 100 103 120 121; do
        from_cache with-cudaforge env CUDA_COMPUTE_CAP=$gpu cargo cuda-link exec -- cargo build
        keep with-cudaforge "with-cudaforge-$gpu"
    done
else
    from_cache with-cudaforge cargo cuda-link exec -- cargo build
    keep with-cudaforge with-cudaforge-here
fi

strip -o "$programs/cargo-cuda-link" "$scratch/bin/cargo-cuda-link"
cp "$root/test-crates/gpu-run.sh" "$programs/run.sh"
if [ -n "$pack" ]; then
    echo "$torch $4" >"$pack/needs"
    du -sh "$pack"
else
    "$programs/run.sh"
fi
