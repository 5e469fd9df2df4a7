#include "fusile/backend/cpu/thread_pool.hpp"

#include <pthreadpool.h>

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
    pthreadpool_parallelize_1d(pool_.get(), job, context, count, 0);
  }

 private:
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
