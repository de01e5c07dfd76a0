// The C interface between Rust and libtorch; src/ffi.rs declares the same functions.
// Each returns null on success, or a message that stays valid until the thread's next call.
#pragma once

#include <c10/util/Exception.h>

#include <cstdint>
#include <string>

namespace at {
class Tensor;
}

namespace plumbline {

using Failure = const char *;

// Keeps text alive, so that Rust can read it after the call returns.
inline const char *lend(std::string text) {
  thread_local std::string lent;
  lent = std::move(text);
  return lent.c_str();
}

// No C++ exception may unwind into Rust.
template <class Work> Failure guarded(Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const c10::Error &error) {
    return lend(error.what_without_backtrace());
  } catch (const std::exception &error) {
    return lend(error.what());
  } catch (...) {
    return "unknown C++ exception";
  }
}

// Work that is recorded once and run again on the same buffers.
struct Recording {
  virtual ~Recording() = default;
  virtual void begin() = 0;
  virtual void end() = 0;
  // Leaves the thread usable after the recorded work failed.
  virtual void abandon() noexcept = 0;
  virtual void replay() = 0;
};

} // namespace plumbline
