#!/bin/sh
# The producer of every golden. On a machine without cargo, set MEASURE_GOLDENS to the prebuilt example.
set -eu
if [ -z "${MEASURE_GOLDENS:-}" ]; then
    cargo build --quiet --workspace --locked --example measure_goldens
fi
program="${MEASURE_GOLDENS:-${CARGO_TARGET_DIR:-target}/debug/examples/measure_goldens}"
[ "${1:-}" = nodes ] || exec "$program" "$@"

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
sh tests/null_gpu/build.sh "${LIBTORCH:-.libtorch}" "$scratch/null_gpu.so"
XDG_CACHE_HOME="$scratch" NULL_GPU_REPORT="$scratch/report.jsonl" LD_PRELOAD="$scratch/null_gpu.so" "$program" nodes
