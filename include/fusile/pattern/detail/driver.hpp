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
#include "fusile/pattern/detail/replay.hpp"
#include "fusile/pattern/detail/search.hpp"
#include "fusile/pattern/pattern_set.hpp"

namespace fusile::detail::matching {

/// Rewrites in sweeps, each of which tries the rules of one priority on the nodes that wait for
/// them. After the first, only nodes within a pattern's height of a change are looked at again.
template <EditableGraph G>
class Driver {
 public:
  using Node = typename G::Node;
  using Listener = std::function<void(std::string_view, std::string_view)>;

  Driver(G& graph, const pattern::PatternList<G>& list, const Listener& on_applied)
      : graph_(&graph),
        list_(&list),
        on_applied_(&on_applied),
        nodes_(graph.sorted_nodes()),
        order_(graph, nodes_),
        search_(graph, order_),
        replay_(graph),
        editor_(graph, order_, nodes_) {
    study_rules();
  }

  pattern::Statistics run(std::size_t rewrites_per_node) {
    limit_ = (rewrites_per_node * nodes_.size()) + 1000;
    // Consumers go first, so that a large pattern is tried before a small one can break it up.
    for (std::size_t place = nodes_.size(); place-- > 0;) {
      if (order_[nodes_[place]].rank != 0) visit(nodes_[place], 1);
    }
    while (sweep_again()) {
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
    pattern::PatternCount count;
    std::size_t last_applied = 0;
  };

  /// A leaf of one of the trees.
  struct Candidate {
    std::uint32_t turn;   ///< Orders by rule, and then by variant.
    std::uint32_t sweep;  ///< From 1 on; 0 if the rule is off.
    const Variant* variant;

    [[nodiscard]] std::uint32_t rule() const { return turn >> 16U; }
  };

  struct Walker {
    const Part<G>* part;
    Answers answers;
    Index first_leaf;
  };

  struct Waiting {
    std::uint32_t rank;
    Node node;
  };

  void study_rules() {
    std::vector<std::uint32_t> sweeps;
    int priority = 0;
    for (const pattern::PatternInfo& info : list_->patterns()) {
      const bool runs = info.enabled && info.kind == pattern::PatternKind::rule;
      if (runs && (waiting_.empty() || info.priority != priority)) waiting_.emplace_back();
      if (runs) {
        priority = info.priority;
        height_ = std::max<std::size_t>(height_, info.description->program->height);
      }
      sweeps.push_back(runs ? static_cast<std::uint32_t>(waiting_.size()) : 0);
      rules_.push_back({&ListAccess::entry(*list_, rules_.size()), {std::string(info.name)}});
    }
    for (const Part<G>& part : ListAccess::parts(*list_)) {
      walkers_.push_back({&part, Answers(part.operators), static_cast<Index>(candidates_.size())});
      for (const Leaf& leaf : part.leaves) {
        const bool listed = leaf.variant != nullptr && part.places[leaf.rule] != nothing;
        const std::uint32_t rule = listed ? part.places[leaf.rule] : 0;
        candidates_.push_back({(rule << 16U) | static_cast<Index>(candidates_.size()),
                               listed ? sweeps[rule] : 0, leaf.variant});
      }
    }
    if (candidates_.size() > nothing) fail(ErrorKind::unsupported, "there are too many rules");
    shortlist_.resize(candidates_.size());
    learn_operators();
  }

  void learn_operators() {
    for (Walker& walker : walkers_) walker.answers.update(*graph_);
  }

  /// The candidates that the trees let through, in no order.
  [[gnu::always_inline]] std::span<Index> shortlist(Node node) {
    Index* end = shortlist_.data();
    for (const Walker& walker : walkers_) {
      end = walker.part->shortlist(*graph_, walker.answers.table(), node, {walker.first_leaf, end});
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
    for (const Index leaf : shortlist(node)) {
      if (candidates_[leaf].sweep != 0) wait_for(candidates_[leaf].sweep, node);
    }
  }

  /// Runs the earliest sweep that any node waits for, if there is one.
  bool sweep_again() {
    revisit_touched();
    std::uint32_t sweep = 1;
    while (sweep <= waiting_.size() && waiting_[sweep - 1].empty()) ++sweep;
    if (sweep > waiting_.size()) return false;
    batch_.clear();
    std::swap(batch_, waiting_[sweep - 1]);
    std::sort(batch_.begin(), batch_.end(),
              [](const Waiting& a, const Waiting& b) { return a.rank > b.rank; });
    for (const Waiting& next : batch_) {
      NodeState& state = order_[next.node];
      if (state.queued != sweep) continue;
      state.queued = 0;
      visit(next.node, sweep);
    }
    return true;
  }

  [[gnu::always_inline]] void visit(Node node, std::uint32_t sweep) {
    if (const std::span<Index> leaves = shortlist(node); !leaves.empty())
      try_rules(leaves, node, sweep);
  }

  void try_rules(std::span<Index> leaves, Node node, std::uint32_t sweep) {
    for (std::uint32_t floor = 0;;) {
      const Candidate* best = nullptr;
      for (const Index leaf : leaves) {
        const Candidate& other = candidates_[leaf];
        if (other.rule() >= floor && other.sweep >= sweep &&
            (best == nullptr || other.turn < best->turn)) {
          best = &other;
        }
      }
      if (best == nullptr) return;
      if (best->sweep > sweep) return wait_for(best->sweep, node);
      if (attempt(rules_[best->rule()], *best->variant, node)) return;
      floor = best->rule() + 1;
    }
  }

  bool attempt(RuleState& rule, const Variant& variant, Node node) {
    bool matched = false;
    const auto apply = [&](const Bindings<G>& match) {
      matched = true;
      if (*on_applied_) root_label_ = label_of(*graph_, node);
      return editor_.apply(*rule.entry, match) == Outcome::applied;
    };
    const bool applied =
        (variant.exact && apply(replay_.run(*rule.entry->pattern, variant, node))) ||
        search_.match_rule(*rule.entry, node, [&] { return apply(search_.bindings()); });
    if (!matched) return false;
    ++rule.count.matched;
    learn_operators();
    if (!applied) return false;
    ++rule.count.applied;
    if (*on_applied_) (*on_applied_)(rule.entry->pattern->name, root_label_);
    rule.last_applied = ++rewrites_;
    if (rewrites_ > limit_) report_loop();
    return true;
  }

  [[noreturn]] void report_loop() const {
    std::string names;
    for (const RuleState& rule : rules_) {
      if (rule.last_applied > limit_ / 2)
        names += join_text(names.empty() ? "" : ", ", rule.count.name);
    }
    if (const OpSchema* stuck = editor_.unfolded()) {
      names += join_text("; a new ", stuck->key.name, " of constants stays, as it is not foldable");
    }
    fail(ErrorKind::bad_rule, "rewriting does not settle; these rules keep applying: ", names);
  }

  /// One breadth-first pass for the whole sweep, so that no node is looked at twice.
  void revisit_touched() {
    Stack<Node>& touched = editor_.touched();
    if (8 * touched.size() > nodes_.size()) {
      // So much has changed that looking at everything is quicker.
      std::erase_if(nodes_, [&](Node node) { return order_[node].rank == 0; });
      for (const Node node : nodes_) enqueue(node);
      return touched.clear();
    }
    const std::uint32_t visit = order_.begin_traversal();
    nearby_.clear();
    const auto add = [&](Node node) {
      NodeState& state = order_[node];
      if (state.rank == 0 || state.visit == visit) return;
      state.visit = visit;
      nearby_.push_back(node);
    };
    for (const Node node : touched) add(node);
    touched.clear();
    for (std::size_t level = 0, from = 0; level < height_ && from < nearby_.size(); ++level) {
      for (const std::size_t end = nearby_.size(); from < end; ++from) {
        for_each_consumer(*graph_, nearby_[from], add);
      }
    }
    for (const Node node : nearby_) enqueue(node);
  }

  G* graph_;
  const pattern::PatternList<G>* list_;
  const Listener* on_applied_;
  std::vector<Node> nodes_;  ///< All of them, and some that have been erased.
  Order<G> order_;
  Search<G> search_;
  Replay<G> replay_;
  Editor<G> editor_;
  std::vector<RuleState> rules_;
  std::vector<Candidate> candidates_;
  std::vector<Walker> walkers_;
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
