// Between the launch operator and the kernels of `cpu/`.
#pragma once

#include <ATen/core/Tensor.h>

#include <string>

namespace plumbline {

// Checks the arguments, and runs the kernel. Throws on failure.
void run_cpu_kernel(const std::string &name, int threads, at::TensorList tensors, at::IntArrayRef integers,
                    at::ArrayRef<double> reals);

} // namespace plumbline
