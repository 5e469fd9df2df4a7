#pragma once

#include <vector>

namespace fusile::detail {

/// A vector whose copies have room to grow. A graph is mostly copied in order to be edited, and
/// would otherwise be copied once more by its first new node.
template <class T>
struct RoomyVector : std::vector<T> {
  RoomyVector() = default;
  RoomyVector(const RoomyVector& other) : std::vector<T>() { *this = other; }
  RoomyVector(RoomyVector&&) noexcept = default;
  RoomyVector& operator=(RoomyVector&&) noexcept = default;
  ~RoomyVector() = default;

  RoomyVector& operator=(const RoomyVector& other) {
    if (this == &other) return *this;
    this->clear();
    this->reserve(2 * other.size());
    this->assign(other.begin(), other.end());
    return *this;
  }
};

}  // namespace fusile::detail
