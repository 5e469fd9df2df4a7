// pthreadpool, oneTBB and OpenMP hang or abort where a thread cannot start, or after a fork. Here
// the caller takes each job that no helper does, so a helper that is missing costs only time.
#include "fusile/backend/cpu/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <system_error>
#include <thread>
#include <vector>

#include "../turn.hpp"
#include "cores.hpp"
#include "fusile/support/error.hpp"
#include "spin.hpp"

namespace fusile::cpu {
namespace {

/// The helpers of one process, which serve one caller at a time.
class Crew {
 public:
  explicit Crew(std::size_t helpers) {
    threads_.reserve(helpers);
    try {
      while (threads_.size() < helpers) threads_.emplace_back([this] { help(); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): fewer will do.
    }
  }

  ~Crew() {
    dismissed_ = true;
    wake();
    for (std::thread& thread : threads_) thread.join();
  }

  [[nodiscard]] std::size_t helpers() const { return threads_.size(); }
  [[nodiscard]] bool was_left_by_fork() const {
    return fork_depth_ != fusile::detail::fork_depth();
  }

  /// The caller always has job 0, and so finds that job's data in its own cache.
  void run(std::size_t count, ThreadPool::Job job, void* context) {
    job_ = job;
    context_ = context;
    unfinished_ = count - 1;
    unclaimed_ = count - 1;
    wake();
    job(context, 0);
    take_jobs();
    detail::spin_until([&] { return unfinished_ == 0; });
    for (std::size_t left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
  }

 private:
  void wake() {
    ++calls_;
    calls_.notify_all();
  }

  void take_jobs() {
    for (std::size_t index = unclaimed_; index != 0;) {
      if (!unclaimed_.compare_exchange_weak(index, index - 1)) continue;
      job_(context_, index);
      if (--unfinished_ == 0) unfinished_.notify_all();
      index = unclaimed_;
    }
  }

  void help() {
    for (unsigned seen = 0;;) {
      detail::spin_until([&] { return calls_ != seen; });
      calls_.wait(seen);
      seen = calls_;
      if (dismissed_) return;
      take_jobs();
    }
  }

  ThreadPool::Job job_ = nullptr;
  void* context_ = nullptr;
  std::atomic<std::size_t> unclaimed_;
  std::atomic<std::size_t> unfinished_;
  std::atomic<unsigned> calls_;
  std::atomic<bool> dismissed_;
  unsigned fork_depth_ = fusile::detail::fork_depth();
  std::vector<std::thread> threads_;
};

class CrewPool final : public ThreadPool {
 public:
  explicit CrewPool(std::size_t threads)
      : crew_(std::make_unique<Crew>(threads - 1)), size_(crew_->helpers() + 1) {}

  ~CrewPool() override { abandon_parents_crew(); }

  [[nodiscard]] std::size_t size() const override { return size_; }

  void run(std::size_t count, Job job, void* context) override {
    // A second caller, which may be one of the first one's jobs, does its jobs alone.
    if (count < 2 || size_ < 2 || busy_.exchange(true)) {
      for (std::size_t index = 0; index < count; ++index) job(context, index);
      return;
    }
    const std::unique_ptr<std::atomic<bool>, void (*)(std::atomic<bool>*)> release(
        &busy_, [](std::atomic<bool>* busy) { *busy = false; });
    abandon_parents_crew();
    if (crew_ == nullptr) crew_ = std::make_unique<Crew>(size_ - 1);
    crew_->run(count, job, context);
  }

 private:
  /// Its threads are not in this process, so they can be neither joined nor detached.
  void abandon_parents_crew() {
    if (crew_ != nullptr && crew_->was_left_by_fork()) std::ignore = crew_.release();
  }

  std::unique_ptr<Crew> crew_;
  std::size_t size_;
  std::atomic<bool> busy_;
};

}  // namespace

std::shared_ptr<ThreadPool> make_thread_pool(int threads) {
  constexpr int most = 1024;
  if (threads < 1 || threads > most) {
    fusile::detail::fail(ErrorKind::bad_argument, "the number of threads must be from 1 to ", most,
                         ", not ", threads);
  }
  return std::make_shared<CrewPool>(threads == 1 ? 1 : std::min(threads, detail::usable_cores()));
}

}  // namespace fusile::cpu
