// Between the launch operator and the GPU's driver.
#pragma once

#include "shim.h"

namespace plumbline {

// Queues a kernel of a loaded module on the current stream. Throws on failure.
void launch_on_gpu(const std::string &module, const std::string &name, int device, int64_t blocks, int64_t threads,
                   void **arguments);

} // namespace plumbline
