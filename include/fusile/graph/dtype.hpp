#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#include "fusile/support/bytes.hpp"
#include "fusile/support/error.hpp"
#include "fusile/support/half.hpp"

namespace fusile {

/// Element types. `none` is the type of an absent optional operand.
enum class DType : std::uint8_t {
  none,
  float32,
  float64,
  float16,
  bfloat16,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  boolean,
  // The compact types; see `is_compact`.
  float8e4m3fn,
  float8e4m3fnuz,
  float8e5m2,
  float8e5m2fnuz,
  float8e8m0,
  float4e2m1,
  int4,
  uint4,
  int2,
  uint2,
};

inline constexpr std::size_t dtype_count = static_cast<std::size_t>(DType::uint2) + 1;

template <class T>
inline constexpr DType dtype_of = DType::none;
template <>
inline constexpr DType dtype_of<float> = DType::float32;
template <>
inline constexpr DType dtype_of<double> = DType::float64;
template <>
inline constexpr DType dtype_of<Float16> = DType::float16;
template <>
inline constexpr DType dtype_of<BFloat16> = DType::bfloat16;
template <>
inline constexpr DType dtype_of<std::int8_t> = DType::int8;
template <>
inline constexpr DType dtype_of<std::int16_t> = DType::int16;
template <>
inline constexpr DType dtype_of<std::int32_t> = DType::int32;
template <>
inline constexpr DType dtype_of<std::int64_t> = DType::int64;
template <>
inline constexpr DType dtype_of<std::uint8_t> = DType::uint8;
template <>
inline constexpr DType dtype_of<std::uint16_t> = DType::uint16;
template <>
inline constexpr DType dtype_of<std::uint32_t> = DType::uint32;
template <>
inline constexpr DType dtype_of<std::uint64_t> = DType::uint64;
template <>
inline constexpr DType dtype_of<bool> = DType::boolean;

/// A C++ type that tensors can hold.
template <class T>
concept Element = dtype_of<T> != DType::none;

constexpr bool is_float(DType type) { return type >= DType::float32 && type <= DType::bfloat16; }
constexpr bool is_signed_integer(DType type) { return type >= DType::int8 && type <= DType::int64; }
constexpr bool is_integer(DType type) { return type >= DType::int8 && type <= DType::uint64; }

/// The compact types are for storing, casting and dequantising, and are neither floats nor integers
/// to `is_float` and `is_integer`. A tensor gives each element a byte, whose low bits hold its
/// code.
constexpr bool is_compact(DType type) { return type > DType::boolean; }
constexpr bool is_compact_integer(DType type) { return type >= DType::int4; }

constexpr Bytes size_of(DType type) {
  if (is_compact(type)) return 1;
  constexpr std::array<Bytes, 14> sizes{0, 4, 8, 2, 2, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return sizes[static_cast<std::size_t>(type)];
}

/// How many bits an element takes where it is packed, as in a file.
constexpr int bits_of(DType type) {
  if (type >= DType::float4e2m1) return type >= DType::int2 ? 2 : 4;
  return static_cast<int>(size_of(type)) * 8;
}

/// @pre is_float(type)
constexpr double largest_finite(DType type) {
  if (type == DType::float16) return 0x1.ffcp15;
  if (type == DType::bfloat16) return 0x1.fep127;
  return type == DType::float32 ? 0x1.fffffep127 : std::numeric_limits<double>::max();
}

constexpr std::string_view to_string(DType type) {
  constexpr std::array<std::string_view, dtype_count> names{
      "none",       "float32",    "float64",      "float16",        "bfloat16",   "int8",
      "int16",      "int32",      "int64",        "uint8",          "uint16",     "uint32",
      "uint64",     "bool",       "float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
      "float8e8m0", "float4e2m1", "int4",         "uint4",          "int2",       "uint2"};
  return names[static_cast<std::size_t>(type)];
}

/// Calls `visitor(T{})` for the C++ type `T` that stores `type`. A compact type has none.
template <std::invocable<float> Visitor>
constexpr decltype(auto) visit_dtype(DType type, const Visitor& visitor) {
  switch (type) {
    case DType::float32: return visitor(float{});
    case DType::float64: return visitor(double{});
    case DType::float16: return visitor(Float16{});
    case DType::bfloat16: return visitor(BFloat16{});
    case DType::int8: return visitor(std::int8_t{});
    case DType::int16: return visitor(std::int16_t{});
    case DType::int32: return visitor(std::int32_t{});
    case DType::int64: return visitor(std::int64_t{});
    case DType::uint8: return visitor(std::uint8_t{});
    case DType::uint16: return visitor(std::uint16_t{});
    case DType::uint32: return visitor(std::uint32_t{});
    case DType::uint64: return visitor(std::uint64_t{});
    case DType::boolean: return visitor(bool{});
    case DType::none: detail::fail(ErrorKind::bad_argument, "the tensor has no element type");
    default: detail::fail(ErrorKind::unsupported, to_string(type), " must be cast to be read");
  }
}

/// A cast without undefined cases: floats truncate and saturate into integers, NaN becomes 0, and
/// integers wrap.
template <Element To, Element From>
constexpr To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return convert<To>(static_cast<double>(value));
  } else if constexpr (!std::is_arithmetic_v<To>) {
    return To(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, bool>) {
    return value != 0;
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value > static_cast<From>(Limits::min())) return static_cast<To>(value);
    return value < 0 ? Limits::min() : To{0};
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace fusile
