#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

namespace fusile {
namespace detail {
class Tuner;
}

/// The winners of auto-tuning, by target and kernel. Compilations on any threads may share one.
class TuningRecords {
 public:
  /// How many kernels have a winner.
  [[nodiscard]] std::size_t size() const {
    const std::scoped_lock lock(mutex_);
    return winners_.size();
  }

  /// How many of those were searched for, and not read from a cache folder.
  [[nodiscard]] std::size_t searches() const {
    const std::scoped_lock lock(mutex_);
    return searches_;
  }

 private:
  friend class detail::Tuner;

  mutable std::mutex mutex_;
  std::map<std::uint64_t, std::size_t> winners_;
  std::size_t searches_ = 0;
};

}  // namespace fusile
