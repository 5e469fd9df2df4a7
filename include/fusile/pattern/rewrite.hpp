#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/pattern/detail/editor.hpp"
#include "fusile/pattern/detail/search.hpp"
#include "fusile/pattern/pattern_set.hpp"

namespace fusile::pattern {

struct RewriteOptions {
  /// More rewrites than this for each node, and a thousand over, mean that the rules loop.
  std::size_t rewrites_per_node = 16;
  /// Told of each rewrite, with the label that the match's root had.
  std::function<void(std::string_view rule, std::string_view root)> on_applied;
};

}  // namespace fusile::pattern

namespace fusile::detail::matching {

/// Rewrites in sweeps, each of which tries the rules of one priority on the nodes that wait for
/// them. After the first, only nodes within a pattern's height of a change are looked at again.
template <EditableGraph G>
class Driver {
 public:
  using Node = typename G::Node;

  Driver(G& graph, const pattern::PatternList<G>& list, const pattern::RewriteOptions& options)
      : graph_(&graph), list_(&list), options_(&options), search_(graph, order_), editor_(graph, order_) {
    const auto sorted = graph.sorted_nodes();
    order_ = Order<G>(graph, sorted);
    limit_ = (options.rewrites_per_node * sorted.size()) + 1000;
    study_rules();
    for (const Node node : sorted) enqueue(node);
  }

  pattern::Statistics run() {
    for (std::size_t level = 0; level < waiting_.size();) {
      if (waiting_[level].empty()) {
        ++level;
        continue;
      }
      sweep(static_cast<std::uint32_t>(level + 1));
      revisit_touched();
      level = 0;
    }
    pattern::Statistics statistics;
    for (std::size_t place = 0; place < rules_.size(); ++place) {
      if (list_->patterns()[place].kind == pattern::PatternKind::rule) {
        statistics.push_back(rules_[place].count);
      }
    }
    return statistics;
  }

 private:
  struct RuleState {
    const Entry<G>* entry;
    std::uint32_t sweep;  ///< From 1 on; 0 if the rule is off.
    pattern::PatternCount count;
    std::size_t last_applied = 0;
  };

  struct Waiting {
    std::uint32_t rank;
    Node node;
  };

  void study_rules() {
    int priority = 0;
    for (const pattern::PatternInfo& info : list_->patterns()) {
      const bool runs = info.enabled && info.kind == pattern::PatternKind::rule;
      if (runs && (waiting_.empty() || info.priority != priority)) waiting_.emplace_back();
      if (runs) {
        priority = info.priority;
        height_ = std::max<std::size_t>(height_, info.description->program->height);
      }
      rules_.push_back({&ListAccess::entry(*list_, rules_.size()),
                        runs ? static_cast<std::uint32_t>(waiting_.size()) : 0,
                        {info.name}});
    }
    for (const Part<G>& part : ListAccess::parts(*list_)) {
      answers_.emplace_back(part.operators);
      shortlist_.resize(shortlist_.size() + part.leaves);
    }
  }

  /// The rules that the trees let through, in no order.
  std::span<Index> shortlist(Node node) {
    Index* end = shortlist_.data();
    Answers* answers = answers_.data();
    for (const Part<G>& part : ListAccess::parts(*list_)) {
      answers->update(*graph_);
      end = part.shortlist(*graph_, (answers++)->table(), node, {part.places.data(), end});
    }
    return {shortlist_.data(), end};
  }

  void wait_for(std::uint32_t sweep, Node node) {
    NodeState& state = order_[node];
    if (state.queued != 0 && state.queued <= sweep) return;
    state.queued = sweep;
    waiting_[sweep - 1].push_back({state.rank, node});
  }

  void enqueue(Node node) {
    // A rule that is off wraps around to the last place.
    std::uint32_t first = ~0U;
    for (const Index rule : shortlist(node)) first = std::min(first, rules_[rule].sweep - 1);
    if (first != ~0U) wait_for(first + 1, node);
  }

  /// Consumers go first, so that a large pattern is tried before a small one can break it up.
  void sweep(std::uint32_t sweep) {
    batch_.clear();
    std::swap(batch_, waiting_[sweep - 1]);
    const auto earlier = [](const Waiting& a, const Waiting& b) { return a.rank < b.rank; };
    if (!std::is_sorted(batch_.begin(), batch_.end(), earlier)) {
      std::sort(batch_.begin(), batch_.end(), earlier);
    }
    for (auto next = batch_.rbegin(); next != batch_.rend(); ++next) {
      NodeState& state = order_[next->node];
      if (state.queued != sweep) continue;
      state.queued = 0;
      visit(next->node, sweep);
    }
  }

  void visit(Node node, std::uint32_t sweep) {
    const std::span<Index> rules = shortlist(node);
    for (std::size_t floor = 0;;) {
      Index best = nothing;
      for (const Index rule : rules) {
        if (rule >= floor && rule < best && rules_[rule].sweep >= sweep) best = rule;
      }
      if (best == nothing) return;
      if (rules_[best].sweep > sweep) return wait_for(rules_[best].sweep, node);
      if (attempt(rules_[best], node)) return;
      floor = best + 1U;
    }
  }

  bool attempt(RuleState& rule, Node node) {
    bool matched = false;
    const bool applied = search_.match_rule(*rule.entry, node, [&] {
      matched = true;
      if (options_->on_applied) root_label_ = label_of(*graph_, node);
      return editor_.apply(*rule.entry, search_.bindings()) == Outcome::applied;
    });
    if (matched) ++rule.count.matched;
    if (!applied) return false;
    ++rule.count.applied;
    if (options_->on_applied) options_->on_applied(rule.count.name, root_label_);
    rule.last_applied = ++rewrites_;
    if (rewrites_ > limit_) report_loop();
    return true;
  }

  [[noreturn]] void report_loop() const {
    std::string names;
    for (const RuleState& rule : rules_) {
      if (rule.last_applied > limit_ / 2) {
        names += join_text(names.empty() ? "" : ", ", rule.count.name);
      }
    }
    fail(ErrorKind::bad_rule, "rewriting does not settle; these rules keep applying: ", names);
  }

  /// One breadth-first pass for the whole sweep, so that no node is looked at twice.
  void revisit_touched() {
    const std::uint32_t visit = order_.begin_traversal();
    nearby_.clear();
    const auto add = [&](Node node) {
      NodeState& state = order_[node];
      if (state.rank == 0 || state.visit == visit) return;
      state.visit = visit;
      nearby_.push_back(node);
    };
    for (const Node node : editor_.touched()) add(node);
    editor_.touched().clear();
    for (std::size_t level = 0, from = 0; level < height_ && from < nearby_.size(); ++level) {
      for (const std::size_t end = nearby_.size(); from < end; ++from) {
        for_each_consumer(*graph_, nearby_[from], add);
      }
    }
    for (const Node node : nearby_) enqueue(node);
  }

  G* graph_;
  const pattern::PatternList<G>* list_;
  const pattern::RewriteOptions* options_;
  Order<G> order_;
  Search<G> search_;
  Editor<G> editor_;
  std::vector<RuleState> rules_;
  std::vector<Answers> answers_;
  std::vector<Index> shortlist_;
  std::vector<std::vector<Waiting>> waiting_;
  std::vector<Waiting> batch_;
  std::vector<Node> nearby_;
  std::string root_label_;
  std::size_t height_ = 0;
  std::size_t rewrites_ = 0;
  std::size_t limit_ = 0;
};

}  // namespace fusile::detail::matching

namespace fusile::pattern {

/// Applies the enabled rules of a list or a set, in place, until none applies. Returns the counts
/// of all its rules, in order of priority.
///
/// Throws `bad_rule` if the rules loop or one builds an invalid node. The graph is then still
/// valid, and holds the rewrites that came before.
template <EditableGraph G>
Statistics rewrite(G& graph, const detail::matching::ListFor<G>& patterns,
                   const RewriteOptions& options = {}) {
  return detail::matching::Driver<G>(graph, patterns, options).run();
}

}  // namespace fusile::pattern
