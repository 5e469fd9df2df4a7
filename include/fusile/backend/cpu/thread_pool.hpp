#pragma once

#include <cstddef>
#include <memory>

namespace fusile::cpu {

/// The threads that an executor runs on. Implement it to lend your own.
class ThreadPool {
 public:
  using Job = void (*)(void* context, std::size_t index);

  virtual ~ThreadPool() = default;

  /// How many jobs can run at once, counting the caller's thread.
  [[nodiscard]] virtual std::size_t size() const = 0;
  /// Calls `job(context, index)` for each index below `count`, and returns when all have. Jobs
  /// never throw, and never wait for one that has not started.
  virtual void run(std::size_t count, Job job, void* context) = 0;
};

/// It has fewer threads if the process has fewer cores, or the system will not start them all. Any
/// threads may use it at once, and so may its own jobs and a forked child.
[[nodiscard]] std::shared_ptr<ThreadPool> make_thread_pool(int threads);

}  // namespace fusile::cpu
