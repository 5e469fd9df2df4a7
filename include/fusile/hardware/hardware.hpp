#pragma once

#include <bit>
#include <concepts>
#include <string_view>

#include "fusile/program/target.hpp"

namespace fusile {

/// A traits class for a chip. Beyond these four members it may state any member of `Target`.
template <class Traits>
concept Hardware = requires {
  { Traits::name } -> std::convertible_to<std::string_view>;
  { Traits::cores } -> std::convertible_to<int>;
  { Traits::ub_size } -> std::convertible_to<Bytes>;
  { Traits::l2_size } -> std::convertible_to<Bytes>;
};

namespace detail {

constexpr bool is_alignment(Bytes size) {
  return size > 0 && std::has_single_bit(static_cast<std::uint64_t>(size));
}

constexpr bool block_fits_l0(const Target& target) {
  const auto fits = [](Bytes capacity, std::int64_t elements) {
    return capacity == 0 || elements * 4 <= capacity;
  };
  const MatrixBlock& block = target.matrix_block;
  return fits(target.l0a_size, block.m * block.k) && fits(target.l0b_size, block.k * block.n) &&
         fits(target.l0c_size, block.m * block.n);
}

// One list serves the build-time check of traits and the run-time check of overrides.
#define FUSILE_TARGET_RULES(RULE, t)                                                              \
  RULE((t).cores >= 1, "a chip needs at least one core")                                          \
  RULE(is_alignment((t).ub_alignment) && is_alignment((t).dram_alignment),                        \
       "alignments must be powers of two")                                                        \
  RULE((t).ub_size >= (t).ub_alignment, "ub_size is in bytes, and must be at least ub_alignment") \
  RULE((t).l2_size >= 0 && (t).l1_size >= 0 && (t).l0c_size >= 0,                                 \
       "a memory's size cannot be negative")                                                      \
  RULE((t).l2_pages >= 1 && (t).l2_slots >= 1, "L2 needs at least one page and one slot")         \
  RULE((t).l2_size == 0 || (t).l2_size >= Bytes{8} * (t).l2_pages,                                \
       "l2_size is in bytes, and must be 0 or at least 8 for each page")                          \
  RULE((t).matrix_block.m >= 1 && (t).matrix_block.k >= 1 && (t).matrix_block.n >= 1,             \
       "matrix_block must be at least 1 x 1 x 1")                                                 \
  RULE(block_fits_l0(t), "one matrix_block of float32 must fit the L0 buffers")                   \
  RULE((t).rates.dram_bytes > 0 && (t).rates.l2_bytes > 0 && (t).rates.vector_bytes > 0 &&        \
           (t).rates.multiply_adds > 0,                                                           \
       "rates must be positive")                                                                  \
  RULE((t).scope_members >= 1, "scope_members must be at least 1")

template <Hardware Traits>
consteval Target read_traits() {
  Target target{Traits::name, Traits::cores, Traits::ub_size, Traits::l2_size};
#define FUSILE_OPTIONAL_TRAIT(member) \
  if constexpr (requires { Traits::member; }) target.member = Traits::member
  FUSILE_OPTIONAL_TRAIT(l1_size);
  FUSILE_OPTIONAL_TRAIT(l0a_size);
  FUSILE_OPTIONAL_TRAIT(l0b_size);
  FUSILE_OPTIONAL_TRAIT(l0c_size);
  FUSILE_OPTIONAL_TRAIT(ub_alignment);
  FUSILE_OPTIONAL_TRAIT(dram_alignment);
  FUSILE_OPTIONAL_TRAIT(matrix_block);
  FUSILE_OPTIONAL_TRAIT(rates);
  FUSILE_OPTIONAL_TRAIT(clock_mhz);
  FUSILE_OPTIONAL_TRAIT(tile_cycles);
  FUSILE_OPTIONAL_TRAIT(task_cycles);
  FUSILE_OPTIONAL_TRAIT(l2_pages);
  FUSILE_OPTIONAL_TRAIT(l2_slots);
  FUSILE_OPTIONAL_TRAIT(scope_members);
  FUSILE_OPTIONAL_TRAIT(inline_arguments);
  FUSILE_OPTIONAL_TRAIT(double_buffering);
  FUSILE_OPTIONAL_TRAIT(atomic_add);
  FUSILE_OPTIONAL_TRAIT(scalar_cpu);
  FUSILE_OPTIONAL_TRAIT(cached);
  FUSILE_OPTIONAL_TRAIT(supports);
#undef FUSILE_OPTIONAL_TRAIT
  return target;
}

template <Hardware Traits>
consteval Target checked_traits() {
  constexpr Target target = read_traits<Traits>();
#define FUSILE_ASSERT_RULE(holds, message) static_assert(holds, "fusile: " message);
  FUSILE_TARGET_RULES(FUSILE_ASSERT_RULE, target)
#undef FUSILE_ASSERT_RULE
  return target;
}

/// Throws if overrides have made nonsense of a target.
inline void check_target(const Target& target) {
#define FUSILE_CHECK_RULE(holds, message) \
  if (const bool kept = (holds); !kept) fail(ErrorKind::bad_argument, message);
  FUSILE_TARGET_RULES(FUSILE_CHECK_RULE, target)
#undef FUSILE_CHECK_RULE
}

#undef FUSILE_TARGET_RULES

}  // namespace detail

/// The traits as a value, with the defaults filled in. Nonsense stops the build.
template <Hardware Traits>
inline constexpr Target target_of = detail::checked_traits<Traits>();

}  // namespace fusile
