#include "fusile/rules/layers.hpp"

#include <algorithm>
#include <string>

#include "fusile/rules/builtin.hpp"

namespace fusile::detail::rule_kit {
namespace {

/// The labels of an einsum of two operands, sorted by the part that they play in a matrix product.
struct ProductLabels {
  kit::Equation equation;
  std::array<Shape, 2> shapes;
  std::string batch;
  std::string rows;
  std::string columns;
  std::string summed;

  ProductLabels(const Graph& graph, NodeId node)
      : equation(
            graph.attributes(node).text("equation"),
            {graph.type(graph.operand(node, 0)).rank(), graph.type(graph.operand(node, 1)).rank()}),
        shapes{graph.type(graph.operand(node, 0)).shape, graph.type(graph.operand(node, 1)).shape} {
    for (const char label : equation.output) {
      (!has(0, label) ? columns : has(1, label) ? batch : rows) += label;
    }
    for (const char label : equation.inputs[0]) {
      if (has(1, label) && batch.find(label) == std::string::npos) summed += label;
    }
  }

  [[nodiscard]] bool has(std::size_t side, char label) const {
    return equation.inputs[side].find(label) != std::string::npos;
  }

  /// Where each of `labels` stands in `term`.
  static Extents places(const std::string& term, const std::string& labels) {
    Extents order;
    for (const char label : labels) order.push_back(static_cast<std::int64_t>(term.find(label)));
    return order;
  }

  [[nodiscard]] Shape extents(std::size_t side, const std::string& labels) const {
    Shape shape;
    for (const std::int64_t axis : places(equation.inputs[side], labels)) {
      shape.push_back(shapes[side][axis]);
    }
    return shape;
  }
};

}  // namespace

std::optional<Extents> merged_pads(const Graph& graph, NodeId pad, NodeId window) {
  const Attributes& attributes = graph.attributes(window);
  if (attributes.text("auto_pad") != "NOTSET") return std::nullopt;
  Extents pads = attributes.integers("pads");
  const bool pools = graph.is<op::AveragePool>(window);
  if (pools) {
    const bool uncounted =
        attributes.integer("count_include_pad") == 0 && pads != Extents(pads.size(), 0);
    if (uncounted || attributes.integer("ceil_mode") != 0) return std::nullopt;
  }

  const Extents& kernel = attributes.integers("kernel_shape");
  const std::int64_t spatial = std::ssize(kernel);
  const Extents added = integer_values(graph, graph.operand(pad, 1));
  const ValueId listed = graph.operand(pad, 3);
  const Extents axes = listed == ValueId::none ? Extents() : integer_values(graph, listed);
  const std::int64_t count = std::ssize(added) / 2;
  for (std::int64_t index = 0; index < 2 * count; ++index) {
    if (added[index] == 0) continue;
    const std::int64_t axis = axes.empty() ? index % count : axes[index % count];
    const std::int64_t along = axis < 0 ? axis + spatial : axis - 2;
    if (added[index] < 0 || along < 0) return std::nullopt;
    std::int64_t& total = pads[along + (index < count ? 0 : spatial)];
    total += added[index];
    // Runtimes refuse a pool that has windows wholly in its padding.
    if (pools && total >= kernel[along]) return std::nullopt;
  }
  return pads;
}

bool is_matrix_product(const Graph& graph, NodeId einsum) {
  // MatMul takes no narrower integers.
  const DType dtype = graph.type(graph.result(einsum)).dtype;
  if (!is_float(dtype) && size_of(dtype) < size_of(DType::int32)) return false;
  const ProductLabels labels(graph, einsum);
  const auto takes_each_once = [&](std::size_t side, const std::string& own) {
    std::string known = labels.batch + own + labels.summed;
    std::string term = labels.equation.inputs[side];
    std::sort(known.begin(), known.end());
    std::sort(term.begin(), term.end());
    return known == term && std::adjacent_find(term.begin(), term.end()) == term.end() &&
           can_state(labels.shapes[side]);
  };
  return !labels.summed.empty() && takes_each_once(0, labels.rows) &&
         takes_each_once(1, labels.columns) &&
         labels.extents(0, labels.summed) == labels.extents(1, labels.summed);
}

ValueId as_matrix_product(NodeBuilder& b, NodeId einsum) {
  const ProductLabels labels(b.graph(), einsum);
  const auto matrices = [&](std::size_t side, const std::string& down, const std::string& across) {
    Shape shape = labels.extents(side, labels.batch);
    for (const std::string& axis : {down, across}) {
      shape.push_back(element_count(labels.extents(side, axis)));
    }
    const Extents order =
        ProductLabels::places(labels.equation.inputs[side], labels.batch + down + across);
    return reshaped(b, transposed(b, b.graph().operand(einsum, side), order), shape);
  };
  // With the operands in the order in which the result has their axes, it may need no Transpose.
  const bool swapped = labels.equation.output == labels.batch + labels.columns + labels.rows &&
                       labels.equation.output != labels.batch + labels.rows + labels.columns &&
                       !b.graph().is_constant(b.graph().operand(einsum, 1));
  const std::string& rows = swapped ? labels.columns : labels.rows;
  const std::string& columns = swapped ? labels.rows : labels.columns;
  const ValueId product = b.add<op::MatMul>({matrices(swapped ? 1 : 0, rows, labels.summed),
                                             matrices(swapped ? 0 : 1, labels.summed, columns)});
  const std::string made = labels.batch + rows + columns;
  Shape shape;
  for (const std::int64_t axis : ProductLabels::places(labels.equation.output, made)) {
    shape.push_back(b.type(b.graph().result(einsum)).shape[axis]);
  }
  return transposed(b, reshaped(b, product, shape),
                    ProductLabels::places(made, labels.equation.output));
}

}  // namespace fusile::detail::rule_kit

fusile::pattern::PatternList<fusile::Graph> fusile::rules::layer_rules() { return LayerRules{}; }
