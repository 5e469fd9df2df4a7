#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusile/pattern/detail/dimensions.hpp"
#include "fusile/pattern/detail/entry.hpp"

namespace fusile::detail::matching {

/// Builds what a `replace` type describes. Each step returns false if the match cannot supply it.
template <EditableGraph G>
class Replacement {
 public:
  using Node = typename G::Node;
  using Value = typename G::Value;

  /// Each new node is appended to `made`.
  Replacement(G& graph, const Entry<G>& entry, const Bindings<G>& bindings, std::vector<Node>& made)
      : graph_(&graph),
        entry_(&entry),
        bindings_(&bindings),
        terms_(bindings.terms),
        made_(&made) {}

  bool build(Values<G>& results) {
    const Index root = chosen(entry_->pattern->program->replacement);
    if (root == nothing) return false;
    if (terms_[root].kind == Kind::together) {
      return add_operands(first_child(root), terms_[root].end, results);
    }
    if (terms_[root].kind != Kind::op) return add_value(root, bindings_->outputs[0], results);
    const Node node = node_for(root, bindings_->outputs.size());
    for (std::size_t at = 0; node != no<Node>() && at < bindings_->outputs.size(); ++at) {
      results.push_back(graph_->result(node, at));
    }
    return node != no<Node>();
  }

 private:
  /// Whether all the captures that the term reads are bound, those in `except` apart.
  [[nodiscard]] bool is_available(Index index, Index except = nothing) const {
    const Term& term = terms_[index];
    if (index == except) return true;
    if (term.kind == Kind::one_of || term.kind == Kind::maybe) return chosen(index) != nothing;
    if (term.slot != nothing && bindings_->captures[term.slot].repetition == nothing) {
      return bindings_->find(term.slot) != nullptr;
    }
    for (Index child = first_child(index); child < term.end; child = terms_[child].end) {
      if (!is_available(child, except)) return false;
    }
    return true;
  }

  /// The term to build for this one, once its alternatives are decided.
  [[nodiscard]] Index chosen(Index index) const {
    const Term& term = terms_[index];
    if (term.kind == Kind::maybe) {
      return chosen(is_available(first_child(index), term.target) ? first_child(index)
                                                                  : term.target);
    }
    if (term.kind != Kind::one_of) return index;
    for (Index child = first_child(index); child < term.end; child = terms_[child].end) {
      if (is_available(child)) return chosen(child);
    }
    return nothing;
  }

  /// Scalars take the element type of the nearest value before them, or else of the first after.
  bool add_operands(Index first, Index end, Values<G>& values) {
    SmallVector<std::pair<Index, std::size_t>, 4> scalars;
    Value model = no<Value>();
    for (; first < end; first = terms_[first].end) {
      const Index index = chosen(first);
      if (index == nothing) return false;
      const bool scalar = terms_[index].kind == Kind::scalar || terms_[index].kind == Kind::near;
      if (scalar && !is_model(model)) {
        scalars.emplace_back(index, values.size());
        values.push_back(no<Value>());
        continue;
      }
      if (!add_value(index, model, values)) return false;
      if (!is_model(model) && !values.empty()) model = values.back();
    }
    for (const auto& [index, place] : scalars) {
      if (!add_literal(index, is_model(model) ? model : bindings_->outputs[0], values))
        return false;
      values[place] = values.back();
      values.pop_back();
    }
    return true;
  }

  /// A condition is no guide to the type of what it selects.
  [[nodiscard]] bool is_model(Value value) const {
    if constexpr (TypedGraph<G>) {
      return value != no<Value>() && graph_->type(value).dtype != DType::boolean;
    }
    return value != no<Value>();
  }

  bool add_value(Index index, Value model, Values<G>& values) {
    const Term& term = terms_[index];
    const auto add_bound = [&](const Binding<G>* bound) {
      values.push_back(bound == nullptr ? no<Value>() : bound->value);
    };
    if (term.kind == Kind::op || term.kind == Kind::result) {
      const Node node = node_for(term.kind == Kind::op ? index : first_child(index), 1);
      if (node == no<Node>()) return false;
      values.push_back(graph_->result(node, static_cast<std::size_t>(term.low)));
    } else if (term.kind == Kind::absent) {
      add_bound(nullptr);
    } else if (term.slot == nothing) {
      return add_literal(index, model, values);
    } else if (bindings_->captures[term.slot].repetition == nothing) {
      add_bound(bindings_->find(term.slot));
    } else {
      bindings_->for_each(term.slot, add_bound);
    }
    return true;
  }

  [[gnu::noinline]] bool add_literal([[maybe_unused]] Index index, [[maybe_unused]] Value model,
                                     [[maybe_unused]] Values<G>& values) {
    if constexpr (requires(Constant constant) { graph_->add_constant(constant); }) {
      auto builder = builder_for(*graph_, bindings_->root, *made_);
      if (terms_[index].kind == Kind::scalar || terms_[index].kind == Kind::near) {
        DType dtype = DType::float32;
        if constexpr (TypedGraph<G>) dtype = graph_->type(model).dtype;
        values.push_back(builder.scalar(terms_[index].head->number, dtype));
        return true;
      }
      const std::optional<Shape> integers = integers_of(index);
      if (integers) values.push_back(builder.integers(*integers));
      return integers.has_value();
    } else {
      fail(ErrorKind::bad_rule, "the graph's adapter has no add_constant");
    }
  }

  [[nodiscard]] std::optional<Shape> integers_of(Index index) const {
    const Term& term = terms_[index];
    if (term.kind == Kind::axis) return Shape{term.low};
    Shape integers(term.head->integers.begin(), term.head->integers.end());
    for (Index item = first_child(index); item < term.end; item = terms_[item].end) {
      const std::optional<Dim> dim = evaluate_dim(*bindings_, item);
      if (!dim) return std::nullopt;
      integers.push_back(*dim);
    }
    return integers;
  }

  /// Terms that are spelt alike share one node, with as many results as any of them needs.
  Node node_for(Index index, std::size_t results) {
    const Term& term = terms_[index];
    for (const auto& [twin, node] : built_) {
      if (twin == term.target) return node;
    }
    const Program& program = *entry_->pattern->program;
    for (Index other = program.replacement; other < program.term_count; ++other) {
      if (terms_[other].kind == Kind::result && terms_[other + 1].target == term.target) {
        results = std::max(results, static_cast<std::size_t>(terms_[other].low) + 1);
      }
    }
    Values<G> operands;
    Attributes attributes;
    if (!add_operands(first_child(index), term.attributes, operands) ||
        (term.attributes != term.end && !set_attributes(index, attributes))) {
      return no<Node>();
    }
    while (!operands.empty() && operands.back() == no<Value>()) operands.pop_back();
    const Node node =
        entry_->inserts[term.ordinal](*graph_, {operands.data(), operands.size()},
                                      std::move(attributes), results, bindings_->root);
    made_->push_back(node);
    built_.emplace_back(term.target, node);
    return node;
  }

  [[gnu::noinline]] bool set_attributes(Index index, Attributes& attributes) const {
    const OpSchema& schema = *terms_[index].head->schema;
    for (Index child = terms_[index].attributes; child < terms_[index].end;
         child = terms_[child].end) {
      if (terms_[child].kind == Kind::attributes_of) {
        copy_attributes(bindings_->find(terms_[child].slot), schema, attributes);
        continue;
      }
      const Index source = chosen(first_child(child));
      const AttributeSpec& spec = *schema.find_attribute(terms_[child].head->text);
      if (source == nothing || terms_[source].kind == Kind::absent || !is_available(source)) {
        attributes.erase(spec.name);
      } else if (std::optional<Attribute> attribute = attribute_for(source, spec.kind)) {
        attributes.set(spec.name, std::move(*attribute));
      } else {
        return false;
      }
    }
    return true;
  }

  void copy_attributes([[maybe_unused]] const Binding<G>* bound,
                       [[maybe_unused]] const OpSchema& schema,
                       [[maybe_unused]] Attributes& attributes) const {
    if constexpr (GraphWithAttributes<G>) {
      const Node node = bound == nullptr ? no<Node>() : graph_->producer(bound->value);
      if (node == no<Node>()) return;
      for (const auto& [name, attribute] : graph_->attributes(node)) {
        if (schema.find_attribute(name) != nullptr) attributes.set(name, attribute);
      }
    }
  }

  [[nodiscard]] std::optional<Attribute> attribute_for(Index index, AttributeKind kind) const {
    const Term& term = terms_[index];
    if (term.kind == Kind::text) return Attribute(std::string(term.head->text));
    if (term.kind == Kind::near || term.kind == Kind::scalar) {
      return as_attribute(Numbers(Attribute(term.head->number)), kind);
    }
    if (term.kind != Kind::capture) {
      const std::optional<Shape> integers = integers_of(index);
      if (!integers) return std::nullopt;
      return as_attribute(Numbers(std::span(integers->data(), integers->size())), kind);
    }
    const Binding<G>* bound = bindings_->find(term.slot);
    if (bound == nullptr) return std::nullopt;
    if (bound->attribute != nullptr) {
      if (bound->attribute->kind() == kind) return *bound->attribute;
      return as_attribute(Numbers(*bound->attribute), kind);
    }
    if (bound->value != no<Value>()) return as_attribute(numbers_of(*graph_, bound->value), kind);
    return as_attribute(Numbers(std::span(&bindings_->dims[bound->index], 1)), kind);
  }

  G* graph_;
  const Entry<G>* entry_;
  const Bindings<G>* bindings_;
  const Term* terms_;
  std::vector<Node>* made_;
  SmallVector<std::pair<Index, Node>, 8> built_;
};

}  // namespace fusile::detail::matching
