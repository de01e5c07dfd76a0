#!/bin/sh
# Starts plumb-train on the libtorch that LIBTORCH names, or else on that of the PyTorch which python3 would import.
set -eu

fail() {
    printf 'error[libtorch]: %s\n  help: %s\n' "$1" "$2" >&2
    exit 1
}
remedy='pip install torch==2.11.0, or set LIBTORCH to the folder of one: it holds lib/libtorch_cpu.so'

torch=${LIBTORCH:-}
if [ -z "$torch" ]; then
    python=${PYTHON:-python3}
    command -v "$python" >/dev/null || fail "there is no $python to ask for PyTorch, and LIBTORCH is not set" "$remedy"
    # Finding it is quick; importing it takes seconds.
    torch=$("$python" -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])' 2>/dev/null) ||
        fail "$(command -v "$python") has no PyTorch" "$remedy; PYTHON names another interpreter"
fi
[ -f "$torch/lib/libtorch_cpu.so" ] || fail "there is no $torch/lib/libtorch_cpu.so" "$remedy"

version=$(sed -n 's/^#define TORCH_VERSION_M\(AJ\|IN\)OR //p' "$torch/include/torch/headeronly/version.h" 2>/dev/null | paste -sd. -)
[ "$version" = 2.11 ] || fail "the PyTorch in $torch is ${version:-of an older or unknown version}, not 2.11" "$remedy"

program=$(dirname "$(readlink -f "$0")")/libexec/plumb-train
export LD_LIBRARY_PATH="$torch/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
missing=$(ldd "$program" 2>&1 | grep 'not found' | sort -u) || true
[ -z "$missing" ] || fail "with the PyTorch in $torch, libraries are missing:
$missing" "install PyTorch's build for CUDA 13, which needs no GPU; for GLIBC, make the archive on an older system"
exec "$program" "$@"
