#pragma once

#include <cstdint>
#include <string>

#include "fusile/support/text.hpp"

namespace fusile {

/// Sizes and offsets are signed, as extents are, so that their arithmetic needs no casts.
using Bytes = std::int64_t;

inline namespace literals {

consteval Bytes operator""_KiB(unsigned long long count) {
  return static_cast<Bytes>(count << 10U);
}
consteval Bytes operator""_MiB(unsigned long long count) {
  return static_cast<Bytes>(count << 20U);
}
consteval Bytes operator""_GiB(unsigned long long count) {
  return static_cast<Bytes>(count << 30U);
}

}  // namespace literals

namespace detail {

/// "512 B", "192 KiB", "1.5 MiB". Rounds up, so that a size which is needed is never understated.
[[nodiscard]] inline std::string size_text(Bytes size) {
  if (size < 1_KiB) return join_text(size, " B");
  const Bytes unit = size < 1_MiB ? 1_KiB : size < 1_GiB ? 1_MiB : 1_GiB;
  const std::string_view name = size < 1_MiB ? " KiB" : size < 1_GiB ? " MiB" : " GiB";
  const Bytes tenths = (size / unit * 10) + ((size % unit * 10 + unit - 1) / unit);
  return tenths % 10 == 0 ? join_text(tenths / 10, name)
                          : join_text(tenths / 10, '.', tenths % 10, name);
}

}  // namespace detail
}  // namespace fusile
