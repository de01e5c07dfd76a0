// Threads that share a machine with other programs.
//
// There is no barrier. Each thread starts on its own range of a job's tasks, and then takes what is left of the
// others' ranges. So a thread that the system does not run holds up nothing but the one task that it has begun.
#include "pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>
#include <vector>

namespace plumbline::cpu {
namespace {

// A thread looks for news this long before it sleeps. Most gaps between two kernels of a step are shorter, and
// waking a thread takes about as long.
constexpr std::chrono::microseconds kPatience{60};

// Lets threads wait until a condition on atomic variables holds.
class Signal {
  std::mutex lock;
  std::condition_variable changed;
  std::atomic<int> sleepers{0};

public:
  template <class Condition> void wait(Condition holds) {
    const auto deadline = std::chrono::steady_clock::now() + kPatience;
    while (!holds()) {
      if (std::chrono::steady_clock::now() < deadline) continue;
      std::unique_lock<std::mutex> locked(lock);
      sleepers++;
      changed.wait(locked, holds);
      sleepers--;
      return;
    }
  }

  // Call it after changing the variables.
  void notify() {
    if (sleepers == 0) return;
    // A thread that has seen the old values holds the lock until it sleeps.
    lock.lock();
    lock.unlock();
    changed.notify_all();
  }
};

// The tasks that are left of one thread's range. Both ends are in one word, so a thread that wakes late can only
// take a task of the current job.
class alignas(64) Queue {
  std::atomic<uint64_t> ends{0};

public:
  void fill(Range tasks) { ends = static_cast<uint64_t>(tasks.end) << 32 | tasks.first; }

  // The owner takes from the front and others from the back, so each thread reads memory that lies together.
  bool take(bool owner, i64 &index) {
    for (uint64_t seen = ends; (seen & UINT32_MAX) < seen >> 32;) {
      index = owner ? seen & UINT32_MAX : (seen >> 32) - 1;
      if (ends.compare_exchange_weak(seen, owner ? seen + 1 : seen - (uint64_t{1} << 32))) return true;
    }
    return false;
  }
};

class Pool {
  std::vector<Queue> queues;
  std::vector<std::thread> helpers;
  // A thread reads these two only while it holds a task, and then they cannot change.
  void (*run)(const void *, i64) = nullptr;
  const void *task = nullptr;
  std::atomic<i64> jobs{0}, unfinished{0};
  std::atomic<bool> closing{false}, failed{false};
  std::exception_ptr failure;
  Signal job_posted, job_done;

  void work(int thread) {
    i64 done = 0;
    for (int turn = 0; turn < threads(); turn++) {
      for (i64 index; queues[(thread + turn) % threads()].take(turn == 0, index); done++) {
        try {
          run(task, index);
        } catch (...) {
          if (!failed.exchange(true)) failure = std::current_exception();
        }
      }
    }
    if (done > 0 && (unfinished -= done) == 0) job_done.notify();
  }

  void help(int thread) {
    for (i64 seen = 0; !closing;) {
      job_posted.wait([&] { return jobs != seen || closing; });
      seen = jobs;
      work(thread);
    }
  }

public:
  explicit Pool(int threads) : queues(threads) {}

  ~Pool() {
    closing = true;
    job_posted.notify();
    for (auto &helper : helpers) helper.join();
  }

  int threads() const { return queues.size(); }

  void finish(i64 count, void (*new_run)(const void *, i64), const void *new_task) {
    for (int thread = helpers.size() + 1; thread < threads(); thread++) helpers.emplace_back(&Pool::help, this, thread);
    run = new_run, task = new_task, unfinished = count;
    for (int thread = 0; thread < threads(); thread++) queues[thread].fill(Range{0, count}.part(thread, threads()));
    jobs++;
    job_posted.notify();
    work(0);
    job_done.wait([&] { return unfinished == 0; });
    if (failed.exchange(false)) std::rethrow_exception(std::exchange(failure, nullptr));
  }
};

} // namespace

void run_tasks(int threads, i64 count, void (*run)(const void *, i64), const void *task) {
  if (threads <= 1 || count <= 1) {
    for (i64 index = 0; index < count; index++) run(task, index);
    return;
  }
  if (count > INT32_MAX) throw std::length_error("a kernel has too many tasks");
  // Each calling thread has helpers of its own, so two callers never wait for each other.
  thread_local std::unique_ptr<Pool> pool;
  if (!pool || pool->threads() != threads) pool = std::make_unique<Pool>(threads);
  pool->finish(count, run, task);
}

} // namespace plumbline::cpu
