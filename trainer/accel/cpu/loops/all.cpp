// The loops for vectors of LANES numbers. The build sets LANES, and the instruction set that goes with it.
//
// Use no inline function of the standard library here. The linker keeps one copy of each, and might keep the one
// with instructions that the processor lacks.
#include "../loops.h"

namespace plumbline::cpu {
namespace {
#include "vector.h"

#include "correlate.h"
#include "multiply.h"
#include "norm.h"
#include "winograd.h"
} // namespace

#define JOINED(a, b) a##b
#define NAME_FOR(lanes) JOINED(kLoops, lanes)

const Loops NAME_FOR(LANES) = {
    kLanes,     panel_width,    multiply,    multiply_depthwise, correlate, correlate_depthwise, kStrideOne,
    kStrideTwo, kStrideTwoBack, sum_moments, normalise,          activate,  sum_grads,           finish_grads};

} // namespace plumbline::cpu
