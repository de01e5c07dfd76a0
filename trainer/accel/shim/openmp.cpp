// Stops libtorch's OpenMP threads from spinning between its operators, where they would take a core from our own
// threads and from other programs.
//
// OMP_WAIT_POLICY cannot do that from here: libgomp reads it while the program loads. But libgomp's manual (under
// GOMP_SPINCOUNT) says that a thread spins 100 times, not 300,000, once there are more OpenMP threads than cores. So
// we start one team with a thread for each core, and leave it asleep.
#include "shim.h"

#include <omp.h>
#include <unistd.h>

#include <mutex>
#include <thread>

namespace {

void sleep_as_a_team() {
#pragma omp parallel num_threads(omp_get_num_procs())
  while (true) pause();
}

} // namespace

extern "C" plumbline::Failure plumbline_stop_openmp_spinning() {
  return plumbline::guarded([] {
    static std::once_flag once;
    std::call_once(once, [] { std::thread(sleep_as_a_team).detach(); });
  });
}
