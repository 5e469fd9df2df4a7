#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <exception>
#include <span>
#include <vector>

#include "fusile/backend/cpu/thread_pool.hpp"
#include "fusile/support/float_mode.hpp"
#include "spin.hpp"

namespace fusile::cpu::detail {

/// Takes a pool's threads through stages of blocks, each stage after the one before.
///
/// A stage ends when its blocks are done, not when all threads have arrived: a thread that the
/// system has set aside between blocks holds up nobody. The pool is woken once for all stages.
class Progress {
 public:
  explicit Progress(std::span<const std::size_t> block_counts, bool timed = false)
      : starts_(block_counts.size() + 1),
        ends_(timed ? block_counts.size() : 0),
        seconds_(ends_.size()) {
    for (std::size_t stage = 0; stage < block_counts.size(); ++stage) {
      starts_[stage + 1] = starts_[stage] + block_counts[stage];
      widest_ = std::max(widest_, block_counts[stage]);
    }
    if (widest_ > 1) claims_ = std::vector<Claim>(starts_.back());
  }

  /// How many of the pool's threads take part.
  [[nodiscard]] std::size_t threads(const ThreadPool& pool) const {
    return widest_ > 1 ? std::clamp<std::size_t>(pool.size(), 1, widest_) : 1;
  }

  /// Calls `work(stage, block, thread)` for each block, and rethrows the first exception.
  template <class Work>
  void run(ThreadPool& pool, const Work& work) {
    Clock::time_point start = ends_.empty() ? Clock::time_point() : Clock::now();
    if (const std::size_t count = threads(pool); count > 1) {
      run_together(pool, count, work);
    } else {
      const fusile::detail::StandardFloatMode mode;
      for (std::size_t stage = 0; stage + 1 < starts_.size(); ++stage) {
        for (std::size_t block = 0; block < starts_[stage + 1] - starts_[stage]; ++block)
          work(stage, block, 0);
        note_end(stage);
      }
    }
    for (std::size_t stage = 0; stage < ends_.size(); ++stage) {
      const Clock::time_point end = std::max(start, ends_[stage]);
      seconds_[stage] = std::chrono::duration<double>(end - start).count();
      start = end;
    }
  }

  /// What each stage took in the last run, if it is timed.
  [[nodiscard]] std::span<const double> seconds() const { return seconds_; }

 private:
  using Clock = std::chrono::steady_clock;

  /// On a cache line of its own.
  struct alignas(64) Claim {
    std::atomic<bool> taken;
  };

  void note_end(std::size_t stage) {
    if (!ends_.empty()) ends_[stage] = Clock::now();
  }

  void run_together(ThreadPool& pool, std::size_t count, const auto& work) {
    for (Claim& claim : claims_) claim.taken.store(false, std::memory_order_relaxed);
    done_ = 0;
    failed_ = false;
    auto job = [&](std::size_t thread) { take_part(thread, work); };
    pool.run(
        count,
        [](void* context, std::size_t thread) { (*static_cast<decltype(job)*>(context))(thread); },
        &job);
    if (failed_) std::rethrow_exception(error_);
  }

  void take_part(std::size_t thread, const auto& work) {
    const fusile::detail::StandardFloatMode mode;
    for (std::size_t stage = 0; stage + 1 < starts_.size(); ++stage) {
      const std::size_t first = starts_[stage];
      const std::size_t count = starts_[stage + 1] - first;
      wait_for(first);
      // Each thread starts on its own block, so that it finds the last stage's results in its own
      // cache. One without a block of its own lets the others go first.
      if (thread >= count)
        spin_until([&] { return done_ >= first + count; }, std::chrono::microseconds(3));
      if (failed_) return;
      for (std::size_t step = 0; step < count && done_ < first + count; ++step) {
        const std::size_t block = (thread + step) % count;
        std::atomic<bool>& taken = claims_[first + block].taken;
        if (taken.load(std::memory_order_relaxed) || taken.exchange(true)) continue;
        std::size_t finished = 1;
        try {
          work(stage, block, thread);
        } catch (...) {
          if (!failed_.exchange(true)) error_ = std::current_exception();
          finished = claims_.size();
        }
        const std::size_t before = done_.fetch_add(finished);
        if (before + finished < first + count) continue;
        done_.notify_all();
        if (before + 1 == first + count) note_end(stage);
      }
    }
  }

  void wait_for(std::size_t blocks) const {
    spin_until([&] { return done_ >= blocks; });
    for (std::size_t seen = done_; seen < blocks; seen = done_) done_.wait(seen);
  }

  std::vector<std::size_t> starts_;  ///< Each stage's first block, and then the count of all.
  std::size_t widest_ = 0;
  std::vector<Claim> claims_;
  std::vector<Clock::time_point> ends_;
  std::vector<double> seconds_;
  std::exception_ptr error_;
  std::atomic<bool> failed_;
  alignas(64) std::atomic<std::size_t> done_;
};

}  // namespace fusile::cpu::detail
