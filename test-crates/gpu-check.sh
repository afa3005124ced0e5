#!/usr/bin/env bash
# The GPU check: launches every example's kernel and the custom operator, and compares them with the CPU.
#
#   gpu-check.sh              builds and runs here
#   gpu-check.sh --pack DIR   builds here, and makes DIR/run.sh for a machine that has only a driver
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
examples=(tch-program kernel cc-kernel custom-op)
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
if [ -z "$pack" ]; then
    for example in "${examples[@]}"; do
        cargo build --locked -p "$example"
        env -i "$CARGO_TARGET_DIR/debug/$example" --require-gpu
    done
    echo "the GPU check passed"
    exit
fi

# The examples need the same libraries, so one bundle serves them all.
cargo run --locked --manifest-path ../Cargo.toml --features cli -- bundle -p custom-op --out "$pack"
for example in "${examples[@]}"; do
    CUDA_LINK_RPATH=origin cargo build --locked -p "$example"
    cp "$CARGO_TARGET_DIR/debug/$example" "$pack/"
done
cat >"$pack/run.sh" <<SCRIPT
#!/bin/sh
for example in ${examples[*]}; do
    "\$(dirname "\$0")/\$example" --require-gpu || { echo "the GPU check failed in \$example" >&2; exit 1; }
done
echo "the GPU check passed"
SCRIPT
chmod +x "$pack/run.sh"
