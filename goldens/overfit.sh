#!/bin/sh
# The producer of the overfit goldens: the mean of three seeds on a GPU.
# On a machine without cargo, set OVERFIT to the prebuilt example.
set -eu
if [ -z "${OVERFIT:-}" ]; then
    cargo build --quiet --workspace --locked --example overfit
fi
exec "${OVERFIT:-${CARGO_TARGET_DIR:-target}/debug/examples/overfit}" "$1" cuda 3
