#!/usr/bin/env bash
# Runs the quick and the real tier. The first run downloads about 3 GB of wheels into ~/.cache/cuda-link.
# Arguments go to the real tier's `cargo test`.
set -euo pipefail
cd "$(dirname "$0")/.."
cargo test --locked
cargo test --locked --test real "$@"
