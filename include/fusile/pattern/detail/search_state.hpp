#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fusile/pattern/detail/constraints.hpp"
#include "fusile/pattern/detail/defaults.hpp"
#include "fusile/pattern/detail/dimensions.hpp"
#include "fusile/pattern/detail/entry.hpp"
#include "fusile/pattern/detail/order.hpp"

namespace fusile::detail::matching {

enum class Reason : std::uint8_t {
  mismatch,
  other_result,
  extra_operand,
  other_binding,
  not_linked,
  unmentioned_attribute,
  too_few,
  other_effect,
  other_dimension,
  taken,
  second_reader,
  reads_itself,
  cycle,
  guard,
};

/// Why one attempt failed. Only explanations ever make one.
template <MatchableGraph G>
struct Miss {
  Reason reason;
  Index term;
  Subject<G> subject;
  std::string_view attribute;
};

template <class P, MatchableGraph G>
class GeneratedMatcher;

/// The stacks of a match in the making, and all that is decided without backtracking. Generated
/// matchers and the search both work on it.
template <MatchableGraph G, class Observer = Unobserved>
class SearchState {
 public:
  using Node = typename G::Node;
  using Value = typename G::Value;

  /// `order` is read only for scopes, and for rules with several outputs.
  SearchState(const G& graph, Order<G>& order, Observer observer = {})
      : graph_(&graph), order_(&order), observer_(observer) {
    state_.graph = &graph;
    learn_operators();
  }

  [[nodiscard]] const Bindings<G>& bindings() const { return state_; }

  /// Calls `accept` for each legal match at `root` that the generated `matcher` finds, until it
  /// returns true. That may edit the graph, if it then either returns true or takes its edits back.
  [[gnu::always_inline]] bool run(const Entry<G>& entry, decltype(entry.match) matcher, Node root,
                                  Next accept) {
    return matcher(*this, entry, root, accept);
  }

 protected:
  template <class P, MatchableGraph>
  friend class GeneratedMatcher;

  static constexpr bool observed = !std::is_same_v<Observer, Unobserved>;
  /// Beyond this many dead ends, subsets of siblings and paths of a chain are no longer tried.
  static constexpr int patience = 4096;
  /// Siblings and a scope's next step are sought among so many readers, lest time grow with the
  /// square of their number.
  static constexpr std::size_t most_readers = 256;

  /// A comparison that waits for names which later terms bind.
  struct Deferred {
    Index term;
    Value from;
    Value to;
    std::size_t dim;
  };

  struct Mark {
    std::size_t log;
    std::size_t members;
    std::size_t inputs;
    std::size_t dims;
    std::size_t deferred;
    std::size_t outputs;
    std::size_t candidates;
  };

  struct KnownOperator {
    std::uint64_t fingerprint;
    const OpSchema* schema;
  };

  [[gnu::always_inline]] void update_operators() {
    if (operators_.size() != graph_->operators().size()) [[unlikely]]
      learn_operators();
  }

  void begin(const Entry<G>& entry, Node root) {
    update_operators();
    begin(entry, *entry.pattern, root);
  }

  /// Generated code passes its `pattern` as a constant.
  [[gnu::always_inline]] void begin(const Entry<G>& entry, const Description& pattern, Node root) {
    entry_ = &entry;
    terms_ = pattern.terms;
    state_.begin(pattern, root);
    inputs_.clear();
    deferred_.clear();
    candidates_.clear();
  }

  [[nodiscard, gnu::always_inline]] const KnownOperator& operator_at(Node node) const {
    return operators_[static_cast<std::size_t>(graph_->op_id(node))];
  }

  /// Unless it is `Rich`, a mark covers only what rules without dimensions or several outputs use.
  template <bool Rich = true>
  [[nodiscard, gnu::always_inline]] Mark mark() const {
    if constexpr (!Rich) return {state_.log.size(), state_.members.size(), inputs_.size()};
    return {state_.log.size(), state_.members.size(),       inputs_.size(),    state_.dims.size(),
            deferred_.size(),  state_.found_outputs.size(), candidates_.size()};
  }

  /// Returns false, which is what a caller that backtracks wants to say.
  template <bool Rich = true>
  bool undo(const Mark& mark) {
    if (state_.log.size() != mark.log) state_.unbind(mark.log);
    state_.members.truncate(mark.members);
    inputs_.truncate(mark.inputs);
    if constexpr (Rich) {
      state_.dims.truncate(mark.dims);
      deferred_.truncate(mark.deferred);
      state_.found_outputs.truncate(mark.outputs);
      candidates_.truncate(mark.candidates);
    }
    return false;
  }

  bool miss([[maybe_unused]] Reason reason, [[maybe_unused]] Index term,
            [[maybe_unused]] const Subject<G>& subject,
            [[maybe_unused]] std::string_view attribute = {}) {
    if constexpr (observed) {
      if (muted_ == 0) observer_(state_, depth_, Miss<G>{reason, term, subject, attribute});
    }
    return false;
  }

  // Captures and constraints.

  /// Binds the capture, or else compares it.
  [[gnu::noinline]] bool unify(Index slot, Subject<G> subject) {
    if (subject.is_absent()) return false;
    if (const Binding<G>* bound = state_.find(slot)) return subject.is(*bound);
    state_.bind({.slot = slot, .value = subject.value, .attribute = subject.attribute});
    return true;
  }

  void take_rest(const Term& term, Node node, std::uint32_t first) {
    for (std::size_t at = first; term.input && at < graph_->operand_count(node); ++at) {
      inputs_.push(graph_->operand(node, at));
    }
    if (term.slot != nothing) state_.bind({.slot = term.slot, .index = first, .node = node});
  }

  /// For a constraint, which may bind dimensions.
  [[gnu::noinline]] bool satisfies(Index index, const Subject<G>& subject) {
    const Term& term = terms_[index];
    switch (term.kind) {
      case Kind::constant: return holds<Kind::constant>(*graph_, term, subject);
      case Kind::rank: return holds<Kind::rank>(*graph_, term, subject);
      case Kind::dtype: return holds<Kind::dtype>(*graph_, term, subject);
      case Kind::value_test:
        return subject.is_value() &&
               entry_->tests[term.ordinal](*graph_, no<Node>(), subject.value);
      case Kind::shaped:
        if constexpr (TypedGraph<G>) {
          if (!subject.is_value()) return false;
          const Shape& shape = graph_->type(subject.value).shape;
          return has_dimensions(index, Numbers(std::span(shape.data(), shape.size())));
        }
        return false;
      case Kind::ints_of: return has_dimensions(index, numbers_in(*graph_, subject));
      default: return has_contents(*graph_, *term.head, subject);
    }
  }

  /// For one item of a list of dimensions.
  [[gnu::noinline]] bool has_dimension(Index item, const Dim& dim) {
    if (terms_[item].kind == Kind::dim_name) {
      if (const Binding<G>* bound = state_.find(terms_[item].slot)) {
        return state_.dims[bound->index] == dim;
      }
      bind_dim(state_, terms_[item].slot, dim);
      return true;
    }
    if (const auto wanted = evaluate_dim(state_, item)) return *wanted == dim;
    deferred_.push({.term = item, .dim = state_.dims.size()});
    state_.dims.push(dim);
    return true;
  }

  /// Whether the steps from `from` to `to` do, or may yet prove to do, what `Rearranged` says.
  [[gnu::noinline]] bool takes_effect(Index index, Value from, Value to) {
    const Verdict verdict = has_effect(state_, index, from, to);
    if (verdict == Verdict::not_yet) deferred_.push({index, from, to, 0});
    return verdict != Verdict::no || miss(Reason::other_effect, index, {to});
  }

  /// Makes the comparisons that were put off since `from`.
  [[gnu::noinline]] bool settle(std::size_t from) {
    // Effects go first and in rounds, since each may bind what another waits for.
    for (bool waiting = true; waiting;) {
      waiting = false;
      const std::size_t known = state_.dims.size();
      Index stuck = 0;
      for (std::size_t at = from; at < deferred_.size(); ++at) {
        const Deferred& check = deferred_[at];
        if (terms_[check.term].kind != Kind::rearranged) continue;
        const Verdict verdict = has_effect(state_, check.term, check.from, check.to);
        if (verdict == Verdict::no) return miss(Reason::other_effect, check.term, {check.to});
        if (verdict == Verdict::not_yet) stuck = static_cast<Index>(at);
        waiting = waiting || verdict == Verdict::not_yet;
      }
      if (waiting && state_.dims.size() == known) {
        return miss(Reason::other_effect, deferred_[stuck].term, {deferred_[stuck].to});
      }
    }
    for (; from < deferred_.size(); ++from) {
      const Deferred& check = deferred_[from];
      if (terms_[check.term].kind != Kind::rearranged &&
          evaluate_dim(state_, check.term) != state_.dims[check.dim]) {
        return miss(Reason::other_dimension, check.term, {});
      }
    }
    return true;
  }

  // Nodes.

  [[nodiscard]] bool is_wanted(const Term& term, Node node) const {
    const auto& known = operator_at(node);
    if (term.kind == Kind::op) return known.fingerprint == term.fingerprint;
    if (known.schema == nullptr) return false;
    if (term.kind == Kind::node_test)
      return entry_->tests[term.ordinal](*graph_, node, no<Value>());
    return term.kind == Kind::any_op || known.schema->op_class == static_cast<OpClass>(term.low);
  }

  /// The node that makes `value`, if it suits the term and has at `most` so many operands.
  template <bool OfOperator, bool Shared>
  Node take_node(const Term& term, Value value, std::int32_t result, std::size_t most) {
    const Node node = value == no<Value>() ? no<Node>() : graph_->producer(value);
    if (node == no<Node>() ||
        !(OfOperator ? operator_at(node).fingerprint == term.fingerprint : is_wanted(term, node)) ||
        !is_result(*graph_, node, {.value = value, .result = result}) ||
        graph_->operand_count(node) > most) {
      return no<Node>();
    }
    if constexpr (!Shared) add_member(node);
    return node;
  }

  void take_input(Value value) { inputs_.push(value); }

  [[nodiscard]] bool is_free(Node node) const {
    return is_free_ == nullptr || call_is_free_(is_free_, node);
  }

  [[nodiscard]] bool reads(Node node, Value value) const {
    for (std::size_t at = 0; at < graph_->operand_count(node); ++at) {
      if (graph_->operand(node, at) == value) return true;
    }
    return false;
  }

  void add_member(Node node) {
    if (!state_.members.contains(node)) state_.members.push(node);
  }

  [[nodiscard, gnu::noinline]] bool can_swap(Node node) const {
    return operator_at(node).schema->commutative &&
           operand_at(*graph_, node, 0) != operand_at(*graph_, node, 1);
  }

  /// Whether the operand is present, and not the one before it again.
  [[nodiscard]] bool is_fresh_operand(Node node, std::size_t at) const {
    const Value operand = graph_->operand(node, at);
    return operand != no<Value>() && (at == 0 || operand != graph_->operand(node, at - 1));
  }

  /// Whether the term mentions each attribute that is not at its default.
  [[gnu::noinline]] bool accounts_for([[maybe_unused]] Index index, [[maybe_unused]] Node node) {
    if constexpr (GraphWithAttributes<G>) {
      for (const auto& [name, attribute] : graph_->attributes(node)) {
        Index child = terms_[index].attributes;
        while (child < terms_[index].end && terms_[child].head->text != name) {
          child = terms_[child].end;
        }
        if (child == terms_[index].end && !is_default(*graph_, node, name, attribute)) {
          return miss(Reason::unmentioned_attribute, index,
                      {.reader = node, .attribute = &attribute}, name);
        }
      }
    }
    return true;
  }

  /// What a chain's step takes, now that it has matched `made`.
  [[nodiscard]] Subject<G> earlier(Index chain, const Subject<G>& made) const {
    const Binding<G>* prev = state_.find(terms_[chain].slot);
    return {prev == nullptr ? no<Value>() : prev->value, graph_->producer(made.value)};
  }

  /// The view, transpose or broadcast that makes `value`, or no node.
  [[nodiscard]] Node rearranger(Value value) const {
    const Node node = graph_->producer(value);
    return node != no<Node>() && graph_->result(node, 0) == value &&
                   rearrangement_of(operator_at(node).schema) != Rearrangement::none
               ? node
               : no<Node>();
  }

  // Roots and outputs.

  [[nodiscard]] bool is_fresh_root(Value value) const {
    for (const auto& output : state_.found_outputs) {
      if (output.term == 0 && output.value == value) return false;
    }
    return true;
  }

  void keep_results(Index index, Value value) {
    const Node node = graph_->producer(value);
    for (std::size_t at = 0; node != no<Node>() && at < graph_->result_count(node); ++at) {
      state_.found_outputs.push({graph_->result(node, at), index});
    }
  }

  /// Puts on `candidates_` the nodes that lie at most `reach` steps after `value`, by way of `most`
  /// readers of each value. They are copied because `accept` may move the graph's own lists.
  void gather_readers(Value value, std::size_t reach, std::size_t most) {
    const std::size_t first = candidates_.size();
    const auto add = [&](Node node) {
      // Repeats in a long list cost less than looking for them would.
      const std::size_t recent = candidates_.size() - std::min<std::size_t>(candidates_.size(), 64);
      if (node != no<Node>() && !candidates_.contains(node, std::max(first, recent))) {
        candidates_.push(node);
      }
    };
    if (reach > 0) for_some_readers(*graph_, value, most, add);
    for (std::size_t level = 1, from = first; level < reach && from < candidates_.size(); ++level) {
      for (const std::size_t end = candidates_.size(); from < end; ++from) {
        for_some_consumers(*graph_, candidates_[from], most, add);
      }
    }
    // Use lists tend to run from the latest reader to the earliest.
    for (std::size_t low = first, high = candidates_.size(); low + 1 < high; ++low, --high) {
      std::swap(candidates_[low], candidates_[high - 1]);
    }
    add(graph_->producer(value));
  }

  // Once all terms have matched.

  bool once_settled(const auto& next) {
    if (deferred_.empty()) return next();
    const Mark before = mark();
    return (settle(0) && next()) || undo(before);
  }

  bool is_acyclic() {
    const Node detour = order_->detour(state_.members);
    return detour == no<Node>() || miss(Reason::cycle, 0, {.reader = detour});
  }

  /// Calls `next` if the guard holds, while what that has found still lasts.
  bool guarded(Next next) {
    if (entry_->when == nullptr) return next();
    if constexpr (observed) {
      bool passed = false;
      const bool accepted = entry_->when(state_, [&] {
        passed = true;
        return next();
      });
      return passed ? accepted : miss(Reason::guard, 0, {});
    } else {
      return entry_->when(state_, next);
    }
  }

  /// Offers a rule's match if it is legal. `output` is its only one, unless it has several.
  [[gnu::noinline]] bool conclude(Value output) {
    return once_settled([&] {
      state_.outputs.clear();
      if (state_.found_outputs.empty()) {
        state_.outputs.push(output);
      } else {
        list_outputs();
      }
      return is_legal() && guarded(*accept_);
    });
  }

  const G* graph_;
  Order<G>* order_;
  const Entry<G>* entry_ = nullptr;
  const Term* terms_ = nullptr;
  const Next* accept_ = nullptr;
  Bindings<G> state_;
  Stack<Value> inputs_;
  Stack<Deferred> deferred_{16};
  Stack<Node> candidates_{1024};
  int dead_ends_ = 0;
  // These two are set while scopes are sought.
  const void* is_free_ = nullptr;
  bool (*call_is_free_)(const void*, Node) = nullptr;
  // These two are kept up only for an observer.
  int depth_ = 0;
  int muted_ = 0;

 private:
  [[gnu::noinline]] void learn_operators() {
    const auto& schemas = graph_->operators();
    for (std::size_t id = operators_.size(); id < schemas.size(); ++id) {
      const OpSchema* schema = schemas[id];
      operators_.push_back({schema == nullptr ? 0 : fingerprint(schema->key), schema});
    }
  }

  bool has_dimensions(Index list, const Numbers& dims) {
    if (!dims.integral()) return false;
    const std::size_t listed = count_terms(terms_, first_child(list), terms_[list].end);
    std::size_t at = 0;
    for (Index item = first_child(list); item < terms_[list].end; item = terms_[item].end) {
      if (terms_[item].kind == Kind::dim_ellipsis) {
        if (dims.size() + 1 < listed) return false;
        at += dims.size() + 1 - listed;
        continue;
      }
      if (at == dims.size()) return false;
      const Dim dim = dims.dim(at++);
      if (terms_[item].kind != Kind::dim_any && !has_dimension(item, dim)) return false;
    }
    return at == dims.size();
  }

  [[gnu::noinline]] void list_outputs() {
    for (Index term = 0, following = 0; term != nothing; term = following) {
      following = nothing;
      for (const auto& output : state_.found_outputs) {
        if (output.term > term) following = std::min(following, output.term);
        if (output.term == term && !state_.outputs.contains(output.value)) {
          state_.outputs.push(output.value);
        }
      }
    }
  }

  bool is_legal() {
    const Stack<Node>& members = state_.members;
    for (const Value output : state_.outputs) {
      // Optional steps may all have been skipped.
      if (!members.contains(graph_->producer(output))) return miss(Reason::too_few, 0, {output});
    }
    for (const Node member : members) {
      for (std::size_t at = 0, count = graph_->result_count(member); at < count; ++at) {
        const Value value = graph_->result(member, at);
        if (!state_.outputs.contains(value) && !is_read_only_inside(value)) return false;
      }
    }
    for (const Value input : inputs_) {
      const Node maker = input == no<Value>() ? no<Node>() : graph_->producer(input);
      if (maker != no<Node>() && members.contains(maker))
        return miss(Reason::reads_itself, 0, {input});
    }
    return state_.outputs.size() == 1 || is_acyclic();
  }

  bool is_read_only_inside(Value value) {
    bool inside = true;
    graph_->for_each_reader(value, [&](Node reader) {
      inside = inside &&
               (state_.members.contains(reader) || miss(Reason::second_reader, 0, {value, reader}));
    });
    return inside;
  }

  std::vector<KnownOperator> operators_;
  [[no_unique_address]] Observer observer_;
};

#ifdef FUSILE_PRECOMPILED_ENGINE
extern template class SearchState<Graph>;
#endif

}  // namespace fusile::detail::matching
