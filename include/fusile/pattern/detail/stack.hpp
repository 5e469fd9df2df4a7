#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace fusile::detail::matching {

/// A vector that is emptied and refilled often: it allocates once, and never destroys an item.
template <class T>
class Stack {
 public:
  explicit Stack(std::size_t capacity = 64) : items_(capacity), capacity_(capacity) {}

  [[gnu::always_inline]] void push(T item) {
    if (size_ == capacity_) [[unlikely]]
      grow();
    items_[size_++] = std::move(item);
  }
  const T& pop() { return items_[--size_]; }
  [[gnu::always_inline]] void truncate(std::size_t size) { size_ = size; }
  void clear() { size_ = 0; }

  [[nodiscard, gnu::always_inline]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const T& operator[](std::size_t index) const { return items_[index]; }
  [[nodiscard]] T& operator[](std::size_t index) { return items_[index]; }
  [[nodiscard]] const T* begin() const { return items_.data(); }
  [[nodiscard]] const T* end() const { return items_.data() + size_; }

  [[nodiscard]] bool contains(const T& item, std::size_t from = 0) const {
    for (; from < size_; ++from) {
      if (items_[from] == item) return true;
    }
    return false;
  }

 private:
  [[gnu::noinline]] void grow() { items_.resize(capacity_ *= 2); }

  std::vector<T> items_;
  std::size_t size_ = 0;
  std::size_t capacity_;
};

}  // namespace fusile::detail::matching
