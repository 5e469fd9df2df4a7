#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/pattern/detail/set.hpp"
#include "fusile/pattern/kinds.hpp"
#include "fusile/pattern/net_effect.hpp"
#include "fusile/pattern/statistics.hpp"
#include "fusile/pattern/vocabulary.hpp"

// All that is needed to define patterns and sets. The code that runs them is in other headers.
namespace fusile::pattern {

/// A `PatternSet`, or a type derived from one.
template <class S>
concept SetOfPatterns = requires { typename S::Members; };

/// Patterns and other sets, checked together and merged into one decision tree. Derive a type from
/// it: a short name keeps the build fast.
template <class... Patterns>
struct PatternSet {
  static_assert(detail::matching::all_true<sizeof...(Patterns)>({(PatternDefinition<Patterns> ||
                                                                  SetOfPatterns<Patterns>)...}),
                "fusile: a set holds types derived from Rule, Scope or Stride, and other sets");

  using Members =
      typename detail::matching::Flattened<detail::matching::all_true<sizeof...(Patterns)>(
                                               {PatternDefinition<Patterns>...}),
                                           Patterns...>::type;

  static_assert(detail::matching::validate_set(Members{}));
};

/// One pattern of a `PatternList`.
struct PatternInfo {
  std::string_view name;
  PatternKind kind = PatternKind::rule;
  int priority = 0;
  bool enabled = true;
  const detail::matching::Description* description = nullptr;
  /// Whether generated code alone matches it. In a large set, a rule of nothing but operators and
  /// captures is left to the tree's tables.
  bool compiled = false;
};

}  // namespace fusile::pattern

namespace fusile::detail::matching {

/// The leaves that a tree reaches at one node. It has room for all of them.
struct Shortlist {
  Index first_leaf;
  Index* end;

  static constexpr bool wants(Index /*rule*/) { return true; }
  void found(Index /*rule*/, Index leaf, bool /*exact*/) {
    *end++ = static_cast<Index>(first_leaf + leaf);
  }
};

/// One set in a list.
template <MatchableGraph G>
struct Part {
  std::span<const std::uint64_t> operators;
  std::span<const Leaf> leaves;
  Index* (*shortlist)(const G&, const Index* answers, typename G::Node, Shortlist);
  /// Where in the list each of the set's patterns is; `nothing` once it has been replaced.
  std::vector<Index> places;
};

template <class Set, MatchableGraph G>
Index* run_tree(const G& graph, const Index* answers, typename G::Node node, Shortlist shortlist) {
  return descend<CompiledSet<Set>>(graph, answers, node, shortlist).end;
}

struct ListAccess;

}  // namespace fusile::detail::matching

namespace fusile::pattern {

/// Sets as a run-time value, for graphs of one type. Each set compiles in its own file, and lists
/// are joined with `+`; patterns then go by priority, and equals in the order of joining. One on
/// the right replaces any of its name on the left, so a later built-in cannot clash with yours.
template <MatchableGraph G>
class PatternList {
 public:
  PatternList() = default;

  template <SetOfPatterns Set>
  PatternList(Set /*set*/) {
    using Compiled = detail::matching::CompiledSet<Set>;
    adopt(Compiled::template for_rewriting<G>,
          {Compiled::operators, Compiled::leaves, detail::matching::run_tree<Set, G>, {}},
          Compiled::tree.leaf_count <= detail::matching::most_leaves_as_code);
  }

  PatternList& operator+=(const PatternList& other) { return *this = *this + other; }

  [[nodiscard]] friend PatternList operator+(const PatternList& first, const PatternList& second) {
    return join(first, second);
  }

  /// In order of priority.
  [[nodiscard]] std::span<const PatternInfo> patterns() const { return infos_; }

  [[nodiscard]] const PatternInfo* find(std::string_view name) const {
    for (const PatternInfo& info : infos_) {
      if (info.name == name) return &info;
    }
    return nullptr;
  }

  /// These throw if there is no such pattern.
  PatternList& disable(std::string_view name) { return set_enabled(name, false); }
  PatternList& enable(std::string_view name) { return set_enabled(name, true); }

 private:
  friend struct detail::matching::ListAccess;
  using Entry = detail::matching::Entry<G>;
  using Index = detail::matching::Index;

  [[gnu::noinline]] void adopt(std::span<const Entry> entries, detail::matching::Part<G> part,
                               bool all_code) {
    for (const Entry& entry : entries) {
      const detail::matching::Description& pattern = *entry.pattern;
      part.places.push_back(static_cast<Index>(infos_.size()));
      const PatternKind kind = pattern.listed_kind;
      const bool compiled = entry.match != nullptr || entry.match_step != nullptr || all_code;
      infos_.push_back({pattern.name, kind, pattern.priority, true, &pattern, compiled});
      entries_.push_back(&entry);
    }
    parts_.push_back(std::move(part));
  }

  [[gnu::noinline]] static PatternList join(const PatternList& first, const PatternList& second) {
    PatternList joined;
    std::array<std::vector<Index>, 2> moved;
    while (moved[0].size() < first.infos_.size() || moved[1].size() < second.infos_.size()) {
      const bool later =
          moved[0].size() == first.infos_.size() ||
          (moved[1].size() < second.infos_.size() &&
           second.infos_[moved[1].size()].priority > first.infos_[moved[0].size()].priority);
      const PatternList& source = later ? second : first;
      std::vector<Index>& places = moved[later ? 1 : 0];
      if (!later && second.find(source.infos_[places.size()].name) != nullptr) {
        places.push_back(detail::matching::nothing);
        continue;
      }
      joined.infos_.push_back(source.infos_[places.size()]);
      joined.entries_.push_back(source.entries_[places.size()]);
      places.push_back(static_cast<Index>(joined.infos_.size() - 1));
    }
    for (const std::size_t side : {0U, 1U}) {
      for (const auto& part : (side == 0 ? first : second).parts_) {
        for (Index& place : joined.parts_.emplace_back(part).places) {
          if (place != detail::matching::nothing) place = moved[side][place];
        }
      }
    }
    return joined;
  }

  [[nodiscard]] std::size_t place_of(std::string_view name) const {
    const PatternInfo* info = find(name);
    if (info == nullptr) {
      detail::fail(ErrorKind::bad_argument, "no pattern is named ", detail::printable(name));
    }
    return static_cast<std::size_t>(info - infos_.data());
  }

  PatternList& set_enabled(std::string_view name, bool enabled) {
    infos_[place_of(name)].enabled = enabled;
    return *this;
  }

  std::vector<PatternInfo> infos_;
  std::vector<const Entry*> entries_;
  std::vector<detail::matching::Part<G>> parts_;
};

#ifdef FUSILE_PRECOMPILED_ENGINE
extern template class PatternList<Graph>;
#endif

}  // namespace fusile::pattern

namespace fusile::detail::matching {

struct ListAccess {
  template <MatchableGraph G>
  static const Entry<G>& entry(const pattern::PatternList<G>& list, std::size_t place) {
    return *list.entries_[place];
  }
  template <MatchableGraph G>
  static std::size_t place_of(const pattern::PatternList<G>& list, std::string_view name) {
    return list.place_of(name);
  }
  template <MatchableGraph G>
  static const std::vector<Part<G>>& parts(const pattern::PatternList<G>& list) {
    return list.parts_;
  }
};

/// A parameter that takes a list, or a set, without deciding `G`.
template <MatchableGraph G>
using ListFor = std::type_identity_t<pattern::PatternList<G>>;

}  // namespace fusile::detail::matching
