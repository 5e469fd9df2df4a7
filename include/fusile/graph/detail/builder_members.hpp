#pragma once

// The builders' member functions. Include "fusile/graph/builder.hpp" instead.
#include "fusile/graph/builder.hpp"  // NOLINT(misc-header-include-cycle)
#include "fusile/graph/detail/precompiled.hpp"

// NOLINTBEGIN(misc-definitions-in-headers): they are inline but in the one file that defines them.
namespace fusile {

FUSILE_ENGINE_INLINE ValueId NodeBuilder::constant(Constant value, std::string_view name) {
  return graph_->add_constant(std::move(value), name);
}

FUSILE_ENGINE_INLINE ValueId NodeBuilder::scalar(double value, DType dtype) {
  return constant(Tensor(dtype, {}, std::vector{value}));
}

FUSILE_ENGINE_INLINE ValueId NodeBuilder::integers(const Shape& values) {
  const Extents extents{static_cast<std::int64_t>(values.size())};
  if (!is_static(values)) {
    return graph_->add_dims({DType::int64, to_shape(extents)}, Dims(values.begin(), values.end()));
  }
  const Extents numbers = to_extents(values);
  return constant(Tensor(DType::int64, extents, std::vector(numbers.begin(), numbers.end())));
}

[[gnu::noinline]] FUSILE_ENGINE_INLINE std::vector<ValueId> NodeBuilder::add(
    const OpInfo& op, const std::vector<ValueId>& operands, Attributes attributes,
    std::size_t result_count) {
  const std::string name =
      names_nodes_ ? detail::join_text(op.key.name, '_', graph_->node_limit()) : std::string();
  const NodeId node = graph_->add_node(op, operands, std::move(attributes), result_count, name);
  std::vector<ValueId> results(result_count);
  for (std::size_t index = 0; index < result_count; ++index)
    results[index] = graph_->result(node, index);
  return results;
}

FUSILE_ENGINE_INLINE ValueId GraphBuilder::input(std::string_view name, Shape shape, DType dtype) {
  return owned.add_input(name, {dtype, std::move(shape)});
}

FUSILE_ENGINE_INLINE ValueId GraphBuilder::input(std::string_view name, const Tensor& fallback) {
  return owned.add_input(name, fallback.type(), fallback);
}

FUSILE_ENGINE_INLINE ValueId GraphBuilder::weights(const Extents& extents, double low, double high,
                                                   DType dtype) {
  const auto generate = [=, seed = seeds_.bits()] {
    Random random(seed);
    return random_tensor(random, dtype, extents, low, high);
  };
  if (element_count(extents) <= Constant::small_size) return constant(generate());
  return constant(Constant::lazy(dtype, extents, generate));
}

FUSILE_ENGINE_INLINE ValueId GraphBuilder::named(std::string_view name, ValueId value) {
  owned.rename(value, name);
  if (owned.producer(value) != NodeId::none) owned.rename(owned.producer(value), name);
  return value;
}

}  // namespace fusile
// NOLINTEND(misc-definitions-in-headers)
