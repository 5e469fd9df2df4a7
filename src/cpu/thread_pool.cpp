#include "fusile/backend/cpu/thread_pool.hpp"

#include <pthreadpool.h>

#include <atomic>
#include <mutex>

#include "fusile/support/error.hpp"

namespace fusile::cpu {
namespace {

class PthreadPool final : public ThreadPool {
 public:
  explicit PthreadPool(int threads) : pool_(pthreadpool_create(threads), pthreadpool_destroy) {
    if (pool_ == nullptr)
      fusile::detail::fail(ErrorKind::does_not_fit, "cannot start ", threads, " threads");
  }

  [[nodiscard]] std::size_t size() const override {
    return pthreadpool_get_threads_count(pool_.get());
  }

  void run(std::size_t count, Job job, void* context) override {
    if (count < 2 || size() < 2)
      return pthreadpool_parallelize_1d(pool_.get(), job, context, count, 0);
    const std::scoped_lock lock(turn_);
    job_ = job;
    context_ = context;
    handovers_.fetch_add(1, std::memory_order_release);
    pthreadpool_parallelize_1d(pool_.get(), take_job, this, count, 0);
    static_cast<void>(returns_.load(std::memory_order_acquire));
  }

 private:
  static void take_job(void* context, std::size_t index) {
    auto& pool = *static_cast<PthreadPool*>(context);
    static_cast<void>(pool.handovers_.load(std::memory_order_acquire));
    pool.job_(pool.context_, index);
    pool.returns_.fetch_add(1, std::memory_order_release);
  }

  std::mutex turn_;
  Job job_ = nullptr;
  void* context_ = nullptr;
  // These repeat an order that pthreadpool keeps, since ThreadSanitizer cannot see into the
  // system's copy of it.
  std::atomic<unsigned> handovers_;
  std::atomic<unsigned> returns_;
  std::unique_ptr<pthreadpool, void (*)(pthreadpool_t)> pool_;
};

}  // namespace

std::shared_ptr<ThreadPool> make_thread_pool(int threads) {
  constexpr int most = 1024;
  if (threads < 1 || threads > most) {
    fusile::detail::fail(ErrorKind::bad_argument, "the number of threads must be from 1 to ", most,
                         ", not ", threads);
  }
  return std::make_shared<PthreadPool>(threads);
}

}  // namespace fusile::cpu
