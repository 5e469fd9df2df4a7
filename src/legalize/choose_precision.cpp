// Which nodes a precision mode narrows.
#include <algorithm>
#include <cmath>

#include "fusile/graph/bind.hpp"
#include "fusile/graph/views.hpp"
#include "fusile/legalize/legalize.hpp"
#include "fusile/legalize/precision.hpp"

namespace fusile::detail {
namespace {

Sensitivity sensitivity_of(const Graph& graph, NodeId node) {
  using enum Sensitivity;
  const OpInfo& op = graph.op(node);
  const auto is_integer = [&](ValueId value) {
    return value != ValueId::none && !is_float(graph.type(value).dtype);
  };
  // The only floats of an operator on integers are its scales.
  if (is_integer(graph.operand(node, 0)) && is_integer(graph.result(node))) return fixed;
  if (op.properties.sensitivity != by_class)
    return op.properties.sensitivity == periodic ? sensitive : op.properties.sensitivity;
  if (op.multiplies_matrices()) return matrix;
  if (!op.key.in_builtin_domain()) return fixed;
  switch (op.op_class) {
    case OpClass::control: return fixed;
    case OpClass::view:
    case OpClass::movement: return exact;
    case OpClass::reduction:
    case OpClass::normalization:
    case OpClass::gather:
    case OpClass::opaque: return sensitive;
    default: return ordinary;
  }
}

/// Whether a small constant is too large for float16, yet too small to stand for infinity.
bool needs_its_range(const Constant& constant) {
  if (constant.size() > Constant::small_size) return false;
  const std::vector<float> values = constant.evaluate().values<float>();
  return std::any_of(values.begin(), values.end(),
                     [](float value) { return std::abs(value) > 65504 && std::abs(value) < 1e9F; });
}

class PrecisionChooser {
 public:
  PrecisionChooser(const Graph& graph, const Narrowing& narrowing, const Target& target,
                   const DimValues& sizes)
      : graph_(graph),
        narrowing_(narrowing),
        target_(target),
        sizes_(sizes),
        order_(graph.sorted_nodes()),
        varies_(nodes_that_vary(graph)),
        angles_(graph.node_limit()),
        free_(graph.node_limit()),
        narrow_(graph.node_limit()) {}

  std::vector<bool> choose() {
    if (narrowing_.reach != Narrowing::Reach::all) find_angles();
    for (const NodeId node : order_) narrow_[index_of(node)] = follows_operands(node);
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
      if (free_[index_of(*node)]) narrow_[index_of(*node)] = follows_readers(*node);
    }
    return std::move(narrow_);
  }

 private:
  struct Share {
    int narrow = 0;
    int wide = 0;
  };

  /// A rotary embedding's angles come from a product, and grow past what 16 bits resolve.
  void find_angles() {
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
      const OpInfo& op = graph_.op(*node);
      const bool passes =
          angles_[index_of(*node)] && sensitivity_of(graph_, *node) == Sensitivity::exact;
      if (!passes && op.properties.sensitivity != Sensitivity::periodic) continue;
      for (const ValueId operand : graph_.operands(*node)) {
        if (operand != ValueId::none && graph_.producer(operand) != NodeId::none)
          angles_[index_of(graph_.producer(operand))] = true;
      }
    }
  }

  /// Calls `visit(value)` for each operand that would be narrowed.
  void for_each_float(NodeId node, const auto& visit) const {
    for (std::size_t index = 0; index < graph_.operand_count(node); ++index) {
      if (can_narrow_operand(graph_, node, index)) visit(graph_.operand(node, index));
    }
  }

  [[nodiscard]] bool may_narrow(NodeId node) const {
    const OpInfo& op = graph_.op(node);
    if (!varies_[index_of(node)] || angles_[index_of(node)] ||
        sensitivity_of(graph_, node) == Sensitivity::fixed ||
        is_listed(op, narrowing_.wide_operators))
      return false;
    bool has_floats = false;
    bool in_range = true;
    for_each_float(node, [&](ValueId operand) {
      has_floats = true;
      if (const Constant* constant = graph_.constant(operand))
        in_range = in_range && (narrowing_.dtype != DType::float16 || !needs_its_range(*constant));
    });
    return has_floats && in_range;
  }

  /// Constants count as neither, since they are narrowed for nothing.
  [[nodiscard]] Share operands_of(NodeId node) const {
    Share share;
    for_each_float(node, [&](ValueId operand) {
      const NodeId producer = graph_.producer(operand);
      if (producer == NodeId::none ? graph_.is_input(operand) : varies_[index_of(producer)])
        ++(producer != NodeId::none && narrow_[index_of(producer)] ? share.narrow : share.wide);
    });
    return share;
  }

  [[nodiscard]] Share readers_of(NodeId node) const {
    Share share;
    for (const Use use : uses(graph_, node)) {
      const bool narrow = !use.is_graph_output() && narrow_[index_of(use.node)] &&
                          can_narrow_operand(graph_, use.node, use.index);
      ++(narrow ? share.narrow : share.wide);
    }
    return share;
  }

  bool follows_operands(NodeId node) {
    using Reach = Narrowing::Reach;
    if (!may_narrow(node)) return false;
    const std::optional<bool> runs_narrow =
        runs_with(graph_, node, narrowing_.dtype, target_, sizes_);
    const bool runs_wide = runs_with(graph_, node, DType::float32, target_, sizes_).value_or(false);
    if (!runs_narrow || (runs_wide && !*runs_narrow)) return false;

    const Sensitivity sensitivity = sensitivity_of(graph_, node);
    if (sensitivity == Sensitivity::sensitive && narrowing_.reach == Reach::insensitive)
      return false;
    if (*runs_narrow && !runs_wide) return true;
    const Share operands = operands_of(node);
    const bool led = operands.narrow > 0 && operands.wide == 0;
    if (sensitivity == Sensitivity::exact) {
      free_[index_of(node)] = true;
      return led || (operands.narrow > 0 && narrowing_.reach == Reach::all);
    }
    // What leaves the cores anyway, or only compares, gains nothing from a cast before it.
    if (!*runs_narrow || graph_.type(graph_.result(node)).dtype != DType::float32)
      return led && narrowing_.reach != Reach::matrices;
    return sensitivity == Sensitivity::matrix || narrowing_.reach == Reach::all ||
           (led && narrowing_.reach == Reach::insensitive);
  }

  /// Moves the casts around an exact node to where they cost least: into constants, or next to the
  /// kernel that can take them in.
  [[nodiscard]] bool follows_readers(NodeId node) const {
    const OpInfo& op = graph_.op(node);
    const Share readers = readers_of(node);
    const bool picks = op.op_class == OpClass::gather || op.properties.aliasing == Aliasing::picks;
    if (narrow_[index_of(node)]) {
      const bool is_view = op.op_class == OpClass::view ||
                           op.properties.aliasing == Aliasing::permutes ||
                           op.properties.aliasing == Aliasing::splits;
      return !is_view || readers.narrow > 0;
    }
    // Picking a little of a wide tensor is cheaper than narrowing all of it.
    return readers.wide == 0 && (!picks || operands_of(node).wide == 0);
  }

  const Graph& graph_;
  const Narrowing& narrowing_;
  const Target& target_;
  const DimValues& sizes_;
  std::vector<NodeId> order_;
  std::vector<bool> varies_;
  std::vector<bool> angles_;
  std::vector<bool> free_;  ///< Exact nodes that may have either type.
  std::vector<bool> narrow_;
};

/// A value like `operand` in another graph, at `sizes` and of `dtype`.
ValueId stand_in(Graph& alone, const Graph& graph, ValueId operand, DType dtype,
                 const DimValues& sizes) {
  if (const Constant* constant = graph.constant(operand))
    return alone.add_constant(narrowed_constant(*constant, dtype));
  if (const Dims* dims = graph.dims(operand)) return alone.add_dims(graph.type(operand), *dims);
  Shape shape = graph.type(operand).shape;
  for (Dim& dim : shape) dim = substitute(dim, sizes);
  return alone.add_input(join_text(alone.value_limit()), {dtype, std::move(shape)});
}

}  // namespace

std::optional<bool> runs_with(const Graph& graph, NodeId node, DType floats, const Target& target,
                              const DimValues& sizes) {
  Graph alone;
  std::vector<ValueId> operands(graph.operands(node).begin(), graph.operands(node).end());
  NodeId twin = NodeId::none;
  try {
    for (std::size_t index = 0; index < operands.size(); ++index) {
      ValueId& operand = operands[index];
      if (operand == ValueId::none) continue;
      const DType dtype =
          can_narrow_operand(graph, node, index) ? floats : graph.type(operand).dtype;
      operand = stand_in(alone, graph, operand, dtype, sizes);
    }
    alone.substitute(sizes);
    twin =
        alone.add_node(graph.op(node), operands, graph.attributes(node), graph.result_count(node));
    require_static_shapes(alone);
  } catch (const Error&) {
    return std::nullopt;
  }
  return is_virtual(alone, twin) || is_in_library(alone, twin, target) ||
         is_supported(alone, twin, target);
}

std::vector<bool> nodes_that_vary(const Graph& graph) {
  std::vector<bool> varies(graph.node_limit());
  for (const NodeId node : graph.sorted_nodes()) {
    const auto operands = graph.operands(node);
    varies[index_of(node)] = std::any_of(operands.begin(), operands.end(), [&](ValueId operand) {
      if (operand == ValueId::none) return false;
      const NodeId producer = graph.producer(operand);
      return producer == NodeId::none ? graph.is_input(operand) : bool(varies[index_of(producer)]);
    });
  }
  return varies;
}

std::vector<bool> choose_narrow_nodes(const Graph& graph, const Narrowing& narrowing,
                                      const Target& target, const DimValues& sizes) {
  return PrecisionChooser(graph, narrowing, target, sizes).choose();
}

}  // namespace fusile::detail
