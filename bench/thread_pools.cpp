// Times the built-in thread pool, which is pthreadpool, beside one made of oneTBB.
#include <oneapi/tbb/parallel_for.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <thread>
#include <vector>

#include "fusile/backend/cpu/thread_pool.hpp"

namespace {

using fusile::cpu::ThreadPool;
using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::duration<double, std::micro>;

constexpr int threads = 2;

class TbbPool final : public ThreadPool {
 public:
  [[nodiscard]] std::size_t size() const override { return threads; }

  void run(std::size_t count, Job job, void* context) override {
    arena_.execute([&] {
      tbb::parallel_for(
          std::size_t{0}, count, [&](std::size_t index) { job(context, index); },
          tbb::static_partitioner());
    });
  }

 private:
  tbb::task_arena arena_{threads};
};

/// The median time to get all threads into a job and out again, after they have had nothing to do
/// for `idle`. An executor pays this once for each inference.
double round_trip(ThreadPool& pool, Microseconds idle) {
  const auto meet = [](void* context, std::size_t /*index*/) {
    auto& arrived = *static_cast<std::atomic<int>*>(context);
    ++arrived;
    for (const auto end = Clock::now() + std::chrono::milliseconds(5);
         arrived < threads && Clock::now() < end;) {
    }
  };
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(700); Clock::now() < end;) {
    for (const auto start = Clock::now(); Clock::now() - start < idle;) {
    }
    std::atomic<int> arrived;
    const auto start = Clock::now();
    pool.run(threads, meet, &arrived);
    times.push_back(Microseconds(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace

int main() {
  std::printf("| Idle before, us | pthreadpool, us | oneTBB, us |\n| --: | --: | --: |\n");
  for (const double idle : {0, 1'000, 50'000}) {
    // One at a time, since idle threads spin.
    const double built_in = round_trip(*fusile::cpu::make_thread_pool(threads), Microseconds(idle));
    TbbPool pool;
    std::printf("| %.0f | %.1f | %.1f |\n", idle, built_in, round_trip(pool, Microseconds(idle)));
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}
