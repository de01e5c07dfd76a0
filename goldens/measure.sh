#!/bin/sh
# The producer of every golden. On a machine without cargo, set MEASURE_GOLDENS to the prebuilt example.
set -eu
if [ -z "${MEASURE_GOLDENS:-}" ]; then
    cargo build --quiet --workspace --locked --example measure_goldens
fi
exec "${MEASURE_GOLDENS:-${CARGO_TARGET_DIR:-target}/debug/examples/measure_goldens}" "$@"
