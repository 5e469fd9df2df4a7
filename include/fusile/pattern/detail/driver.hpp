#pragma once

#include <algorithm>
#include <array>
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
#include "fusile/pattern/pattern_set.hpp"

namespace fusile::detail::matching {

/// Rewrites in sweeps, each of which tries the rules of one priority on the nodes that wait for
/// them. After the first, a rule is tried again only at nodes within its reach of a change.
template <EditableGraph G>
class Driver {
 public:
  using Node = typename G::Node;
  using Listener = std::function<void(std::string_view, std::string_view)>;

  Driver(G& graph, const pattern::PatternList<G>& list, const Listener& on_applied, bool folds,
         pattern::PatternKind kind)
      : graph_(&graph),
        list_(&list),
        on_applied_(&on_applied),
        kind_(kind),
        nodes_(graph.sorted_nodes()),
        order_(graph, nodes_),
        search_(graph, order_),
        replay_(graph),
        editor_(graph, order_, nodes_, folds) {
    study_rules();
  }

  pattern::Statistics run(std::size_t rewrites_per_node) {
    limit_ = (rewrites_per_node * nodes_.size()) + 1000;
    // A rule may write out a nested graph, whose nodes are then rewritten in turn.
    limit_ += rewrites_per_node * 1000 * count_control_nodes();
    // Consumers go first, so that a large pattern is tried before a small one can break it up.
    for (std::size_t place = nodes_.size(); place-- > 0;) {
      const Node node = nodes_[place];
      if (order_[node].rank == 0) continue;
      const std::span<Index> leaves = shortlist(node, 0, every_sweep);
      if (!leaves.empty() && !try_rules(leaves, node, 0, 1) && waiting_.size() > 1)
        wait(leaves, node, 0, 2);
    }
    while (sweep_again()) {
    }
    pattern::Statistics statistics;
    statistics.reserve(rules_.size());
    for (const RuleState& rule : rules_) {
      const Description& pattern = *rule.entry->pattern;
      if (pattern.listed_kind == kind_) {
        statistics.push_back({std::string(pattern.name), rule.matched, rule.applied});
      }
    }
    return statistics;
  }

 private:
  struct RuleState {
    const Entry<G>* entry;
    std::size_t matched = 0;
    std::size_t applied = 0;
    std::size_t last_matched = 0;
    std::size_t last_applied = 0;
  };

  /// A leaf of one of the trees.
  struct Candidate {
    std::uint32_t turn;   ///< Orders by rule, and then by variant.
    std::uint16_t sweep;  ///< From 1 on; 0 if the rule is off.
    std::uint16_t reach;
    const Variant* variant;

    [[nodiscard]] std::uint32_t rule() const { return turn >> 16U; }
  };

  /// What a tree's rules have to do with some kind of root.
  struct Interest {
    std::uint32_t sweeps = 0;  ///< A `bit` for each.
    std::uint32_t reach = 0;

    void add(const Interest& other) {
      *this = {sweeps | other.sweeps, std::max(reach, other.reach)};
    }
  };

  struct Walker {
    const Part<G>* part;
    Answers answers;
    Index first_leaf;
    std::vector<Interest> by_answer;
    std::array<Interest, static_cast<std::size_t>(OpClass::opaque) + 1> by_class{};
  };

  /// A tree that is worth walking at the nodes of some operator.
  struct Lead {
    const Walker* walker;
    Interest interest;
  };

  struct Waiting {
    std::uint32_t rank;
    std::uint32_t distance;
    Node node;
  };

  static constexpr std::uint32_t every_sweep = ~0U;
  static constexpr std::uint32_t bit(std::uint32_t sweep) { return 1U << (sweep % 32); }

  /// From how far after a change the rule may now match anew. A function may look a little
  /// further than the pattern does, and a further root may lie anywhere.
  static std::uint16_t reach_of(const Description& pattern) {
    if (pattern.terms[0].kind == Kind::together || pattern.terms[0].kind == Kind::siblings) {
      return std::max<std::uint16_t>(pattern.program->height, 16);
    }
    const bool looks = pattern.guarded || pattern.by_function || pattern.match->tests != 0;
    return static_cast<std::uint16_t>(pattern.program->height + (looks ? 1 : 0));
  }

  [[nodiscard]] std::size_t count_control_nodes() const {
    const auto controls = [](const OpSchema* schema) {
      return schema != nullptr && schema->op_class == OpClass::control;
    };
    bool any = false;
    for (std::size_t op = 0; op < operators_; ++op) any = any || controls(graph_->operators()[op]);
    return any ? std::count_if(nodes_.begin(), nodes_.end(),
                               [&](Node node) { return controls(schema_at(*graph_, node)); })
               : 0;
  }

  void study_rules() {
    std::vector<Candidate> of_rule;
    int priority = 0;
    rules_.reserve(list_->patterns().size());
    of_rule.reserve(list_->patterns().size());
    for (const pattern::PatternInfo& info : list_->patterns()) {
      Candidate& common = of_rule.emplace_back();
      if (info.enabled && info.kind == kind_) {
        if (waiting_.empty() || info.priority != priority) waiting_.emplace_back();
        priority = info.priority;
        common.sweep = static_cast<std::uint16_t>(waiting_.size());
        common.reach = reach_of(*info.description);
        farthest_ = std::max<std::uint32_t>(farthest_, common.reach);
      }
      rules_.push_back({&ListAccess::entry(*list_, rules_.size())});
    }
    walkers_.reserve(ListAccess::parts(*list_).size());
    for (const Part<G>& part : ListAccess::parts(*list_)) {
      walkers_.push_back({&part, Answers(part.operators), static_cast<Index>(candidates_.size()),
                          std::vector<Interest>(part.operators.size() + 1)});
      for (const Leaf& leaf : part.leaves) {
        if (leaf.variant == nullptr || part.places[leaf.rule] == nothing) {
          candidates_.emplace_back();
          continue;
        }
        const std::uint32_t rule = part.places[leaf.rule];
        candidates_.push_back({(rule << 16U) | static_cast<Index>(candidates_.size()),
                               of_rule[rule].sweep, of_rule[rule].reach, leaf.variant});
        note_interest(walkers_.back(), leaf, candidates_.back());
      }
    }
    if (candidates_.size() > nothing) fail(ErrorKind::unsupported, "there are too many rules");
    shortlist_.resize(candidates_.size());
    learn_operators();
  }

  static void note_interest(Walker& walker, const Leaf& leaf, const Candidate& candidate) {
    if (candidate.sweep == 0) return;
    const Condition& first = leaf.variant->conditions[0];
    (first.check == Check::root_class ? walker.by_class[first.other.operand]
                                      : walker.by_answer[leaf.root])
        .add({bit(candidate.sweep), candidate.reach});
  }

  [[gnu::noinline]] void learn_operators() {
    for (Walker& walker : walkers_) walker.answers.update(*graph_);
    for (; operators_ < graph_->operators().size(); ++operators_) {
      const OpSchema* schema = graph_->operators()[operators_];
      for (const Walker& walker : walkers_) {
        Interest interest = walker.by_answer[0];
        interest.add(walker.by_answer[walker.answers.table()[operators_]]);
        if (schema != nullptr)
          interest.add(walker.by_class[static_cast<std::size_t>(schema->op_class)]);
        if (interest.sweeps != 0) leads_.push_back({&walker, interest});
      }
      first_lead_.push_back(leads_.size());
    }
  }

  /// The candidates that the trees let through, in no order. Trees that have no rule of those
  /// `sweeps` which reaches so far are left out.
  [[gnu::always_inline]] std::span<Index> shortlist(Node node, std::uint32_t distance,
                                                    std::uint32_t sweeps) {
    const auto op = static_cast<std::size_t>(graph_->op_id(node));
    Index* end = shortlist_.data();
    const Lead* last = leads_.data() + first_lead_[op + 1];
    for (const Lead* lead = leads_.data() + first_lead_[op]; lead != last; ++lead) {
      if (lead->interest.reach < distance || (lead->interest.sweeps & sweeps) == 0) continue;
      const Walker& walker = *lead->walker;
      end = walker.part->shortlist(*graph_, walker.answers.table(), node, {walker.first_leaf, end});
    }
    return {shortlist_.data(), end};
  }

  /// Has the node wait for each sweep, from `first` on, that has a candidate.
  void wait(std::span<Index> leaves, Node node, std::uint32_t distance, std::uint32_t first) {
    for (const Index leaf : leaves) {
      const Candidate& candidate = candidates_[leaf];
      if (candidate.sweep < first || candidate.reach < distance) continue;
      std::vector<Waiting>& queue = waiting_[candidate.sweep - 1];
      if (queue.empty() || queue.back().node != node || queue.back().distance > distance) {
        queue.push_back({order_[node].rank, distance, node});
      }
    }
  }

  [[gnu::always_inline]] void enqueue(Node node, std::uint32_t distance) {
    const std::span<Index> leaves = shortlist(node, distance, every_sweep);
    if (!leaves.empty()) wait(leaves, node, distance, 1);
  }

  /// Runs the earliest sweep that any node waits for, if there is one.
  bool sweep_again() {
    revisit_touched();
    std::uint32_t sweep = 1;
    while (sweep <= waiting_.size() && waiting_[sweep - 1].empty()) ++sweep;
    if (sweep > waiting_.size()) return false;
    batch_.clear();
    for (const Waiting& next : waiting_[sweep - 1]) {
      NodeState& state = order_[next.node];
      if (state.rank == 0) continue;
      if (state.queued == 0) batch_.push_back(next);
      if (state.queued == 0 || state.queued > next.distance) state.queued = next.distance + 1;
    }
    waiting_[sweep - 1].clear();
    const auto later = [](const Waiting& a, const Waiting& b) { return a.rank > b.rank; };
    if (!std::is_sorted(batch_.begin(), batch_.end(), later))
      std::sort(batch_.begin(), batch_.end(), later);
    for (const Waiting& next : batch_) {
      const std::uint32_t queued = std::exchange(order_[next.node].queued, 0);
      if (queued == 0) continue;  // It has been erased meanwhile.
      try_rules(shortlist(next.node, queued - 1, bit(sweep)), next.node, queued - 1, sweep);
    }
    return true;
  }

  /// Whether one of the sweep's rules applied.
  bool try_rules(std::span<Index> leaves, Node node, std::uint32_t distance, std::uint32_t sweep) {
    ++visits_;
    for (std::uint32_t floor = 0;;) {
      const Candidate* best = nullptr;
      for (const Index leaf : leaves) {
        const Candidate& other = candidates_[leaf];
        if (other.sweep == sweep && other.turn >= floor && other.reach >= distance &&
            (best == nullptr || other.turn < best->turn)) {
          best = &other;
        }
      }
      if (best == nullptr) return false;
      RuleState& rule = rules_[best->rule()];
      if (attempt(rule, *best->variant, node)) return true;
      // A rule's own matcher has tried all its variants.
      floor = rule.entry->match == nullptr ? best->turn + 1 : (best->rule() + 1) << 16U;
    }
  }

  bool attempt(RuleState& rule, const Variant& variant, Node node) {
    const Entry<G>& entry = *rule.entry;
    if (entry.match != nullptr) {
      return search_.run(entry, entry.match, node, [&] { return apply(rule, search_.bindings()); });
    }
    for (std::uint32_t swaps = 0;;) {
      if (apply(rule, replay_.run(*entry.pattern, variant, node, swaps))) return true;
      if (++swaps == replay_.ways()) return false;
    }
  }

  bool apply(RuleState& rule, const Bindings<G>& match) {
    if (std::exchange(rule.last_matched, visits_) != visits_) ++rule.matched;
    if (*on_applied_) root_label_ = label_of(*graph_, match.root);
    const bool applied = editor_.apply(*rule.entry, match) == Outcome::applied;
    if (operators_ != graph_->operators().size()) learn_operators();
    if (!applied) return false;
    ++rule.applied;
    if (*on_applied_) (*on_applied_)(rule.entry->pattern->name, root_label_);
    rule.last_applied = ++rewrites_;
    if (rewrites_ > limit_) report_loop();
    return true;
  }

  [[noreturn]] void report_loop() const {
    std::string names;
    for (const RuleState& rule : rules_) {
      if (rule.last_applied > limit_ / 2)
        names += join_text(names.empty() ? "" : ", ", rule.entry->pattern->name);
    }
    if (const OpSchema* stuck = editor_.unfolded()) {
      names += join_text("; a new ", stuck->key.name, " of constants stays, as it is not foldable");
    }
    fail(ErrorKind::bad_rule, "rewriting does not settle; these rules keep applying: ", names);
  }

  /// One breadth-first pass for the whole sweep, so that no node is looked at twice.
  void revisit_touched() {
    Stack<Node>& touched = editor_.touched();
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
    if (4 * nearby_.size() > nodes_.size()) {
      // So much has changed that looking at everything is quicker.
      std::erase_if(nodes_, [&](Node node) { return order_[node].rank == 0; });
      for (std::size_t place = nodes_.size(); place-- > 0;) enqueue(nodes_[place], 0);
      return;
    }
    std::size_t from = 0;
    for (std::uint32_t distance = 0; from < nearby_.size(); ++distance) {
      for (const std::size_t end = nearby_.size(); from < end; ++from) {
        enqueue(nearby_[from], distance);
        if (distance < farthest_) for_each_consumer(*graph_, nearby_[from], add);
      }
    }
  }

  G* graph_;
  const pattern::PatternList<G>* list_;
  const Listener* on_applied_;
  pattern::PatternKind kind_;
  std::vector<Node> nodes_;  ///< All of them, and some that have been erased.
  Order<G> order_;
  SearchState<G> search_;
  Replay<G> replay_;
  Editor<G> editor_;
  std::vector<RuleState> rules_;
  std::vector<Candidate> candidates_;
  std::vector<Walker> walkers_;
  std::vector<Lead> leads_;
  std::vector<std::size_t> first_lead_{0};  ///< For each operator, and then the end.
  std::vector<Index> shortlist_;
  std::vector<std::vector<Waiting>> waiting_;
  std::vector<Waiting> batch_;
  std::vector<Node> nearby_;
  std::string root_label_;
  std::size_t operators_ = 0;
  std::uint32_t farthest_ = 0;
  std::size_t visits_ = 0;
  std::size_t rewrites_ = 0;
  std::size_t limit_ = 0;
};

}  // namespace fusile::detail::matching
