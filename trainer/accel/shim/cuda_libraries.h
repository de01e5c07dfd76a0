// Calls into NVIDIA's libraries. They are looked up by name at run time, so the binary links to none of them and
// starts on a machine without a driver.
#pragma once

#include "shim.h"

#include <dlfcn.h>

namespace plumbline {

// libtorch has loaded the CUDA runtime already.
inline void *runtime() { return RTLD_DEFAULT; }

// These two open their library on first use, and throw if it is missing.
void *compiler();
void *driver();

template <class Function> Function *find_function(void *library, const char *name) {
  void *symbol = dlsym(library, name);
  TORCH_CHECK(symbol, "cannot find the CUDA function ", name);
  return reinterpret_cast<Function *>(symbol);
}

} // namespace plumbline

// Only for functions that no macro renames to a `_v2` version.
#define FROM(library, function) plumbline::find_function<decltype(function)>(plumbline::library(), #function)
