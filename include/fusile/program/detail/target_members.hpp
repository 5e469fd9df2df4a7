#pragma once

#include <boost/hana/basic_tuple.hpp>
#include <boost/hana/for_each.hpp>
#include <boost/hana/length.hpp>
#include <cstddef>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fusile/program/target.hpp"

// The members of a target and of its parts, by name. Program files, JSON and listings all walk
// these lists. A member's place in its list is its number in files, so new ones go at the end.
namespace fusile::detail {

template <class Pointer>
struct Member {
  std::string_view name;
  Pointer pointer;
};

/// Specialised with a Hana tuple of `Member`s, `list`.
template <class Struct>
struct MembersOf {};

template <class Struct>
concept HasMembers = requires { MembersOf<std::remove_const_t<Struct>>::list; };

/// Calls `visit(name, member)` for each.
template <HasMembers Struct>
constexpr void for_each_member(Struct& value, auto&& visit) {
  boost::hana::for_each(MembersOf<std::remove_const_t<Struct>>::list,
                        [&](const auto& member) { visit(member.name, value.*member.pointer); });
}

template <std::size_t>
struct AnyMember {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

template <class Struct, std::size_t... Places>
consteval bool has_exactly(std::index_sequence<Places...> /*members*/) {
  return requires { Struct{AnyMember<Places>{}...}; } &&
         !requires { Struct{AnyMember<Places>{}..., AnyMember<0>{}}; };
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define FUSILE_M(member) \
  , Member<decltype(&Self::member)> { #member, &Self::member }
#define FUSILE_ALL_BUT_FIRST(first, ...) __VA_ARGS__
#define FUSILE_AS_ARGUMENTS(...) FUSILE_ALL_BUT_FIRST(__VA_ARGS__)
#define FUSILE_MEMBERS_OF(Struct, unlisted, members)                                            \
  template <>                                                                                   \
  struct MembersOf<Struct> {                                                                    \
    using Self = Struct;                                                                        \
    static constexpr auto list = boost::hana::make_basic_tuple(FUSILE_AS_ARGUMENTS(members));   \
    static_assert(                                                                              \
        has_exactly<Self>(                                                                      \
            std::make_index_sequence<decltype(boost::hana::length(list))::value + unlisted>()), \
        "a member of " #Struct " is missing from its list");                                    \
  }
// NOLINTEND(bugprone-macro-parentheses)

// clang-format off
FUSILE_MEMBERS_OF(MatrixBlock, 0, FUSILE_M(m) FUSILE_M(k) FUSILE_M(n));
FUSILE_MEMBERS_OF(Rates, 0,
    FUSILE_M(dram_bytes) FUSILE_M(l2_bytes) FUSILE_M(vector_bytes) FUSILE_M(multiply_adds)
    FUSILE_M(depthwise_multiply_adds));
FUSILE_MEMBERS_OF(MemoryTraits, 0,
    FUSILE_M(name) FUSILE_M(banks) FUSILE_M(reserved) FUSILE_M(alignment));
FUSILE_MEMBERS_OF(Level, 0,
    FUSILE_M(name) FUSILE_M(role) FUSILE_M(size) FUSILE_M(cached) FUSILE_M(bytes_per_cycle)
    FUSILE_M(flat) FUSILE_M(pages) FUSILE_M(slots) FUSILE_M(banks) FUSILE_M(reserved)
    FUSILE_M(alignment));
FUSILE_MEMBERS_OF(Transfers::Route, 0, FUSILE_M(from) FUSILE_M(to));
FUSILE_MEMBERS_OF(DmaLimits, 0,
    FUSILE_M(rank) FUSILE_M(min_stride) FUSILE_M(max_stride) FUSILE_M(descriptor_cycles)
    FUSILE_M(atom) FUSILE_M(run_overhead));
FUSILE_MEMBERS_OF(SupportedOperator, 0, FUSILE_M(name) FUSILE_M(dtypes) FUSILE_M(domain));
FUSILE_MEMBERS_OF(VectorEngine, 0, FUSILE_M(name) FUSILE_M(elements_per_cycle) FUSILE_M(operators));
FUSILE_MEMBERS_OF(Layouts, 0,
    FUSILE_M(feature_maps) FUSILE_M(filters) FUSILE_M(matrices) FUSILE_M(right_matrices)
    FUSILE_M(depthwise_filters));
FUSILE_MEMBERS_OF(Requantization, 0,
    FUSILE_M(scale) FUSILE_M(rounding) FUSILE_M(saturation) FUSILE_M(multiplier_bits));
// Its five functions and its runner are code, which no file holds.
FUSILE_MEMBERS_OF(Target, 6,
    FUSILE_M(name) FUSILE_M(cores) FUSILE_M(ub_size) FUSILE_M(l2_size)
    FUSILE_OPTIONAL_TRAITS(FUSILE_M));
// clang-format on

#undef FUSILE_MEMBERS_OF
#undef FUSILE_AS_ARGUMENTS
#undef FUSILE_ALL_BUT_FIRST
#undef FUSILE_M

}  // namespace fusile::detail
