#!/bin/sh
# Runs the programs that gpu-check.sh has put beside this script.
set -u
cd "$(dirname "$0")" || exit
failed() {
    echo "the GPU check failed in $1" >&2
    exit 1
}
for example in tch-program kernel cc-kernel custom-op; do
    "./$example" --require-gpu || failed "$example"
done
normal=$(./kernel-forms-cached --require-gpu) || failed "kernel-forms-cached: $normal"
quick=$(./kernel-forms-quick --require-gpu) || failed "kernel-forms-quick: $quick"
printf '%s\n%s\n' "$normal" "$quick" | awk '
    $1 != "time" { print; next }
    $2 in normal { printf "%s: %.3f ms, and with CUDA_LINK_QUICK %.2f times that\n", $2, normal[$2], $3 / normal[$2]; next }
    { normal[$2] = $3 }'
case $normal in *unchecked:*) failed "what is marked unchecked, and passed in the rest" ;; esac
echo "the GPU check passed"
