#!/bin/sh
# build.sh LIBTORCH OUTPUT: compiles the null GPU. Exits with 77 if that libtorch has no CUDA headers beside it.
set -eu
nvidia="$1/../nvidia"
[ -e "$nvidia/cu13/include/crt/host_defines.h" ] && [ -e "$nvidia/cudnn/include/cudnn_graph.h" ] || exit 77
# It bears the driver's name, so a program that opens the driver gets this library.
"${CXX:-c++}" -std=c++17 -shared -fPIC -Wl,-soname,libcuda.so.1 \
    -isystem "$nvidia/cu13/include" -isystem "$nvidia/cudnn/include" "$(dirname "$0")"/*.cpp -ldl -o "$2"
