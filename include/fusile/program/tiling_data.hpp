#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <span>
#include <type_traits>
#include <vector>

#include "fusile/support/error.hpp"

namespace fusile {

/// A value whose bytes mean the same to whoever reads them: no pointers and no padding.
template <class T>
concept TilingValue = std::is_arithmetic_v<T> ||
                      (std::has_unique_object_representations_v<T> && !std::is_pointer_v<T>);

namespace detail {
struct TilingDataAccess;
}  // namespace detail

/// The numbers that a tiler hands to its kernel, packed without padding in the host's byte order.
class TilingData {
 public:
  static constexpr std::size_t capacity = 2048;

  /// Reads values back in the order they were appended.
  class Reader {
   public:
    constexpr explicit Reader(const TilingData& data) : data_(&data) {}

    /// Throws at the end of the data, or if what comes next was appended as another kind or size.
    template <TilingValue T>
    constexpr T next() {
      if (field_ == data_->fields_.size()) {
        detail::fail(ErrorKind::bad_argument, "the tiling data has only ", field_, " values");
      }
      if (data_->fields_[field_] != field_of<T>) {
        detail::fail(ErrorKind::bad_argument, "value ", field_,
                     " of the tiling data has another type");
      }
      std::array<std::byte, sizeof(T)> bytes{};
      for (std::byte& byte : bytes) byte = data_->bytes_[offset_++];
      ++field_;
      return std::bit_cast<T>(bytes);
    }

   private:
    const TilingData* data_;
    std::size_t field_ = 0;
    std::size_t offset_ = 0;
  };

  template <TilingValue T>
  constexpr TilingData& append(const T& value) {
    if (bytes_.size() + sizeof(T) > capacity) {
      detail::fail(ErrorKind::does_not_fit, "tiling data is limited to ", capacity, " bytes");
    }
    for (const std::byte byte : std::bit_cast<std::array<std::byte, sizeof(T)>>(value))
      bytes_.push_back(byte);
    fields_.push_back(field_of<T>);
    return *this;
  }

  [[nodiscard]] constexpr Reader reader() const { return Reader(*this); }
  [[nodiscard]] constexpr std::span<const std::byte> bytes() const { return bytes_; }

 private:
  friend struct detail::TilingDataAccess;  // For the program file.

  template <class T>
  static constexpr std::size_t field_of = (4 * sizeof(T)) + (std::is_floating_point_v<T> ? 1
                                                             : std::is_signed_v<T>       ? 2
                                                             : std::is_unsigned_v<T>     ? 3
                                                                                         : 0);

  std::vector<std::byte> bytes_;
  std::vector<std::size_t> fields_;
};

}  // namespace fusile
