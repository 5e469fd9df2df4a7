#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "fusile/pattern/detail/dimensions.hpp"
#include "fusile/pattern/detail/new_operands.hpp"
#include "fusile/pattern/detail/route.hpp"

// A rule's own rewriter, made of its `replace` type.
namespace fusile::detail::matching {

template <class... Children>
auto children_of(const Form<Children...>*) -> std::tuple<Children...>;

/// The type in `P` that `visit_forms` meets as number `Ordinal`.
template <class P, std::size_t Ordinal>
constexpr auto form_at() {
  if constexpr (Ordinal == 0) {
    return std::type_identity<P>();
  } else {
    constexpr auto place = [] {
      std::pair<std::size_t, std::size_t> found{0, Ordinal - 1};
      while (found.second >= P::children[found.first]->size) {
        found.second -= P::children[found.first++]->size;
      }
      return found;
    }();
    using Children = decltype(children_of(static_cast<const P*>(nullptr)));
    return form_at<std::tuple_element_t<place.first, Children>, place.second>();
  }
}

/// Each function returns false if the match cannot supply what the term asks for.
template <class P, EditableGraph G>
class GeneratedRewriter {
  using Node = typename G::Node;
  using Value = typename G::Value;

 public:
  static void run(const Bindings<G>& match, Site<G>& site, Values<G>& results) {
    if (!GeneratedRewriter(match, site).template give_outputs<root>(results)) results.clear();
  }

 private:
  static constexpr const Term* terms = program_of<P>.terms.data();
  static constexpr const Capture* captures = program_of<P>.captures.data();
  static constexpr Index root = program_of<P>.replacement;
  static constexpr Index end = program_of<P>.term_count;
  template <Index T>
  static constexpr Kind kind = terms[T].kind;
  template <Index T>
  using Word = typename decltype(form_at<typename P::replace, terms[T].ordinal>())::type;
  template <Index First, Index End>
  using Between = std::make_index_sequence<count_terms(terms, First, End)>;

  GeneratedRewriter(const Bindings<G>& match, Site<G>& site) : match_(&match), site_(&site) {
    built_.fill(no<Node>());
  }

  // Alternatives.

  static constexpr bool may_lack(Index first, Index last) {
    for (; first < last; ++first) {
      const Index slot = terms[first].slot;
      if (slot != nothing && captures[slot].optional && captures[slot].repetition == nothing)
        return true;
    }
    return false;
  }

  /// Whether all the captures that the term reads are bound, those in `Except` apart.
  template <Index T, Index Except = nothing>
  [[nodiscard]] bool is_available() const {
    if constexpr (T == Except || !may_lack(T, terms[T].end) || kind<T> == Kind::maybe) {
      return true;
    } else {
      if constexpr (may_lack(T, T + 1)) {
        if (match_->find(terms[T].slot) == nullptr) return false;
      }
      return [&]<std::size_t... Child>(std::index_sequence<Child...>) {
        if constexpr (kind<T> == Kind::one_of) {
          return (is_available<sibling_after(terms, T + 1, Child)>() || ...);
        } else {
          return (is_available<sibling_after(terms, T + 1, Child), Except>() && ...);
        }
      }(Between<T + 1, terms[T].end>{});
    }
  }

  template <Index T>
  using At = std::integral_constant<Index, T>;

  /// Calls `use(At<U>())` for the term `U` that is to be built, once alternatives are decided.
  template <Index T, Index Way = T + 1>
  bool choose(const auto& use) {
    if constexpr (kind<T> == Kind::maybe) {
      return is_available<T + 1, terms[T].target>() ? choose<T + 1>(use)
                                                    : choose<terms[T].target>(use);
    } else if constexpr (kind<T> != Kind::one_of) {
      return use(At<T>());
    } else if constexpr (Way == terms[T].end) {
      return false;
    } else {
      return is_available<Way>() ? choose<Way>(use) : choose<T, terms[Way].end>(use);
    }
  }

  // What a term stands for.

  /// Calls `use` with that.
  template <Index T>
  bool evaluate(const auto& use) {
    constexpr Kind word = kind<T>;
    constexpr Index slot = terms[T].slot;
    if constexpr (word == Kind::one_of || word == Kind::maybe) {
      return choose<T>([&](auto chosen) { return evaluate<decltype(chosen)::value>(use); });
    } else if constexpr (is_node(word) || word == Kind::result) {
      const Node node = node_for < word == Kind::result ? T + 1 : T > (1);
      return node != no<Node>() &&
             use(captured(site_->graph().result(node, word == Kind::result ? terms[T].low : 0)));
    } else if constexpr (word == Kind::computed) {
      return apply<T, T + 1>(use);
    } else if constexpr (word == Kind::finding) {
      return hand_on(Word<T>::part_of(pattern::Match<P, G>(*match_).finding()), use);
    } else if constexpr (word == Kind::absent) {
      return use(captured(no<Value>()));
    } else if constexpr (word == Kind::near || word == Kind::scalar) {
      return use(Word<T>::value);
    } else if constexpr (word == Kind::text) {
      return use(terms[T].head->text);
    } else if constexpr (word == Kind::axis) {
      return use(Extents{terms[T].low});
    } else if constexpr (word == Kind::ints) {
      return use(Extents(Word<T>::values.begin(), Word<T>::values.end()));
    } else if constexpr (word == Kind::ints_of) {
      const std::optional<Shape> integers = integers_of(*match_, T);
      return integers && use(*integers);
    } else if constexpr (captures[slot].repetition != nothing) {
      static_assert(captures[slot].kind == CaptureKind::value,
                    "fusile: `replace` holds a word that can be matched but not built");
      return use(values_of(*match_, slot));
    } else {
      const Binding<G>& bound = match_->slots[slot];
      const bool present = !captures[slot].optional || bound.slot != nothing;
      if constexpr (captures[slot].kind == CaptureKind::value) {
        return use(captured(present ? bound.value : no<Value>()));
      } else if constexpr (captures[slot].kind == CaptureKind::attribute) {
        return use(present ? bound.attribute : nullptr);
      } else {
        return present && use(match_->dims[bound.index]);
      }
    }
  }

  [[nodiscard]] pattern::Captured<G> captured(Value value) const { return {site_->graph(), value}; }

  /// An empty `std::optional` declines.
  static bool hand_on(const auto& value, const auto& use) {
    if constexpr (requires { value.has_value(); }) {
      return value.has_value() && use(*value);
    } else {
      return use(value);
    }
  }

  /// Works out the arguments of a `Computed` from `Next` on, and calls its function.
  template <Index T, Index Next, class... Arguments>
  bool apply(const auto& use, const Arguments&... arguments) {
    constexpr auto function = Word<T>::function;
    using Function = decltype(function);
    if constexpr (Next != terms[T].end) {
      return evaluate<Next>(
          [&](const auto& next) { return apply<T, terms[Next].end>(use, arguments..., next); });
    } else if constexpr (std::invocable<Function, const Arguments&...>) {
      return hand_on(std::invoke(function, arguments...), use);
    } else if constexpr (std::invocable<Function, BuilderFor<G>&, const Arguments&...>) {
      return hand_on(function(site_->builder(), arguments...), use);
    } else if constexpr (std::invocable<Function, const G&, const Arguments&...>) {
      return hand_on(function(site_->graph(), arguments...), use);
    } else {
      static_assert(sizeof(P) == 0,
                    "fusile: the function of a Computed must take its arguments, alone or after "
                    "the builder or the graph");
      return false;
    }
  }

  // Nodes.

  template <Index First, std::size_t... Steps>
  bool give([[maybe_unused]] NewOperands<G>& operands, std::index_sequence<Steps...> /*terms*/) {
    return (evaluate<sibling_after(terms, First, Steps)>(operands.taker()) && ...) &&
           operands.finish(match_->outputs[0]);
  }

  template <Index T>
  bool give_outputs(Values<G>& results) {
    if constexpr (kind<T> == Kind::one_of || kind<T> == Kind::maybe) {
      return choose<T>([&](auto chosen) { return give_outputs<decltype(chosen)::value>(results); });
    } else if constexpr (is_node(kind<T>)) {
      return site_->take_results(node_for<T>(match_->outputs.size()), match_->outputs.size(),
                                 results);
    } else {
      constexpr Index first = kind<T> == Kind::together ? T + 1 : T;
      NewOperands<G> operands(*site_, results);
      return give<first>(operands, Between<first, terms[T].end>{});
    }
  }

  static constexpr std::size_t results_read(Index twin) {
    std::size_t count = 1;
    for (Index other = root; other < end; ++other) {
      if (terms[other].kind == Kind::result && terms[other + 1].target == twin) {
        count = std::max(count, static_cast<std::size_t>(terms[other].low) + 1);
      }
    }
    return count;
  }

  /// Terms that are spelt alike share one node, with as many results as any of them needs.
  template <Index T>
  Node node_for(std::size_t results) {
    if constexpr (terms[T].target != T) {
      return node_for<terms[T].target>(results);
    } else {
      Node& node = built_[T - root];
      if (node == no<Node>()) node = build<T>(std::max(results, results_read(T)));
      return node;
    }
  }

  template <Index T>
  Node build(std::size_t results) {
    constexpr Term term = terms[T];
    Values<G> values;
    NewOperands<G> operands(*site_, values);
    if (!give<T + 1>(operands, Between<T + 1, term.attributes>{})) return no<Node>();
    const auto set_all = [&]<std::size_t... Steps>([[maybe_unused]] const OpSchema& schema,
                                                   [[maybe_unused]] Attributes& attributes,
                                                   std::index_sequence<Steps...>) {
      return (set<sibling_after(terms, terms[T].attributes, Steps)>(schema, attributes) && ...);
    };
    if constexpr (term.kind == Kind::like) {
      static_assert(std::is_same_v<G, Graph> || sizeof(P) == 0,
                    "fusile: Like needs the built-in Graph");
      const Binding<G>* bound = match_->find(term.slot);
      const Node model = bound == nullptr ? no<Node>() : site_->graph().producer(bound->value);
      if (model == no<Node>()) return model;
      Attributes attributes = site_->graph().attributes(model);
      const OpInfo& op = site_->graph().op(model);
      if (!set_all(op, attributes, Between<term.attributes, term.end>{})) return no<Node>();
      return site_->insert(op, values, std::move(attributes), results);
    } else {
      Attributes attributes;
      if (!set_all(*term.head->schema, attributes, Between<term.attributes, term.end>{})) {
        return no<Node>();
      }
      return site_->template insert<typename Word<T>::OperatorType>(values, std::move(attributes),
                                                                    results);
    }
  }

  template <Index T>
  bool set(const OpSchema& schema, Attributes& attributes) {
    if constexpr (kind<T> == Kind::attributes_of) {
      copy_attributes(site_->graph(), match_->find(terms[T].slot), schema, attributes);
      return true;
    } else {
      const AttributeSpec* spec = schema.find_attribute(terms[T].head->text);
      if (spec == nullptr) return false;
      if (!attributes.empty()) attributes.erase(spec->name);
      // A function is called even if a capture that it takes is unbound.
      if (kind<T + 1> != Kind::computed && !is_available<T + 1>()) return true;
      return evaluate<T + 1>(AttributeSetter{spec, &attributes});
    }
  }

  const Bindings<G>* match_;
  Site<G>* site_;
  std::array<Node, end - root> built_;
};

/// Whether `replace` is one node that only reads captures, which are no ranges.
constexpr bool only_rewires(const Program& program, const Term* terms, const Capture* captures) {
  const Term& node = terms[program.replacement];
  bool plain = node.kind == Kind::op && node.ordinal == 0;
  for (Index index = first_child(program.replacement); plain && index < node.end; ++index) {
    plain = terms[index].kind == Kind::capture && captures[terms[index].slot].repetition == nothing;
  }
  return plain;
}

/// The rewriter of all such rules that make an `Op`. Sharing it keeps large sets quick to compile.
template <class Op, EditableGraph G>
void rewire(const Bindings<G>& match, Site<G>& site, Values<G>& results) {
  using Value = typename G::Value;
  const Term* node = match.terms + match.terms[0].end;
  Values<G> operands;
  for (const Term* term = node + 1; term != match.terms + node->end; ++term) {
    const Binding<G>& bound = match.slots[term->slot];
    operands.push_back(bound.slot == nothing ? no<Value>() : bound.value);
  }
  const std::size_t count = match.outputs.size();
  site.take_results(site.template insert<Op>(operands, {}, count), count, results);
}

}  // namespace fusile::detail::matching
