// Prints one core's float32 multiply-add peak in GFLOP/s, and its read bandwidth in GB/s.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr std::size_t lanes = 16;
#elif defined(__AVX__)
constexpr std::size_t lanes = 8;
#else
constexpr std::size_t lanes = 4;
#endif

using Vector [[gnu::vector_size(lanes * sizeof(float))]] = float;

/// Enough independent sums to hide the latency, and few enough to stay in registers.
constexpr std::size_t chains = 12;

/// Billions of `units` a second, in the best of several tries. `next(index, sum)` is one step.
double best_rate(double units, std::size_t steps, const auto& next) {
  double best = 0;
  for (int trial = 0; trial < 30; ++trial) {
    std::array<Vector, chains> sums{};
    for (std::size_t chain = 0; chain < chains; ++chain) sums[chain] += static_cast<float>(chain);
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
      for (std::size_t chain = 0; chain < chains; ++chain)
        sums[chain] = next((step * chains) + chain, sums[chain]);
    }
    [[maybe_unused]] volatile float kept = 0;
#pragma GCC unroll 12
    for (const Vector& sum : sums) {
      for (std::size_t lane = 0; lane < lanes; ++lane) kept = kept + sum[lane];
    }
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, units * static_cast<double>(steps * chains) / time.count());
  }
  return best;
}

}  // namespace

int main() {
  const double peak =
      best_rate(2 * lanes, 500'000, [](std::size_t, Vector sum) { return (sum * 0.5F) + 0.25F; });
  const std::vector<Vector> memory((std::size_t{256} << 20U) / sizeof(Vector));
  const double bandwidth = best_rate(sizeof(Vector), memory.size() / chains,
                                     [&](std::size_t at, Vector sum) { return sum + memory[at]; });
  std::printf("%.1f %.1f\n", peak, bandwidth);
}
