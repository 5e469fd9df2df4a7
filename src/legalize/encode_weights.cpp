#include "fusile/legalize/encode_weights.hpp"

#include <algorithm>
#include <cmath>

#include "quantized_values.hpp"

namespace fusile::detail::lowering {
namespace {

/// Each filter of a product, if all of its parameters are constants, and only the weights' vary.
std::optional<std::vector<Filter>> filters_of(const Graph& graph, NodeId node,
                                              bool folds_zero_point) {
  enum Operand : std::uint8_t { x_scale = 1, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias };
  std::array<kit::Reals, bias + 1> known{};
  known[bias] = {0};
  for (std::size_t index = 1; index < graph.operand_count(node); ++index) {
    const Constant* constant = graph.constant(graph.operand(node, index));
    if (constant == nullptr || constant->size() == 0 || (index < w && constant->size() != 1))
      return std::nullopt;
    const Tensor elements = constant->evaluate();
    const bool is_matrix = index == w && !graph.is<op::QLinearConv>(node);
    if (is_matrix && elements.extents().size() != 2) return std::nullopt;
    known[index] = is_matrix ? read<double>(kit::permuted(elements.view(), {1, 0}))
                             : elements.values<double>();
  }
  const Shape& weights = graph.type(graph.operand(node, w)).shape;
  std::vector<Filter> filters(weights[graph.is<op::QLinearConv>(node) ? 0 : 1].value());
  const std::size_t length = known[w].size() / filters.size();
  for (std::size_t at = 0; Filter & filter : filters) {
    const auto own = [&](Operand operand) { return known[operand][at % known[operand].size()]; };
    const double scale = own(x_scale) * own(w_scale) / own(y_scale);
    if (!std::isfinite(scale)) return std::nullopt;
    filter.scale = to_fixed_point(scale, chip_of(graph).requantization.multiplier_bits);
    double total = own(bias);
    for (const double weight : std::span(known[w]).subspan(at * length, length)) {
      filter.weights.push_back(static_cast<std::int16_t>(weight - own(w_zero)));
      if (folds_zero_point) total -= own(x_zero) * filter.weights.back();
    }
    filter.bias = convert<std::int64_t>(total);
    ++at;
  }
  return filters;
}

/// One row for each block, or nothing if the encoding cannot hold one.
std::optional<Tensor> blocks_of(std::span<const Filter> filters, const kit::Codec& codec,
                                Bytes atom) {
  const auto block_at = [&](std::size_t block) {
    const std::span rest = filters.subspan(block * codec.filters);
    return rest.first(std::min<std::size_t>(rest.size(), codec.filters));
  };
  std::vector<EncodedBytes> rows;
  Bytes longest = 0;
  while (rows.size() * codec.filters < filters.size()) {
    rows.push_back(codec.encode(block_at(rows.size())));
    if (rows.back().empty()) return std::nullopt;
    longest = std::max(longest, round_up(std::ssize(rows.back()), atom));
  }
  Tensor blocks(DType::int8, {std::ssize(rows), longest});
  for (std::size_t at = 0; at < rows.size(); ++at) {
    rows[at].resize(longest);
    const std::span block = block_at(at);
    const std::vector<Filter> decoded =
        codec.decode(rows[at], block.size(), block.front().weights.size());
    if (!std::equal(block.begin(), block.end(), decoded.begin(), decoded.end()))
      fail(ErrorKind::bad_rule, "decoding block ", at,
           " does not give back the filters that were encoded");
    std::memcpy(blocks.mutable_view().data + (at * longest), rows[at].data(), longest);
  }
  return blocks;
}

}  // namespace

ValueId encoded(NodeBuilder& b, NodeId product, const OpInfo& encoded_conv,
                const kit::Codec& codec) {
  const Graph& graph = b.graph();
  const auto filters = filters_of(graph, product, codec.folds_zero_point);
  const auto blocks = filters
                          ? blocks_of(*filters, codec, std::max<Bytes>(chip_of(graph).dma.atom, 1))
                          : std::nullopt;
  if (!filters || !blocks) return ValueId::none;
  const TensorType& result = graph.type(graph.result(product));
  const auto zero_point = [&](std::size_t operand) {
    return static_cast<std::int64_t>(
        rule_kit::scalar_value(graph, graph.operand(product, operand)).value_or(0));
  };
  Attributes given = graph.attributes(product);
  given.set("filters", filters->size());
  given.set("x_zero_point", zero_point(2));
  given.set("y_zero_point", zero_point(7));
  given.set("output_dtype", onnx_code(result.dtype));
  ValueId x = graph.operand(product, 0);
  if (!graph.is<op::QLinearConv>(product)) {
    const Shape& rows = b.type(x).shape;
    x = rule_kit::reshaped(b, x, {kit::count_between(rows, 0, rows.size() - 1), rows.back(), 1, 1});
    given.set("kernel_shape", {1, 1});
  }
  const ValueId y =
      in_place_of(b, product, b.add(encoded_conv, {x, b.constant(*blocks)}, given).front());
  return y == ValueId::none ? y : rule_kit::reshaped(b, y, result.shape);
}

}  // namespace fusile::detail::lowering
