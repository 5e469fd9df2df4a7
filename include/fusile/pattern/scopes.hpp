#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "fusile/pattern/detail/scope_search.hpp"
#include "fusile/pattern/pattern_set.hpp"

namespace fusile::pattern {

/// Finds the `Scope` and `Stride` patterns of a list in one graph, which must not change meanwhile.
template <MatchableGraph G>
class ScopeFinder {
 public:
  using Node = typename G::Node;
  using Nodes = std::span<const Node>;

  ScopeFinder(const G& graph, detail::matching::ListFor<G> patterns)
      : patterns_(std::move(patterns)),
        order_(graph, graph.sorted_nodes()),
        search_(graph, order_) {
    for (const PatternInfo& info : patterns_.patterns())
      counts_.push_back({std::string(info.name)});
  }
  ScopeFinder(const ScopeFinder&) = delete;
  ScopeFinder& operator=(const ScopeFinder&) = delete;
  ~ScopeFinder() = default;

  /// Offers the scopes that `pattern` finds at `anchor`, longest first, until one is accepted.
  ///
  /// The anchor is a chain's first node, or else the pattern's root. Members come producers first,
  /// are all free, and can be contracted to one node without making a cycle.
  template <std::predicate<Node> IsFree, std::predicate<const PatternInfo&, Nodes> Accept>
  bool offer(const PatternInfo& pattern, Node anchor, const IsFree& is_free, const Accept& accept) {
    return offer_at(place_of(pattern, PatternKind::scope), anchor, is_free, accept);
  }

  /// The same for each enabled scope pattern in turn, by priority.
  template <std::predicate<Node> IsFree, std::predicate<const PatternInfo&, Nodes> Accept>
  bool offer(Node anchor, const IsFree& is_free, const Accept& accept) {
    for (std::size_t place = 0; place < counts_.size(); ++place) {
      if (info(place).kind == PatternKind::scope && offer_at(place, anchor, is_free, accept)) {
        return true;
      }
    }
    return false;
  }

  /// The longest stretches of `schedule`, from left to right, that the stride `pattern` matches.
  [[nodiscard]] std::vector<Nodes> runs(const PatternInfo& pattern, Nodes schedule) {
    const std::size_t place = place_of(pattern, PatternKind::stride);
    const auto& entry = Access::entry(patterns_, place);
    const auto most = static_cast<std::size_t>(entry.pattern->terms[1].high);
    std::vector<Nodes> found;
    for (std::size_t first = 0, admitted = 0; first < schedule.size() && info(place).enabled;) {
      admitted = std::max(admitted, first);
      while (admitted < schedule.size() && admitted - first < most &&
             search_.admits(entry, schedule[admitted])) {
        ++admitted;
      }
      std::size_t size = admitted - first;
      while (size > 0 && !search_.is_run(entry, schedule.subspan(first, size))) --size;
      if (size > 0) found.push_back(schedule.subspan(first, size));
      first += std::max<std::size_t>(size, 1);
    }
    counts_[place].matched += found.size();
    return found;
  }

  /// Counts one of a stride's runs as applied. Accepted scopes are counted anyway.
  void count_applied(const PatternInfo& pattern) {
    ++counts_[place_of(pattern, PatternKind::stride)].applied;
  }

  /// Of the scopes and strides, in order of priority.
  [[nodiscard]] Statistics statistics() const {
    Statistics statistics;
    for (std::size_t place = 0; place < counts_.size(); ++place) {
      if (info(place).description->program->kind != PatternKind::rule)
        statistics.push_back(counts_[place]);
    }
    return statistics;
  }

 private:
  using Access = detail::matching::ListAccess;

  [[nodiscard]] const PatternInfo& info(std::size_t place) const {
    return patterns_.patterns()[place];
  }

  [[nodiscard]] std::size_t place_of(const PatternInfo& pattern, PatternKind kind) const {
    if (pattern.kind != kind) {
      detail::fail(ErrorKind::bad_argument, pattern.name, " is a ", pattern.kind, ", not a ", kind);
    }
    return Access::place_of(patterns_, pattern.name);
  }

  bool offer_at(std::size_t place, Node anchor, const auto& is_free, const auto& accept) {
    if (!info(place).enabled) return false;
    // Local, since `accept` may well ask for other scopes.
    std::vector<std::vector<Node>> scopes;
    search_.match_scope(Access::entry(patterns_, place), anchor, is_free, [&] {
      add_scope(scopes, search_.bindings().members);
      return false;
    });
    if (!scopes.empty()) ++counts_[place].matched;
    for (const std::vector<Node>& scope : scopes) {
      if (!accept(info(place), Nodes(scope))) continue;
      ++counts_[place].applied;
      return true;
    }
    return false;
  }

  static void add_scope(std::vector<std::vector<Node>>& scopes,
                        const detail::matching::Stack<Node>& members) {
    auto place = scopes.begin();
    for (; place != scopes.end() && place->size() >= members.size(); ++place) {
      if (std::equal(place->begin(), place->end(), members.begin(), members.end())) return;
    }
    scopes.emplace(place, members.begin(), members.end());
  }

  PatternList<G> patterns_;
  detail::matching::Order<G> order_;
  detail::matching::ScopeSearch<G> search_;
  Statistics counts_;
};

template <MatchableGraph G, class Patterns>
ScopeFinder(const G&, Patterns) -> ScopeFinder<G>;

}  // namespace fusile::pattern
