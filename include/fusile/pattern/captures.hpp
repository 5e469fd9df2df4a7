#pragma once

#include <array>
#include <boost/hana/at_key.hpp>
#include <boost/hana/map.hpp>
#include <boost/hana/pair.hpp>
#include <boost/hana/type.hpp>
#include <cstddef>
#include <optional>
#include <utility>

#include "fusile/pattern/matcher.hpp"

namespace fusile::detail::matching {

template <class P>
inline constexpr auto visible_slots = [] {
  std::pair<std::array<Index, program_of<P>.captures.size()>, std::size_t> slots{};
  for (Index slot = 0; slot < program_of<P>.capture_count; ++slot) {
    if (!program_of<P>.captures[slot].hidden()) slots.first[slots.second++] = slot;
  }
  return slots;
}();

template <class P, Index Slot>
consteval auto name_at() {
  constexpr Capture capture = program_of<P>.captures[Slot];
  char letters[capture.length + 1]{};  // NOLINT(modernize-avoid-c-arrays): as a literal has them.
  for (std::size_t at = 0; at < capture.length; ++at) letters[at] = capture.letters[at];
  return FixedString(letters);
}

template <class P, std::size_t Place>
using NameAt = pattern::CaptureName<name_at<P, visible_slots<P>.first[Place]>()>;

template <class P>
using PlacesOf = std::make_index_sequence<visible_slots<P>.second>;

template <class P, class G, std::size_t... Places>
auto capture_map([[maybe_unused]] const pattern::Match<P, G>& match,
                 std::index_sequence<Places...> /*places*/) {
  namespace hana = boost::hana;
  return hana::make_map(
      hana::make_pair(hana::type_c<NameAt<P, Places>>, match[NameAt<P, Places>{}])...);
}

}  // namespace fusile::detail::matching

namespace fusile::pattern {

/// A match's captures, copied out so that they outlive the search. `map` is a Boost.Hana map whose
/// keys are `hana::type_c<CaptureName<"name">>`.
template <PatternDefinition P, MatchableGraph G>
struct Captures {
  explicit Captures(const Match<P, G>& match)
      : map(detail::matching::capture_map(match, detail::matching::PlacesOf<P>{})) {}

  template <FixedString Name>
  [[nodiscard]] const auto& operator[](CaptureName<Name> /*name*/) const {
    detail::matching::require_capture<P, Name>();
    return boost::hana::at_key(map, boost::hana::type_c<CaptureName<Name>>);
  }

  decltype(detail::matching::capture_map(std::declval<Match<P, G>>(),
                                         detail::matching::PlacesOf<P>{})) map;
};

/// The first way in which the rule `P` matches at `node`. For many nodes, keep a `Matcher`.
template <PatternDefinition P, MatchableGraph G>
[[nodiscard]] std::optional<Captures<P, G>> match(const G& graph, typename G::Node node) {
  std::optional<Captures<P, G>> captures;
  Matcher<PatternSet<P>, G>(graph).template for_each_match<P>(node, [&](const Match<P, G>& found) {
    captures.emplace(found);
    return true;
  });
  return captures;
}

}  // namespace fusile::pattern
