#pragma once

#include <cstring>
#include <list>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "launcher.hpp"

namespace fusile::detail {

/// All that tells one call from another. A short one needs no allocation.
class CallKey {
 public:
  void add(std::int64_t word) { words_.push_back(word); }

  void add_bytes(const void* data, std::size_t size) {
    add(static_cast<std::int64_t>(size));
    const std::size_t start = words_.size();
    words_.resize(start + ((size + sizeof(std::int64_t) - 1) / sizeof(std::int64_t)));
    if (size != 0) std::memcpy(words_.data() + start, data, size);
  }

  void add_type(DType dtype, std::span<const std::int64_t> extents) {
    add((std::ssize(extents) << 8U) + static_cast<std::int64_t>(dtype));
    for (const std::int64_t extent : extents) add(extent);
  }

  /// A graph goes by its address, so whatever is remembered under the key must hold it.
  void add(const Attributes& attributes) {
    for (const auto& [name, attribute] : attributes) {
      add_bytes(name.data(), name.size());
      add(static_cast<std::int64_t>(attribute.kind()));
      std::visit([&](const auto& value) { add_value(value); }, attribute.value());
    }
  }

  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(std::int64_t)};
  }

 private:
  template <class T>
  void add_value(const T& value) {
    if constexpr (std::is_arithmetic_v<T>) {
      add(std::bit_cast<std::int64_t>(value));
    } else if constexpr (std::is_same_v<T, Tensor>) {
      add_type(value.dtype(), as_input(value).extents);
      add_bytes(value.bytes().data(), value.bytes().size());
    } else if constexpr (std::is_same_v<T, std::shared_ptr<const Graph>>) {
      add(reinterpret_cast<std::intptr_t>(value.get()));
    } else {
      add_bytes(value.data(), value.size() * sizeof(*value.data()));
    }
  }

  SmallVector<std::int64_t, 48> words_;
};

/// The launchers that were used last.
class LauncherMemo {
 public:
  explicit LauncherMemo(std::size_t capacity) : capacity_(capacity) {}

  /// `make` runs unlocked, so that one thread's compiling holds up no other.
  std::shared_ptr<Launcher> get(const CallKey& key, const auto& make) {
    std::unique_lock lock(mutex_);
    if (const auto found = places_.find(key.text()); found != places_.end()) {
      recent_.splice(recent_.begin(), recent_, found->second);
      return found->second->second;
    }
    lock.unlock();
    std::shared_ptr<Launcher> made = make();
    lock.lock();
    if (places_.contains(key.text())) return made;
    recent_.emplace_front(key.text(), made);
    places_.emplace(recent_.front().first, recent_.begin());
    if (recent_.size() > capacity_) {
      places_.erase(recent_.back().first);
      recent_.pop_back();
    }
    return made;
  }

  [[nodiscard]] std::size_t size() const {
    const std::lock_guard lock(mutex_);
    return recent_.size();
  }

 private:
  using Entries = std::list<std::pair<std::string, std::shared_ptr<Launcher>>>;

  std::size_t capacity_;
  mutable std::mutex mutex_;
  Entries recent_;
  std::unordered_map<std::string_view, Entries::iterator> places_;
};

}  // namespace fusile::detail
