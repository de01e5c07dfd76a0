// The threads that run our kernels on the CPU.
#pragma once

#include <cstdint>

namespace plumbline::cpu {

using i64 = int64_t;

void run_tasks(int threads, i64 count, void (*run)(const void *task, i64 index), const void *task);

// Calls `task` with each index below `count`, on the calling thread and up to `threads` - 1 others. Any thread may
// get any index, so a task's result must depend on its index alone. A task may throw, and must not start more tasks.
template <class Task> void for_each_index(int threads, i64 count, const Task &task) {
  run_tasks(threads, count, [](const void *erased, i64 index) { (*static_cast<const Task *>(erased))(index); }, &task);
}

inline i64 divide_up(i64 count, i64 by) { return (count + by - 1) / by; }

struct Range {
  i64 first, end;

  i64 size() const { return end - first; }
  // One of `count` parts of nearly equal size.
  Range part(i64 index, i64 count) const {
    return {first + size() * index / count, first + size() * (index + 1) / count};
  }
};

} // namespace plumbline::cpu
