#include "fusile/ops/encoded_conv.hpp"

#include <algorithm>
#include <cmath>

#include "fusile/ops/detail/folding.hpp"
#include "fusile/ops/detail/integer_arithmetic.hpp"
#include "fusile/ops/detail/real_form.hpp"
#include "fusile/ops/dtype_codes.hpp"

namespace fusile::detail::kit {
namespace {

/// [filters, channels, kernel...]
Shape filters_shape(const Dim& channels, const Attributes& given) {
  Shape shape = to_shape(given.integers("kernel_shape"));
  shape.insert(shape.begin(),
               {positive_attribute(given, "filters"),
                divide_exactly(channels, positive_attribute(given, "group"), "the channels")});
  return shape;
}

RealForm as_plain_conv(const Signature& node) {
  return {{node.shape(0), filters_shape(node.shape(0)[1], node.attributes)}, node.attributes};
}

}  // namespace

TensorTypes Codec::infer(const Signature& node) const {
  const Attributes& given = node.attributes;
  const DType dtype = dtype_from_onnx_code(given.integer("output_dtype"));
  for (const auto& [type, zero] : {std::pair(node.dtype(0), given.integer("x_zero_point")),
                                   std::pair(dtype, given.integer("y_zero_point"))}) {
    require(is_narrow_integer(type), {"activations must be integers of 8 or 16 bits, not ", type});
    const auto [least, most] = limits_of<std::int64_t>(type);
    require(zero >= least && zero <= most, {"a zero point of ", type, " cannot be ", zero});
  }
  require_type(node, 1, DType::int8);
  require_rank(node, 1, 2, 2);
  require_shape(node, 1,
                {ceil_div(positive_attribute(given, "filters"), filters), node.shape(1)[1]});
  return {{dtype, convolution_shape(as_plain_conv(node).signature(), 1)}};
}

IndexMap Codec::index_map(const Signature& node) const {
  IndexMap map = convolution_map(as_plain_conv(node).signature(), 1);
  if (map.inputs[0][1].kind == AxisAccess::Kind::reduced) map.inputs[0][1] = AxisAccess::whole();
  map.inputs[1] = {AxisAccess::window(1, 1, 0, 1, filters), AxisAccess::whole()};
  return map;
}

void Codec::convolve(const Call& call, const Requantization& how) const {
  const InputTile& blocks = call.input(1);
  const OutputTile& y = call.output();
  Extents extents = to_extents(filters_shape(call.input(0).whole[1], call.attributes));
  extents[0] = y.extents[1];
  const auto length = static_cast<std::size_t>(count_between(extents, 1));
  const std::int64_t x_zero = call.attributes.integer("x_zero_point");
  Reals weights;
  Reals scales;
  Integers biases;
  for (std::int64_t block = 0; block < blocks.extents[0]; ++block) {
    const std::int64_t first = (blocks.origin[0] + block) * filters;
    const auto count = static_cast<std::size_t>(std::min(filters, y.whole[1] - first));
    const Tensor row(slice_at(blocks, {block}));
    const std::vector<Filter> decoded =
        decode({reinterpret_cast<const std::uint8_t*>(row.bytes().data()), row.bytes().size()},
               count, length);
    require(decoded.size() == count,
            {"the encoding decodes ", decoded.size(), " filters, not ", count});
    for (std::int64_t at = first; const Filter& filter : decoded) {
      require(filter.weights.size() == length,
              {"the encoding decodes ", filter.weights.size(), " weights, not ", length});
      const std::int64_t in_tile = at++ - y.origin[1];
      if (in_tile < 0 || in_tile >= y.extents[1]) continue;
      std::int64_t bias = std::clamp(filter.bias, INT64_MIN / 4, INT64_MAX / 4);
      for (const std::int16_t weight : filter.weights) {
        weights.push_back(weight);
        if (folds_zero_point) bias += x_zero * weight;
      }
      biases.push_back(bias);
      scales.push_back(
          std::ldexp(static_cast<double>(filter.scale.multiplier), -filter.scale.shift));
    }
  }

  // The rest is QLinearConv's arithmetic, on its operands.
  Reals x = read<double>(call.input(0));
  for (double& value : x) value -= static_cast<double>(x_zero);
  const Reals one{1};
  const Integers y_zero{call.attributes.integer("y_zero_point")};
  const auto all_of = [](const auto& values, const Extents& shape) {
    return InputTile::all_of(dense_view(values, shape));
  };
  const std::array operands{call.input(0),
                            all_of(one, {}),
                            InputTile(),
                            all_of(weights, extents),
                            all_of(scales, {extents[0]}),
                            InputTile(),
                            all_of(one, {}),
                            all_of(y_zero, {}),
                            all_of(biases, {extents[0]})};
  const Call plain{operands, call.outputs, call.attributes};
  requantize_products(plain, dense_view(kit::convolve(plain, x, 3, weights), y.extents), 1, how);
}

}  // namespace fusile::detail::kit
