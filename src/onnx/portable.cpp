// Nodes that are valid ONNX, but that runtimes would not run as they ran the original model.
#include <algorithm>
#include <cmath>
#include <functional>

#include "fusile/ops/detail/window.hpp"
#include "lower.hpp"
#include "opset_changes.hpp"

namespace fusile::detail {
namespace {

// Of QLinearConv and QLinearMatMul alike.
constexpr std::size_t x_scale = 1;
constexpr std::size_t x_zero = 2;
constexpr std::size_t int_weights = 3;
constexpr std::size_t weight_scale = 4;
constexpr std::size_t weight_zero = 5;
constexpr std::size_t y_scale = 6;
constexpr std::size_t y_zero = 7;
constexpr std::size_t int_bias = 8;

/// A vector as the first of `rank` axes.
ValueId along_first(Expansion& b, ValueId vector, std::size_t rank) {
  Shape shape(rank, 1);
  shape[0] = -1;
  return add_builtin(b, "Reshape", {vector, b.integers(shape)});
}

/// The convolution by the weights, less that by their zero points.
void without_weight_zero_points(Expansion& b) {
  const Shape& shape = b.type(b.operand(1)).shape;
  const auto by = [&](ValueId filters) {
    return add_builtin(b, "ConvInteger", {b.operand(0), filters, b.operand(2)}, b.attributes());
  };
  const ValueId zeros =
      add_builtin(b, "Expand", {along_first(b, b.operand(3), shape.size()), b.integers(shape)});
  const ValueId whole = by(b.operand(1));
  b.yield(add_builtin(b, "Sub", {whole, by(zeros)}));
}

template <bool Convolves>
void as_integer_sums(Expansion& b) {
  const auto by_channel = [&](ValueId vector) {
    return Convolves ? along_first(b, vector, b.result_type().rank() - 1) : vector;
  };
  ValueId sums =
      add_builtin(b, Convolves ? "ConvInteger" : "MatMulInteger",
                  {b.operand(0), b.operand(int_weights), b.operand(x_zero), b.operand(weight_zero)},
                  b.attributes());
  if (b.has(int_bias)) sums = add_builtin(b, "Add", {sums, by_channel(b.operand(int_bias))});
  const ValueId reals = add_builtin(b, "Cast", {sums}, {{"to", onnx_code(DType::float32)}});
  const ValueId scale = add_builtin(b, "Mul", {b.operand(x_scale), b.operand(weight_scale)});
  const ValueId scaled = add_builtin(b, "Mul", {reals, by_channel(scale)});
  b.yield(add_builtin(b, "QuantizeLinear", {scaled, b.operand(y_scale), b.operand(y_zero)}));
}

/// ONNX Runtime's results have the input's type, and its signed inputs take only signed weights.
bool mixes_signs(const Graph& graph, NodeId node) {
  const DType input = graph.type(graph.operand(node, 0)).dtype;
  return graph.type(graph.result(node)).dtype != input ||
         (input == DType::int8 && graph.type(graph.operand(node, int_weights)).dtype != input);
}

bool elements_differ(const Constant* constant) {
  if (constant == nullptr) return false;
  const std::vector<double> values = constant->evaluate().values<double>();
  return std::adjacent_find(values.begin(), values.end(), std::not_equal_to()) != values.end();
}

/// A file's real attributes have 32 bits.
bool leaves_float32(const Attributes& attributes) {
  return std::any_of(attributes.begin(), attributes.end(), [](const Attributes::Entry& entry) {
    const auto* real = std::get_if<double>(&entry.second.value());
    return real != nullptr && std::isnormal(*real) && !std::isnormal(convert<float>(*real));
  });
}

/// Runtimes take a while to catch up with an opset, and few activations have kernels for float64.
bool lacks_kernel(std::string_view op, DType dtype, int opset) {
  using namespace opset_changes;
  if (op == "Softmax") return dtype == DType::bfloat16;
  if (lists(" Gelu HardSwish Mish ", op)) return dtype == DType::float64;
  constexpr int first_recent = 24;
  return opset > first_recent &&
         std::any_of(added_operators.begin(), added_operators.end(), [&](const auto& row) {
           return row.first >= first_recent && lists(row.second, op);
         });
}

Decomposition spelling_if_fused(const Graph& graph, NodeId node, int opset) {
  const OpInfo& op = graph.op(node);
  const std::string_view name = op.key.name;
  if (name == "QLinearMatMul" && mixes_signs(graph, node)) return as_integer_sums<false>;
  if (name == "QLinearConv" && (mixes_signs(graph, node) ||
                                elements_differ(graph.constant(graph.operand(node, weight_zero)))))
    return as_integer_sums<true>;
  // Runtimes work a variance out as E[x^2] - E[x]^2, which loses it when the mean is large.
  const bool decomposes = name == "LayerNormalization" || name == "GroupNormalization" ||
                          lacks_kernel(name, graph.type(graph.result(node)).dtype, opset) ||
                          leaves_float32(graph.attributes(node));
  return decomposes ? op.decompose : nullptr;
}

}  // namespace

Decomposition portable_decomposition(const Graph& graph, NodeId node, int opset) {
  const auto& key = graph.op(node).key;
  if (!key.domain.empty()) return nullptr;
  // A rule may have made this of one node.
  if (key.name == "ConvInteger" && graph.operand(node, 3) != ValueId::none &&
      element_count(graph.type(graph.operand(node, 3)).shape) != 1)
    return without_weight_zero_points;
  const Decomposition spelling = spelling_if_fused(graph, node, opset);
  return spelling != nullptr && graph.origins(node).size() > 1 ? spelling : nullptr;
}

void cut_to_last_window(Graph& graph, NodeId node, int opset) {
  const OpKey& key = graph.op(node).key;
  if (opset >= 22 || !key.domain.empty() || !key.name.ends_with("Pool")) return;
  const Attributes& given = graph.attributes(node);
  if (opset_changes::integer_or(given, "ceil_mode", 0) == 0) return;
  const Shape input = graph.type(graph.operand(node, 0)).shape;
  const Shape result = graph.type(graph.result(node)).shape;
  const kit::Window window(given);
  Shape axes;
  Shape ends;
  for (std::size_t axis = 0; axis < window.rank(); ++axis) {
    const Dim slack = input[axis + 2] + window.pads[axis] + window.pads[axis + window.rank()] -
                      window.reach(axis);
    if (!slack.is_static() || ceil_div(slack, window.strides[axis]) + 1 == result[axis + 2])
      continue;
    axes.emplace_back(static_cast<std::int64_t>(axis) + 2);
    ends.push_back(result[axis + 2]);
  }
  NodeBuilder b(graph);
  for (std::size_t index = 0; index < graph.result_count(node) && !axes.empty(); ++index) {
    const ValueId pooled = graph.result(node, index);
    std::vector<Use> uses;
    for (const Use use : graph.uses(pooled)) uses.push_back(use);
    if (uses.empty()) continue;
    const ValueId cut = add_builtin(
        b, "Slice",
        {pooled, b.integers(Shape(axes.size(), 0)), b.integers(ends), b.integers(axes)});
    for (const Use use : uses) graph.redirect(use, cut);
  }
}

}  // namespace fusile::detail
