#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "fusile/pattern/detail/defaults.hpp"
#include "fusile/pattern/detail/dimensions.hpp"
#include "fusile/pattern/detail/entry.hpp"
#include "fusile/pattern/detail/order.hpp"

namespace fusile::detail::matching {

/// The rest of the match. Handing it to each term lets a late failure reopen an early choice.
class Next {
 public:
  template <class Function>
    requires(!std::is_same_v<Function, Next>)
  Next(const Function& function)
      : function_(&function),
        call_([](const void* erased) { return (*static_cast<const Function*>(erased))(); }) {}

  bool operator()() const { return call_(function_); }

 private:
  const void* function_;
  bool (*call_)(const void*);
};

/// What a term is matched against: a value or an attribute, or neither if that is absent.
template <MatchableGraph G>
struct Subject {
  typename G::Value value = no<typename G::Value>();
  typename G::Node reader = no<typename G::Node>();
  const Attribute* attribute = nullptr;
  std::int32_t result = 0;  ///< Which result a node term wants it to be; -1 for any.

  [[nodiscard]] bool is_value() const { return value != no<typename G::Value>(); }
  [[nodiscard]] bool is_absent() const { return !is_value() && attribute == nullptr; }
};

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

/// Stands in for an observer, which is told of each miss and how deep the search then was.
struct Unobserved {};

/// The stacks of a search, and all that it decides without backtracking.
template <MatchableGraph G, class Observer>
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

 protected:
  static constexpr bool observed = !std::is_same_v<Observer, Unobserved>;

  /// A comparison that waits for names which later terms bind.
  struct Deferred {
    Index term;
    Value from;
    Value to;
    std::size_t dim;
  };

  struct Mark {
    std::size_t log;
    std::size_t dims;
    std::size_t deferred;
  };

  struct KnownOperator {
    std::uint64_t fingerprint;
    const OpSchema* schema;
  };

  void begin(const Entry<G>& entry, Node root) {
    if (operators_.size() != graph_->operators().size()) [[unlikely]]
      learn_operators();
    entry_ = &entry;
    terms_ = state_.terms = entry.pattern->terms;
    state_.captures = entry.pattern->captures;
    state_.root = root;
    state_.members.clear();
    state_.found_outputs.clear();
    inputs_.clear();
    undo({});
  }

  [[nodiscard]] const KnownOperator& operator_at(Node node) const {
    return operators_[static_cast<std::size_t>(graph_->op_id(node))];
  }

  [[nodiscard]] Mark mark() const {
    return {state_.log.size(), state_.dims.size(), deferred_.size()};
  }

  /// Returns false, which is what a caller that backtracks wants to say.
  bool undo(const Mark& mark) {
    state_.log.truncate(mark.log);
    state_.dims.truncate(mark.dims);
    deferred_.truncate(mark.deferred);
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

  /// For a constraint, which may bind dimensions.
  [[gnu::noinline]] bool satisfies(Index index, const Subject<G>& subject) {
    const Term& term = terms_[index];
    if (term.kind >= Kind::near) return has_contents(index, subject);
    if (!subject.is_value()) return false;
    if (term.kind == Kind::value_test) {
      return entry_->tests[term.ordinal](*graph_, no<Node>(), subject.value);
    }
    if constexpr (TypedGraph<G>) {
      const TensorType& type = graph_->type(subject.value);
      const auto rank = static_cast<std::int64_t>(type.rank());
      if (term.kind == Kind::rank) return rank >= term.low && rank <= term.high;
      if (term.kind == Kind::dtype) return ((term.low >> static_cast<int>(type.dtype)) & 1) != 0;
      return has_dimensions(index, Numbers(std::span(type.shape.data(), type.shape.size())));
    }
    return false;
  }

  [[nodiscard]] bool is_constant([[maybe_unused]] const Subject<G>& subject) const {
    if constexpr (GraphWithConstants<G>) {
      return subject.is_value() && detail::is_constant(*graph_, subject.value);
    }
    return false;
  }

  /// Whether the term mentions each attribute that is not at its default.
  bool accounts_for([[maybe_unused]] Index index, [[maybe_unused]] Node node) {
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

  const G* graph_;
  Order<G>* order_;
  const Entry<G>* entry_ = nullptr;
  const Term* terms_ = nullptr;
  Bindings<G> state_;
  Stack<Value> inputs_;
  Stack<Deferred> deferred_{64};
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

  bool has_contents(Index index, const Subject<G>& subject) {
    const Head& head = *terms_[index].head;
    if (subject.is_absent()) return false;
    if (head.kind == Kind::text) {
      const auto* text =
          subject.is_value() ? nullptr : std::get_if<std::string>(&subject.attribute->value());
      return text != nullptr && *text == head.text;
    }
    const Numbers numbers =
        subject.is_value() ? numbers_of(*graph_, subject.value) : Numbers(*subject.attribute);
    if (head.kind == Kind::near || head.kind == Kind::scalar) {
      return (head.kind == Kind::near || numbers.size() == 1) &&
             numbers.all_near(head.number, head.tolerance);
    }
    if (!numbers.integral()) return false;
    if (head.kind == Kind::ints_of) return has_dimensions(index, numbers);
    if (head.kind == Kind::axis) {
      return numbers.size() == 1 && is_axis(numbers.dim(0), head.low, subject.reader);
    }
    if (numbers.size() != head.integers.size()) return false;
    for (std::size_t at = 0; at < numbers.size(); ++at) {
      if (numbers.dim(at) != head.integers[at]) return false;
    }
    return true;
  }

  [[nodiscard]] bool is_axis([[maybe_unused]] const Dim& given, [[maybe_unused]] std::int64_t axis,
                             [[maybe_unused]] Node node) const {
    if constexpr (TypedGraph<G>) {
      const Value first = node == no<Node>() ? no<Value>() : operand_at(*graph_, node, 0);
      if (first == no<Value>()) return false;
      const auto rank = static_cast<std::int64_t>(graph_->type(first).rank());
      return axis >= -rank && axis < rank &&
             (given == axis || given == (axis < 0 ? axis + rank : axis - rank));
    }
    return false;
  }

  bool has_dimensions(Index list, const Numbers& dims) {
    const std::size_t listed = count_terms(terms_, first_child(list), terms_[list].end);
    std::size_t at = 0;
    for (Index item = first_child(list); item < terms_[list].end; item = terms_[item].end) {
      const Term& term = terms_[item];
      if (term.kind == Kind::dim_ellipsis) {
        if (dims.size() + 1 < listed) return false;
        at += dims.size() + 1 - listed;
        continue;
      }
      if (at == dims.size()) return false;
      const Dim dim = dims.dim(at++);
      if (term.kind == Kind::dim_any) continue;
      if (const auto wanted = evaluate_dim(state_, item)) {
        if (*wanted != dim) return false;
      } else if (term.kind == Kind::dim_name) {
        bind_dim(state_, term.slot, dim);
      } else {
        deferred_.push({.term = item, .dim = state_.dims.size()});
        state_.dims.push(dim);
      }
    }
    return at == dims.size();
  }

  std::vector<KnownOperator> operators_;
  [[no_unique_address]] Observer observer_;
};

}  // namespace fusile::detail::matching
