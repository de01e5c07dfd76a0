#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace plumbline::cpu {

// Memory that a thread keeps from one kernel to the next.
class Scratch {
  std::vector<float> memory;

public:
  // It starts on a cache line, and is valid until the next call. One vector beyond its end may be read.
  float *room_for(size_t count) {
    constexpr size_t kLine = 16;
    if (memory.size() < count + 2 * kLine) memory = std::vector<float>(count + 2 * kLine);
    return memory.data() + -reinterpret_cast<uintptr_t>(memory.data()) / sizeof(float) % kLine;
  }
};

} // namespace plumbline::cpu
