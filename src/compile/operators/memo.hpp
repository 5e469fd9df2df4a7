#pragma once

#include <mutex>
#include <string>
#include <string_view>

#include "../../support/memo_key.hpp"
#include "../../support/recently_used.hpp"
#include "launcher.hpp"

namespace fusile::detail {

/// All that tells one call from another. A short one needs no allocation.
using CallKey = SmallVector<char, 512>;

/// The launchers that were used last.
class LauncherMemo {
 public:
  explicit LauncherMemo(std::size_t capacity) : recent_(capacity) {}

  /// `make` runs unlocked, so that one thread's compiling holds up no other.
  std::shared_ptr<Launcher> get(const CallKey& key, const auto& make) {
    const std::string_view text(key.data(), key.size());
    std::unique_lock lock(mutex_);
    if (const auto* found = recent_.find(text)) return *found;
    lock.unlock();
    std::shared_ptr<Launcher> made = make();
    lock.lock();
    recent_.add(std::string(text), made);
    return made;
  }

  [[nodiscard]] std::size_t size() const {
    const std::lock_guard lock(mutex_);
    return recent_.size();
  }

 private:
  mutable std::mutex mutex_;
  RecentlyUsed<std::shared_ptr<Launcher>> recent_;
};

}  // namespace fusile::detail
