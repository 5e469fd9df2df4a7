#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

namespace fusile::detail {

/// At most `capacity` values by key. The one unused for longest makes way.
template <class T>
class RecentlyUsed {
 public:
  explicit RecentlyUsed(std::size_t capacity) : capacity_(capacity) {}
  RecentlyUsed(const RecentlyUsed&) = delete;
  RecentlyUsed& operator=(const RecentlyUsed&) = delete;
  ~RecentlyUsed() = default;

  [[nodiscard]] T* find(std::string_view key) {
    const auto place = places_.find(key);
    if (place == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, place->second);
    return &entries_.front().second;
  }

  /// Keeps the value that `key` has, if it has one.
  T& add(std::string key, T value) {
    if (T* known = find(key)) return *known;
    entries_.emplace_front(std::move(key), std::move(value));
    places_.emplace(entries_.front().first, entries_.begin());
    if (entries_.size() > capacity_) {
      places_.erase(entries_.back().first);
      entries_.pop_back();
    }
    return entries_.front().second;
  }

  [[nodiscard]] std::size_t size() const { return entries_.size(); }

 private:
  using Entries = std::list<std::pair<std::string, T>>;

  std::size_t capacity_;
  Entries entries_;  ///< The latest first.
  std::unordered_map<std::string_view, typename Entries::iterator> places_;
};

}  // namespace fusile::detail
