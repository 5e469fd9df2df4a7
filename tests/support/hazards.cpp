#include "support/hazards.hpp"

#include <array>
#include <cmath>
#include <memory>
#include <numbers>

#include "fusile/ops/dtype_codes.hpp"

namespace fusile::test {
namespace {

using Outputs = std::vector<ValueId>;

/// Each method builds one hazard and returns its outputs. Its comment says what the trap is.
class HazardBuilder : public ExampleBuilder {
 public:
  HazardBuilder(std::uint64_t seed, std::int64_t scale) : ExampleBuilder(seed), n_(scale) {}

  // Folding into convolutions and products.

  /// The norm's shift never reaches the padding, so it is no bias.
  Outputs bn_before_padded_conv() { return {padded_conv(batch_norm(image()))}; }

  /// The vector is as long as the channels are many, but runs along the width.
  Outputs conv_add_along_width() {
    return {op("Relu", {op("Add", {padded_conv(data({1, 3, 7 * n_ * n_, 4})), weights({4})})})};
  }

  /// The caller wants the value from before the norm too.
  Outputs conv_bn_middle_is_output() {
    const ValueId y = padded_conv(image());
    return {op("Relu", {batch_norm(y)}), y};
  }

  /// The weights have a fallback, but the caller gives others.
  Outputs conv_bn_overridden_initializer() {
    Random random(1);
    const ValueId w = input("w", random_tensor(random, DType::float32, {4, 3, 3, 3}));
    give("w", random_tensor(random, DType::float32, {4, 3, 3, 3}));
    return {op("Relu", {batch_norm(op("Conv", {image(), w}))})};
  }

  /// Scaling the weights in place would give each convolution both scales.
  Outputs conv_bn_shared_weights() {
    const ValueId w = weights({4, 3, 3, 3});
    return {batch_norm(op("Conv", {image(), w})), batch_norm(op("Conv", {image(), w}))};
  }

  /// Both convolutions lack a bias and read one input, but each gets a bias of its own.
  Outputs conv_bn_siblings_without_bias() {
    const ValueId x = image();
    return {batch_norm(conv(x, 4, 3)), batch_norm(conv(x, 4, 3))};
  }

  /// The sum needs the value from before the Relu.
  Outputs conv_relu_second_reader() {
    const ValueId y = padded_conv(image());
    return {op("Add", {y, conv(op("Relu", {y}), 4, 1)})};
  }

  /// With groups, no one axis of these weights is the result's channel.
  Outputs convtranspose_grouped_bn() {
    return {batch_norm(op("ConvTranspose", {image(6), weights({6, 3, 2, 2}), weights({6})},
                          {{"group", 2}, {"strides", {2, 2}}}))};
  }

  /// The weights are square, so only the attributes say how to fold.
  Outputs gemm_alpha_beta_bn() {
    return {batch_norm(op("Gemm", {rows(6), weights({6, 6}), weights({6})},
                          {{"alpha", 0.75}, {"beta", -1.5}, {"transB", 1}}))};
  }

  /// This Transpose moves nothing, whether the weights are constant or not.
  Outputs gemm_identity_transpose() {
    const ValueId x = transpose(data({6 * n_, 6 * n_}), {0, 1});
    return {op("Gemm", {x, weights({6 * n_, 7}), weights({7})}),
            op("Gemm", {x, data({6 * n_, 7})})};
  }

  /// One addend raises the rank, and the other widens a single column.
  Outputs matmul_add_grows_result() {
    const ValueId x = rows(7);
    return {op("Add", {matmul(x, 5), weights({1, 1, 5})}), op("Add", {matmul(x, 1), weights({6})})};
  }

  /// A tensor of one element still broadcasts.
  Outputs one_element_raises_rank() {
    const ValueId x = rows(7);
    const auto cube = [&](double value) {
      return constant(Tensor(DType::float32, {1, 1, 1}, std::vector{value}));
    };
    return {op("Mul", {matmul(x, 5), cube(0.25)}), op("Tanh", {op("Add", {x, cube(0)})}),
            op("Mul", {x, cube(1)})};
  }

  // Padding.

  /// Explicit zeros count in the average, and the pool's own padding does not.
  Outputs pad_averagepool() {
    return {
        op("AveragePool", {padded(image())}, {{"kernel_shape", {3, 3}}}),
        op("AveragePool", {padded(image())}, {{"kernel_shape", {3, 3}}, {"pads", {1, 1, 1, 1}}})};
  }

  /// A convolution can only pad with zeros.
  Outputs pad_nonzero_conv() {
    const ValueId x = image();
    return {conv(padded(x, scalar(1.5)), 3, 3), conv(padded(x, ValueId::none, "reflect"), 3, 3)};
  }

  /// Explicit zeros beat negative data, which the pool's own padding never does.
  Outputs pad_zero_maxpool() {
    return {
        op("MaxPool", {padded(data({1, 2, 7 * n_, 6 * n_}, -3, -1))}, {{"kernel_shape", {3, 3}}})};
  }

  // Look-alikes.

  Outputs attention_softmax_over_queries() {
    const Extents heads{1, 2, 5 * n_, 4};
    const ValueId scores = op("MatMul", {data(heads), transpose(data(heads), {0, 1, 3, 2})});
    return {op("MatMul", {op("Softmax", {with("Mul", scores, 0.5)}, {{"axis", -2}}), data(heads)})};
  }

  /// One divides by 1.5; the other's factor is a vector that only begins with 0.5.
  Outputs gelu_near_miss_constants() {
    const Tensor factors(DType::float32, {4}, std::vector{0.5, 0.7, 0.3, 0.5});
    return {with("Mul", erf_gated(rows(4), 1.5), 0.5),
            op("Mul", {erf_gated(rows(4), std::numbers::sqrt2), constant(factors)})};
  }

  /// In float32, the mean of the squares less the square of the mean loses this variance. The
  /// elements are eighths, so that their mean is exact however it is summed.
  Outputs layernorm_large_mean() {
    Random random(2);
    const Extents extents{2, 3 * n_ * n_, 16};
    std::vector<double> values(element_count(extents));
    for (double& value : values) value = 1024 + (static_cast<double>(random.integer(-16, 16)) / 8);
    const ValueId x = data(Tensor(DType::float32, extents, values));
    return {scaled_and_shifted(over_root_mean(centred(x, {-1}), {-1}))};
  }

  /// The statistics run along the middle axis, but the scale and shift along the last.
  Outputs layernorm_middle_axis() {
    return {scaled_and_shifted(over_root_mean(centred(data({2 * n_ * n_, 6, 6}), {1}), {1}))};
  }

  Outputs layernorm_reversed_sub() {
    const ValueId x = rows(8);
    const ValueId reversed = op("Sub", {reduce("ReduceMean", x, {-1}), x});
    return {scaled_and_shifted(over_root_mean(reversed, {-1}))};
  }

  Outputs rmsnorm_fourth_power() {
    return {op("Mul", {over_root_mean(rows(8), {-1}, 4), weights({8})})};
  }

  /// Before opset 13, Softmax ran over its axis and all later ones together.
  Outputs softmax_opset11() {
    const ValueId x = op("Add", {data({2 * n_ * n_, 3, 5}), weights({5})});
    return {reshape(op("Softmax", {op("Flatten", {x})}), type(x).shape)};
  }

  // False identities.

  /// The integers in between drop the fraction.
  Outputs cast_round_trip() {
    const ValueId whole = op("Cast", {with("Mul", rows(8), 4)}, {{"to", onnx_code(DType::int32)}});
    return {with("Mul", op("Cast", {whole}, {{"to", onnx_code(DType::float32)}}), 0.25)};
  }

  /// Pairs that differ in an attribute, in the order of operands, or in the shape of equal bytes.
  Outputs cse_near_duplicates() {
    const ValueId x = data({n_ * n_, 4, 4});
    const ValueId y = data({n_ * n_, 4, 4});
    const Tensor row(DType::float32, {1, 4}, std::vector{0.4, 1.3, 0.7, -0.1});
    const auto leaky = [&](double alpha) { return op("LeakyRelu", {x}, {{"alpha", alpha}}); };
    const auto times = [&](const Tensor& factor) { return op("Mul", {x, constant(factor)}); };
    return {op("Add", {leaky(0.1), leaky(0.4)}), op("Mul", {op("Sub", {x, y}), op("Sub", {y, x})}),
            op("Add", {times(row), times(row.reshaped({4, 1}))})};
  }

  /// x - x and x * 0 need not be 0, nor x == x true.
  Outputs nan_inf_identities() {
    const Tensor row(DType::float32, {6}, std::vector<double>{1, NAN, HUGE_VAL, -2, -HUGE_VAL, 0});
    const ValueId x = data(Tensor(row.view().broadcast_to({5 * n_ * n_, 6})));
    const ValueId y = rows(6);
    return {op("Add", {op("Sub", {x, x}), y}), op("Add", {with("Mul", x, 0), y}),
            op("Where", {op("Equal", {x, x}), x, y})};
  }

  /// A negative lower bound, no upper bound, and a range wholly below zero.
  Outputs relu_clip_bounds() {
    return {op("Clip", {op("Relu", {rows(8)}), scalar(-1), scalar(1.5)}),
            op("Clip", {op("Relu", {rows(8)}), scalar(0.25)}),
            op("Relu", {op("Clip", {rows(8), scalar(-2), scalar(-0.5)})})};
  }

  Outputs split_concat_reordered() {
    const auto pieces = split(op("Tanh", {data({2, 9, 4 * n_ * n_})}), 1, {3, 3, 3});
    const ValueId joined = op("Concat", {pieces[0], pieces[2], pieces[1]}, {{"axis", 1}});
    return {op("Mul", {joined, weights({9, 1})})};
  }

  /// Transposes do not commute, and one without `perm` reverses all axes. A cube hides both.
  Outputs transpose_composition() {
    const Extents cube(3, 3 + n_);
    return {transpose(transpose(data(cube), {0, 2, 1}), {1, 2, 0}),
            matmul(op("Transpose", {data(cube)}), 3)};
  }

  /// A zero in a Reshape may mean "as before", and a product of no terms still gets its bias.
  Outputs zero_size_dims() {
    const ValueId empty = op("Reshape", {reshape(data({4, 0, 3}), {2, 6, -1}), integers({0, 0, 7})},
                             {{"allowzero", 1}});
    const ValueId product = op("MatMul", {rows(0), data({0, 5})});
    return {op("Relu", {empty}), op("Relu", {op("Add", {product, weights({5})})})};
  }

  // Grouping, slicing and memory.

  /// Taking the batch a slice at a time changes its mean.
  Outputs batch_mean_between_convs() {
    const ValueId y = op("Relu", {conv(data({8, 1, 4 * n_, 4 * n_}), 16, 3)});
    return {op("GlobalAveragePool", {conv(op("Relu", {centred(y, {0})}), 4, 1)})};
  }

  /// Either elementwise chain can be one kernel, but both together wait for each other.
  Outputs fusion_groups_form_cycle() {
    const ValueId a = op("Tanh", {rows(6)});
    const ValueId b = op("Sigmoid", {rows(6)});
    return {op("Add", {a, matmul(b, 6)}), op("Mul", {b, matmul(a, 6)})};
  }

  /// The branches read the product, which must therefore outlive the bias.
  Outputs if_captures_intermediate() {
    const ValueId product = matmul(rows(7), 5);
    const auto branch = [&](std::string_view name) {
      ExampleBuilder inner;
      const ValueId y = inner.op(name, {inner.input("product", type(product).shape)});
      return std::make_shared<const Graph>(inner.finish({}, {y}).graph);
    };
    return {op("Relu", {op("Add", {op("Identity", {product}), weights({5})})}),
            op("If", {data(Tensor(DType::boolean, {}, std::vector{1})), product},
               {{"then_branch", branch("Tanh")}, {"else_branch", branch("Neg")}})};
  }

  /// Relu is the view's only reader, but what lies behind the view is read later.
  Outputs inplace_through_view() {
    const ValueId y = matmul(data({4 * n_, 5}), 6 * n_);
    return {op("MatMul", {op("Relu", {reshape(y, {6 * n_, 4 * n_})}), y})};
  }

 private:
  ValueId image(std::int64_t channels = 3) { return data({1, channels, 6 * n_, 5 * n_}); }
  ValueId rows(std::int64_t width) { return data({5 * n_ * n_, width}); }
  ValueId padded_conv(ValueId x) { return conv(x, 4, 3, {{"pads", {1, 1, 1, 1}}}); }

  ValueId padded(ValueId x, ValueId fill = ValueId::none, const char* mode = "constant") {
    return op("Pad", {x, integers({0, 0, 1, 1, 0, 0, 1, 1}), fill}, {{"mode", mode}});
  }

  ValueId scaled_and_shifted(ValueId x) {
    const Extents last{extents(x).back()};
    return op("Add", {op("Mul", {x, weights(last)}), weights(last)});
  }

  std::int64_t n_;
};

struct Hazard {
  const char* name;
  Outputs (HazardBuilder::*build)();
};

#define FUSILE_HAZARD(NAME) \
  Hazard { #NAME, &HazardBuilder::NAME }

constexpr std::array all_hazards{
    FUSILE_HAZARD(attention_softmax_over_queries),
    FUSILE_HAZARD(batch_mean_between_convs),
    FUSILE_HAZARD(bn_before_padded_conv),
    FUSILE_HAZARD(cast_round_trip),
    FUSILE_HAZARD(conv_add_along_width),
    FUSILE_HAZARD(conv_bn_middle_is_output),
    FUSILE_HAZARD(conv_bn_overridden_initializer),
    FUSILE_HAZARD(conv_bn_shared_weights),
    FUSILE_HAZARD(conv_bn_siblings_without_bias),
    FUSILE_HAZARD(conv_relu_second_reader),
    FUSILE_HAZARD(convtranspose_grouped_bn),
    FUSILE_HAZARD(cse_near_duplicates),
    FUSILE_HAZARD(fusion_groups_form_cycle),
    FUSILE_HAZARD(gelu_near_miss_constants),
    FUSILE_HAZARD(gemm_alpha_beta_bn),
    FUSILE_HAZARD(gemm_identity_transpose),
    FUSILE_HAZARD(if_captures_intermediate),
    FUSILE_HAZARD(inplace_through_view),
    FUSILE_HAZARD(layernorm_large_mean),
    FUSILE_HAZARD(layernorm_middle_axis),
    FUSILE_HAZARD(layernorm_reversed_sub),
    FUSILE_HAZARD(matmul_add_grows_result),
    FUSILE_HAZARD(nan_inf_identities),
    FUSILE_HAZARD(one_element_raises_rank),
    FUSILE_HAZARD(pad_averagepool),
    FUSILE_HAZARD(pad_nonzero_conv),
    FUSILE_HAZARD(pad_zero_maxpool),
    FUSILE_HAZARD(relu_clip_bounds),
    FUSILE_HAZARD(rmsnorm_fourth_power),
    FUSILE_HAZARD(softmax_opset11),
    FUSILE_HAZARD(split_concat_reordered),
    FUSILE_HAZARD(transpose_composition),
    FUSILE_HAZARD(zero_size_dims),

};

#undef FUSILE_HAZARD

}  // namespace

std::vector<Example> hazards(std::int64_t scale) {
  std::vector<Example> examples;
  for (const auto& [name, build] : all_hazards) {
    HazardBuilder b(examples.size(), scale);
    examples.push_back(b.finish(name, (b.*build)()));
  }
  return examples;
}

}  // namespace fusile::test
