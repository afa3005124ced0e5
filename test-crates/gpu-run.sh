#!/bin/sh
# Runs the programs that gpu-check.sh has put beside this script.
set -u
cd "$(dirname "$0")" || exit
failed() {
    echo "the GPU check failed in $1" >&2
    exit 1
}

# A container may have the driver only on this path.
libraries=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64
if [ -e needs ]; then
    # A pack's programs have no rpath, and use the torch of the Python at hand.
    read -r torch cuda <needs
    found=$("${PYTHON:-python3}" -c 'import torch; print(torch.__version__, torch.version.cuda, torch.__path__[0])') ||
        failed "the search for torch: activate its environment, or set PYTHON"
    case $found in
    "$torch".*" $cuda "*) ;;
    *) failed "the search for torch: this pack is for torch $torch with CUDA $cuda, and found $found" ;;
    esac
    root=${found#* * }
    for dir in "${CUDA_HOME:-/usr/local/cuda}/lib64" "$root"/../nvidia/*/lib "$root/lib"; do
        libraries=$dir:$libraries
    done
fi

# Runs a program with only the variables that lead to the libraries and the GPU.
alone() {
    env -i "LD_LIBRARY_PATH=$libraries" "PATH=$PATH" ${CUDA_VISIBLE_DEVICES+"CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES"} "$@"
}
# Without a GPU, this shows that every program starts.
if [ "${1:-}" = --no-gpu ]; then
    for program in tch-program kernel cc-kernel custom-op kernel-forms-* with-cudaforge-*; do
        alone "./$program" || failed "$program"
    done
    echo "every program started, and no GPU was checked"
    exit
fi

for example in tch-program kernel cc-kernel custom-op; do
    alone ./cargo-cuda-link doctor --require-gpu "$example" || failed "doctor's check of $example"
    alone "./$example" --require-gpu || failed "$example"
done
for program in with-cudaforge-*; do
    echo "$program: $(alone "./$program")"
done | grep cudaSuccess || failed "every with-cudaforge"
normal=$(alone ./kernel-forms-cached --require-gpu) || failed "kernel-forms-cached: $normal"
quick=$(alone ./kernel-forms-quick --require-gpu) || failed "kernel-forms-quick: $quick"
printf '%s\n%s\n' "$normal" "$quick" | awk '
    $1 != "time" { print; next }
    $2 in normal { printf "%s: %.3f ms, and with CUDA_LINK_QUICK %.2f times that\n", $2, normal[$2], $3 / normal[$2]; next }
    { normal[$2] = $3 }'
case $normal in *unchecked:*) failed "what is marked unchecked, and passed in the rest" ;; esac
echo "the GPU check passed"
