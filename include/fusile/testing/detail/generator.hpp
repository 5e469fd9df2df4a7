#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/op_set.hpp"
#include "fusile/testing/detail/leaves.hpp"
#include "fusile/testing/detail/rearranger.hpp"

namespace fusile::detail::checking {

/// Builds one random graph in a pattern's image, producers first. At each node it guesses leaves
/// and attributes until the operator accepts them; it throws an `Error` if it gets stuck.
class Generator {
 public:
  Generator(const matching::Entry<Graph>& entry, const OpSet& operators, Random& random)
      : terms_(entry.pattern->terms),
        captures_(entry.pattern->captures),
        operators_(&operators),
        random_(&random),
        leaves_(*entry.pattern, random),
        symbolic_(random.chance(0.2)),
        values_(entry.pattern->program->capture_count, ValueId::none),
        attributes_(values_.size()) {}

  Graph run() {
    const Kind kind = terms_[0].kind;
    if (kind == Kind::siblings) {
      repeat(0, [&] { output(build(1)); });
    } else {
      for (Index root = kind == Kind::together ? 1 : 0; root < terms_[0].end;
           root = terms_[root].end) {
        output(build(root));
      }
    }
    return builder_.finish();
  }

 private:
  static constexpr int guesses_per_node = 150;

  /// An operand that is built already, or else what is asked of it.
  struct Operand {
    ValueId value = ValueId::none;
    Wish wish;
  };

  void output(ValueId value) {
    builder_.output(join_text("output", builder_.graph().output_count()), value);
  }

  void forget(Index repetition) {
    for (std::size_t slot = 0; slot < values_.size(); ++slot) {
      if (captures_[slot].repetition != repetition) continue;
      values_[slot] = ValueId::none;
      attributes_[slot].reset();
      leaves_.sizes[slot] = 0;
    }
  }

  void repeat(Index repetition, const auto& round) {
    const Term& term = terms_[repetition];
    for (auto left = random_->integer(term.low, std::min(term.high, term.low + 2)); left > 0;
         --left) {
      forget(repetition);
      round();
    }
  }

  // Terms.

  ValueId build(Index index) {
    Operand operand = plan(index);
    if (operand.value != ValueId::none) return operand.value;
    return commit(operand.wish, leaves_.guess(operand.wish, OperandSpec{}, {}));
  }

  /// Builds the term's nodes. A leaf is left to its reader, which knows what would suit.
  Operand plan(Index index, std::int64_t result = 0) {
    const Term& term = terms_[index];
    Operand operand;
    if (!matching::is_structured(terms_, index)) {
      leaves_.read(index, operand.wish);
      if (term.link != nothing) operand.wish.slots.push_back(term.link);
      return operand.wish.absent ? operand : recall(std::move(operand));
    }
    if (matching::is_node(term.kind)) return {build_node(index, result)};
    switch (term.kind) {
      case Kind::prev: operand.wish.slots.push_back(term.slot); return recall(std::move(operand));
      case Kind::one_of: return plan(leaves_.any_child(index), result);
      case Kind::maybe: return plan(random_->chance(0.5) ? first_child(index) : term.target);
      case Kind::optional:
        return random_->chance(0.5) ? plan(first_child(index)) : Operand{.wish = {.absent = true}};
      case Kind::result: return plan(first_child(index), term.low);
      case Kind::every_result: return {build_every_result(index)};
      case Kind::chain: return {build_chain(index)};
      case Kind::rearranged: return {build_rearranged(index)};
      default: return plan_named(index, result);
    }
  }

  Operand plan_named(Index index, std::int64_t result) {
    const Term& term = terms_[index];
    if (term.slot != nothing && values_[term.slot] != ValueId::none) return {values_[term.slot]};
    Index child = first_child(index);
    while (!matching::is_structured(terms_, child)) child = terms_[child].end;
    Operand operand = plan(child, result);
    if (operand.value == ValueId::none) {
      if (term.slot != nothing) operand.wish.slots.push_back(term.slot);
      return operand;
    }
    if (term.slot != nothing) values_[term.slot] = operand.value;
    if ((term.kind == Kind::out || term.shared) && random_->chance(0.6)) output(operand.value);
    return operand;
  }

  /// A name stands for the value that it has, or that another part of the pattern describes.
  Operand recall(Operand operand) {
    for (const Index slot : operand.wish.slots) {
      for (Index other = 0; values_[slot] == ValueId::none && other < terms_[0].end; ++other) {
        const Term& term = terms_[other];
        if (term.slot == slot && (term.kind == Kind::capture || term.kind == Kind::out) &&
            matching::is_structured(terms_, other)) {
          if (++recalls_ > 64) stuck();
          build(other);
        }
      }
      if (values_[slot] != ValueId::none) return {values_[slot]};
    }
    return operand;
  }

  ValueId build_every_result(Index index) {
    const Operand first = plan(first_child(index), -1);
    if (first.value == ValueId::none) stuck();
    const NodeId node = builder_.graph().producer(first.value);
    for (std::size_t at = 1; at < builder_.graph().result_count(node); ++at) {
      output(builder_.graph().result(node, at));
    }
    return builder_.graph().result(node);
  }

  ValueId build_chain(Index chain) {
    const Index slot = terms_[chain].slot;
    values_[slot] = terms_[chain].link == nothing ? ValueId::none : values_[terms_[chain].link];
    for (Index step = first_child(chain); step < terms_[chain].end; step = terms_[step].end) {
      if (terms_[step].kind == Kind::repeat) {
        repeat(step, [&] { values_[slot] = build(first_child(step)); });
      } else {
        values_[slot] = build(step);
      }
    }
    if (values_[slot] == ValueId::none) stuck();
    return values_[slot];
  }

  ValueId build_rearranged(Index index) {
    Rearranger rearranger(terms_, *operators_, builder_, leaves_, *random_);
    const Index left = terms_[index + 1].end;
    if (left == terms_[index].end) return rearranger.scrambled(build(first_child(index)));
    const Operand source = plan(first_child(index));
    ValueId value = source.value;
    if (value == ValueId::none) {
      value = commit(source.wish, {DType::float32, rearranger.side_extents(left)});
    } else {
      rearranger.fit_names(left, concrete(builder_.type(value).shape));
    }
    return rearranger.rearranged(value, left);
  }

  // Nodes.

  const OpInfo& operator_for(const Term& term) {
    std::vector<const OpInfo*> fitting;
    for (const OpInfo* op : operators_->all()) {
      if (term.kind == Kind::op ? op->key == term.head->schema->key
                                : op->foldable && op->op_class != OpClass::control &&
                                      (term.kind != Kind::op_class ||
                                       op->op_class == static_cast<OpClass>(term.low))) {
        fitting.push_back(op);
      }
    }
    if (fitting.empty()) {
      fail(ErrorKind::unsupported, "the checker's operator set has nothing for ", term.head->word);
    }
    return *random_->pick(fitting);
  }

  std::vector<Operand> plan_operands(Index index, const OpSchema& op) {
    const Term& term = terms_[index];
    std::vector<Operand> operands;
    bool more = term.open;
    for (Index child = first_child(index); child < term.attributes; child = terms_[child].end) {
      if (terms_[child].kind == Kind::each) {
        repeat(child, [&] { operands.push_back(plan(first_child(child))); });
      } else if (terms_[child].kind == Kind::rest) {
        more = true;
      } else {
        operands.push_back(plan(child));
      }
    }
    while (more && operands.size() < op.max_operands() &&
           (operands.size() < op.min_operands() || random_->chance(0.5))) {
      operands.emplace_back();
    }
    for (Operand& operand : operands) {
      if (term.link == nothing || operand.value != ValueId::none || operand.wish.constant) continue;
      operand.value = values_[term.link];
      break;
    }
    return operands;
  }

  ValueId build_node(Index index, std::int64_t result) {
    const Term& term = terms_[index];
    const Graph& graph = builder_.graph();
    // Terms that take any result mostly mean the successive results of one node.
    if (result < 0 && spare_ != ValueId::none && random_->chance(0.8)) return take(spare_, true);
    const OpInfo& op = operator_for(term);
    std::vector<Operand> operands = plan_operands(index, op);
    if (operands.size() > op.max_operands()) stuck();
    if (op.commutative && operands.size() > 1 && random_->chance(0.5)) {
      std::swap(operands[0], operands[1]);
    }
    const Leaves::Sizes sizes = leaves_.sizes;
    for (int tries = 0; tries < guesses_per_node; ++tries) {
      const auto count =
          std::min<std::size_t>(op.max_results, result < 0 ? random_->integer(2, 3) : result + 1);
      const NodeId node = try_node(index, op, operands, count);
      if (node != NodeId::none)
        return take(graph.result(node, std::max<std::int64_t>(result, 0)), result < 0);
      leaves_.sizes = sizes;
    }
    stuck();
  }

  ValueId take(ValueId value, bool any_result) {
    const Graph& graph = builder_.graph();
    const NodeId node = graph.producer(value);
    const std::size_t next = graph.result_index(value) + 1;
    if (any_result)
      spare_ = next < graph.result_count(node) ? graph.result(node, next) : ValueId::none;
    return value;
  }

  NodeId try_node(Index index, const OpInfo& op, std::vector<Operand>& operands,
                  std::size_t results) {
    std::vector<Leaf> known;
    for (Operand& operand : operands) {
      // A leaf under an earlier operand may since have given its name a value.
      if (operand.value == ValueId::none && !operand.wish.absent) operand = recall(operand);
      if (operand.value == ValueId::none) continue;
      const TensorType& type = builder_.type(operand.value);
      known.push_back({type.dtype, concrete(type.shape)});
    }
    std::vector<Leaf> leaves(operands.size());
    for (std::size_t at = 0; at < operands.size(); ++at) {
      if (operands[at].value != ValueId::none || operands[at].wish.absent) continue;
      leaves[at] = leaves_.guess(operands[at].wish, op.operand(at), known);
      known.insert(at == 0 ? known.begin() : known.end(), leaves[at]);
    }
    auto captured = attributes_;
    const Attributes attributes =
        guess_attributes(index, op, known.empty() ? Extents() : known.front().extents, captured);
    if (!accepts(op, operands, leaves, attributes, results)) return NodeId::none;
    attributes_ = std::move(captured);
    std::vector<ValueId> values;
    for (std::size_t at = 0; at < operands.size(); ++at) {
      const Operand operand = operands[at].wish.absent ? operands[at] : recall(operands[at]);
      const bool fresh = operand.value == ValueId::none && !operand.wish.absent;
      values.push_back(fresh ? commit(operand.wish, leaves[at]) : operand.value);
    }
    return builder_.graph().producer(builder_.add(op, values, attributes, results).front());
  }

  Attributes guess_attributes(Index index, const OpSchema& op, const Extents& first,
                              std::vector<std::optional<Attribute>>& captured) {
    Attributes attributes;
    for (const AttributeSpec& spec : op.attributes) {
      Index child = terms_[index].attributes;
      while (child < terms_[index].end && terms_[child].head->text != spec.name) {
        child = terms_[child].end;
      }
      Wish wish;
      if (child < terms_[index].end) {
        leaves_.read(child, wish);
      } else if (terms_[index].checks_attributes) {
        continue;
      }
      std::optional<Attribute> attribute = leaves_.guess(wish, spec, first);
      for (const Index slot : wish.slots) {
        if (captured[slot]) attribute = captured[slot];
        captured[slot] = attribute;
      }
      if (attribute) attributes.set(spec.name, *attribute);
    }
    return attributes;
  }

  bool accepts(const OpInfo& op, const std::vector<Operand>& operands,
               const std::vector<Leaf>& leaves, Attributes attributes, std::size_t results) const {
    std::vector<TensorType> types(operands.size());
    std::vector<std::optional<Constant>> constants(operands.size());
    std::vector<OperandFacts> facts(operands.size());
    for (std::size_t at = 0; at < operands.size(); ++at) {
      if (operands[at].value != ValueId::none) {
        facts[at] = builder_.graph().facts({&operands[at].value, 1}).front();
      } else if (!operands[at].wish.absent) {
        facts[at].type = &(types[at] = type_of(leaves[at]));
        if (leaves[at].elements) facts[at].constant = &constants[at].emplace(*leaves[at].elements);
      }
    }
    while (!facts.empty() && facts.back().type == nullptr) facts.pop_back();
    try {
      const Shape shape = infer_node(op, facts, attributes, results).front().shape;
      const std::int64_t size = element_count(concrete(shape));
      return size > 0 && size <= Constant::small_size;
    } catch (const Error&) {
      return false;
    }
  }

  [[nodiscard]] TensorType type_of(const Leaf& leaf) const {
    TensorType type{leaf.dtype, to_shape(leaf.extents)};
    for (Dim& dim : type.shape) {
      if (symbolic_ && !leaf.elements && dim == symbolic_extent) dim = Dim::symbol("n");
    }
    return type;
  }

  ValueId commit(const Wish& wish, const Leaf& leaf) {
    const std::string name = join_text("input", builder_.graph().inputs().size());
    const ValueId value = leaf.elements ? builder_.constant(*leaf.elements)
                                        : builder_.input(name, type_of(leaf).shape, leaf.dtype);
    for (const Index slot : wish.slots) values_[slot] = value;
    return value;
  }

  const Term* terms_;
  const matching::Capture* captures_;
  const OpSet* operators_;
  Random* random_;
  Leaves leaves_;
  GraphBuilder builder_;
  bool symbolic_;
  int recalls_ = 0;
  ValueId spare_ = ValueId::none;
  std::vector<ValueId> values_;
  std::vector<std::optional<Attribute>> attributes_;
};

}  // namespace fusile::detail::checking
