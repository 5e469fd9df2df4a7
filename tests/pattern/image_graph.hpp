#pragma once

#include <array>
#include <map>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/op_set.hpp"
#include "operators.hpp"

namespace fusile::test {

namespace engine = detail::matching;

/// A random graph, mostly in the image of one pattern, which so matches or nearly matches often.
class ImageGraph {
 public:
  ImageGraph(const engine::Syntax& pattern, std::uint64_t seed) : random_(seed) {
    ops_.add<toy::Add, toy::Mul, toy::Sub, toy::Relu, toy::Sigmoid, toy::MatMul, toy::Neg,
             toy::Conv, toy::Softmax, toy::Sum, toy::Multi, toy::Reshape, toy::Transpose>();
    values_ = {b_.input("a", {2, 6}), b_.input("b", {2, 6})};
    for (int tries = 0; tries < 4 && b_.graph().node_count() < 9; ++tries) imitate(pattern);
    for (const ValueId value : values_) {
      if (random_.chance(b_.graph().use_count(value) == 0 ? 0.6 : 0.05)) b_.output("y", value);
    }
  }

  Graph take() { return b_.finish(); }

 private:
  ValueId leaf(bool constant) {
    if (!constant && random_.chance(0.85)) {
      return values_[random_.bits() % (random_.chance(0.6) ? 2 : values_.size())];
    }
    if (random_.chance(0.3)) return b_.weights({6});
    return b_.scalar(random_.pick(std::array{0.5, 0.502, 0.6, 1.0}));
  }

  ValueId imitate(const engine::Syntax& syntax) {
    if (syntax.head->kind != engine::Kind::capture || syntax.head->text.empty())
      return build(syntax);
    const auto [named, added] = names_.try_emplace(syntax.head->text);
    if (added || random_.chance(syntax.child_count == 0 ? 0.3 : 0.6)) named->second = build(syntax);
    return named->second;
  }

  ValueId build(const engine::Syntax& syntax) {
    using enum engine::Kind;
    const engine::Kind kind = syntax.head->kind;
    std::vector<ValueId> parts;
    for (std::size_t at = 0; at < syntax.child_count; ++at) {
      if (!is_attribute(syntax.children[at]->head->kind))
        parts.push_back(imitate(*syntax.children[at]));
      if (kind == chain) prev_ = parts.back();
    }
    if (kind == prev) return prev_;
    if (kind == repeat && random_.chance(0.6)) {
      prev_ = parts.back();
      return imitate(syntax);
    }
    for (int steps = 0; kind == rearranged && steps < 3; ++steps) {
      if (steps < 2 || random_.chance(0.3))
        parts[0] = add(*ops_.find("", steps == 1 ? "Transpose" : "Reshape"), {parts[0]});
    }
    if (!is_node(kind)) {
      if (parts.empty() || random_.chance(0.05)) return leaf(kind == constant || kind == scalar);
      return kind == one_of ? random_.pick(parts) : kind == chain ? parts.back() : parts.front();
    }
    const OpInfo* known = random_.chance(0.93) ? ops_.find("", syntax.head->word) : nullptr;
    if (syntax.head->word == "contraction") known = ops_.find("", "MatMul");
    if (parts.empty() && prev_ != ValueId::none) parts.push_back(prev_);
    return add(known == nullptr ? *random_.pick(ops_.all()) : *known, parts);
  }

  ValueId add(const OpInfo& op, std::vector<ValueId> operands) {
    if (random_.chance(0.15) && !operands.empty()) operands.pop_back();
    while (operands.size() < op.min_operands() || random_.chance(0.2))
      operands.push_back(leaf(false));
    operands.resize(std::min(operands.size(), op.max_operands()));
    if (op.commutative && random_.chance(0.5)) std::swap(operands[0], operands[1]);
    const Shape shape = b_.type(operands[0]).shape;
    Attributes attributes;
    for (const AttributeSpec& spec : op.attributes) {
      if (spec.name == "perm") attributes.set("perm", permutation(shape.size()));
      if (!spec.has_default || random_.chance(spec.kind == AttributeKind::integer ? 0.4 : 0.8))
        continue;
      attributes.set(spec.name, spec.kind == AttributeKind::text
                                    ? Attribute("full")
                                    : Attribute(random_.integer(0, 1)));
    }
    if (op.key.name == "Reshape") {
      const std::vector<Shape> shapes{{2, 2, 3}, {2, 3, 2}, {2, 2, 3}, {6, 2}, {2, 6}};
      operands[1] = b_.integers(element_count(shape) == 12 ? random_.pick(shapes) : shape);
    }
    try {
      const auto results = b_.add(op, operands, attributes, op.max_results == 1 ? 1 : 2);
      values_.insert(values_.end(), results.begin(), results.end());
      return random_.pick(results);
    } catch (const Error&) {
      return operands[0];
    }
  }

  Extents permutation(std::size_t rank) {
    Extents order;
    for (std::size_t axis = 0; axis < rank; ++axis)
      order.push_back(static_cast<std::int64_t>(axis));
    if (rank > 1) std::swap(order[1], order[random_.chance(0.7) ? 0 : rank - 1]);
    return order;
  }

  Random random_;
  OpSet ops_;
  GraphBuilder b_;
  std::vector<ValueId> values_;
  std::map<std::string_view, ValueId> names_;
  ValueId prev_ = ValueId::none;
};

}  // namespace fusile::test
