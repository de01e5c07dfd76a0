// 3 x 3 convolutions with fewer multiplications: a quarter at stride 1, and 56% at stride 2.
//
// A map is cut into tiles. Each tile's input is transformed into a square of points, each point is multiplied with its
// own transformed weights as in a 1 x 1 convolution, and the results are transformed back. The rounding error is
// about ten times a direct convolution's.
#pragma once

#include "kernels.h"

namespace plumbline::cpu::winograd {

// Whether these functions can do a convolution without a bias, and are faster than the direct ones. The batch size
// has no say in that, so an image gets the same output in any batch.
bool suits(const Conv &conv, const Map &x, const Map &y);

void forward(Machine machine, const Conv &conv, const Map &x, const Map &y, const Statistics *statistics);
i64 packed_length(i64 inputs, i64 outputs);
void pack(Machine machine, const Conv &conv, const Map &x, const Map &y, float *packed);
void infer(Machine machine, const Conv &conv, float *packed, const Map &x, const Epilogue &epilogue, const Map &y);
void input_grad(Machine machine, const Conv &conv, const Map &y_grad, const Map &x_grad);
void weight_grad(Machine machine, const Conv &conv, const Map &x, const Map &y_grad, float *weight_grad);

} // namespace plumbline::cpu::winograd
