// Products, pools, reductions and resizing. A bare number is that of a field of the options.
#include <algorithm>
#include <cmath>

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/views.hpp"
#include "fusile/ops/dtype_codes.hpp"
#include "importer.hpp"

namespace fusile::detail::tflite {
namespace {

constexpr Form pictures = Form::channels_first;

/// Two fields that give a width and then a height, as a height and a width.
Extents height_and_width(const Importer& b, int field, std::int32_t fallback = 0) {
  return {b.options().number(field + 1, fallback), b.options().number(field, fallback)};
}

bool pads_same(const Importer& b) { return !b.options().flag(0); }

Attributes window_of(const Importer& b) {
  return {{"auto_pad", pads_same(b) ? "SAME_UPPER" : "VALID"}, {"strides", height_and_width(b, 1)}};
}

ValueId picture(Importer& b, std::size_t input) {
  kit::require(b.shape_of(input).size() == 4, {"its input ", input, " must have 4 axes"});
  return b.stored(input, pictures);
}

/// The real operands of a product: `x`, which is input `x_at` as stored, the weights with their
/// axes in `order`, and the bias if there is one.
std::vector<ValueId> factors(Importer& b, ValueId x, std::size_t x_at, const Extents& order,
                             std::size_t bias_at) {
  ValueId w = b.transposed(b.stored(1), order);
  std::optional<Grid> w_grid = b.input(1).grid;
  if (w_grid && w_grid->scales.size() > 1)
    w_grid->axis = std::find(order.begin(), order.end(), w_grid->axis) - order.begin();
  if (!b.input(x_at).grid || !w_grid) {
    std::vector operands{x, w_grid ? b.dequantized(w, *w_grid, true) : w};
    if (b.has(bias_at)) operands.push_back(b.real(bias_at));
    return operands;
  }
  const auto [x_scale, x_zero] = sole_grid(b.input(x_at));
  // A channel whose weights are all zero may have no scale. Its bias then counts for nothing.
  for (double& scale : w_grid->scales) scale = std::max(scale, 0x1p-59);
  std::vector operands{b.dequantized(x, {{x_scale}, {x_zero}}), b.dequantized(w, *w_grid)};
  if (!b.has(bias_at)) return operands;
  // The kernels add the bias to the sums, whatever scale the file gives it.
  Grid sums{w_grid->scales, Numbers(w_grid->scales.size())};
  for (double& scale : sums.scales) scale *= x_scale;
  operands.push_back(b.dequantized(b.stored(bias_at), sums));
  return operands;
}

void convolution(Importer& b) {
  const bool depthwise = b.name() == "DEPTHWISE_CONV_2D";
  const int shift = depthwise ? 1 : 0;  // Its options have one more field.
  const ValueId x = picture(b, 0);
  const auto operands = factors(b, x, 0, depthwise ? Extents{3, 0, 1, 2} : Extents{0, 3, 1, 2}, 2);
  const Extents channels = to_extents({b.type(x).shape[1], b.type(operands[1]).shape[1]});
  Attributes given = window_of(b);
  given.set("dilations", height_and_width(b, 4 + shift, 1));
  given.set("group", channels[0] / std::max<std::int64_t>(channels[1], 1));
  b.give(b.node("Conv", operands, given), pictures, b.activation(3 + shift));
}

void transposed_convolution(Importer& b) {
  const Extents asked = b.known(0);
  kit::require(asked.size() == 4, {"its output shape must have 4 extents"});
  const ValueId x = picture(b, 2);
  const auto operands = factors(b, x, 2, {3, 0, 1, 2}, 3);
  const Extents strides = height_and_width(b, 1);
  Extents pads(4);
  Extents extra(2);
  for (const std::size_t axis : {0, 1}) {
    const Extents known =
        to_extents({b.type(x).shape[axis + 2], b.type(operands[1]).shape[axis + 2]});
    const auto [from, kernel, to, stride] =
        std::array{known[0], known[1], asked[axis + 1], strides[axis]};
    kit::require(stride > 0, {"strides cannot be ", strides});
    // The padding is that of the convolution which goes the other way.
    const std::int64_t windows = (to + stride - (pads_same(b) ? 1 : kernel)) / stride;
    pads[axis] = std::max<std::int64_t>(((windows - 1) * stride) + kernel - to, 0) / 2;
    const std::int64_t excess = checked_mul(from - 1, stride) + kernel - pads[axis] - to;
    pads[axis + 2] = std::max<std::int64_t>(excess, 0);
    extra[axis] = pads[axis + 2] - excess;
  }
  b.give(b.node("ConvTranspose", operands,
                {{"output_padding", extra}, {"pads", pads}, {"strides", strides}}),
         pictures, b.activation(3));
}

/// Its kernel alone rounds once, which no float operator between quantisations could say.
ValueId quantized_fully_connected(Importer& b, ValueId x, const Grid& weights) {
  kit::require_supported(weights.axis == 0, {"its weights' scales must run along its outputs"});
  const auto [x_scale, x_zero] = b.parameters(b.input(0));
  const auto [w_scale, w_zero] = b.parameters(weights, b.input(1).dtype);
  const auto [y_scale, y_zero] = b.parameters(b.output());
  const ValueId bias =
      b.has(2) ? b.stored(2)
               : b.node("Expand", {b.scalar(0, DType::int32), b.integers({b.shape_of(1)[0]})});
  return b.node("QLinearGemm",
                {x, x_scale, x_zero, b.transposed(b.stored(1), {1, 0}), w_scale, w_zero, y_scale,
                 y_zero, bias},
                {{"rounds_once", 1}});
}

void fully_connected(Importer& b) {
  kit::require_supported(!b.options().flag(1), {"shuffled weights are not supported"});
  const Shape weights = b.shape_of(1);
  kit::require(weights.size() == 2, {"its weights must have 2 axes"});
  ValueId x = b.stored(0);
  const Shape& shape = b.type(x).shape;
  if (!b.options().flag(2) && (shape.size() != 2 || shape[1] != weights[1]))
    x = b.node("Reshape", {x, b.integers({-1, weights[1]})});
  if (const std::optional<Grid>& grid = b.input(1).grid; grid && b.input(0).grid)
    return b.give_stored(b.activated(quantized_fully_connected(b, x, *grid), b.activation(0)));
  const auto operands = factors(b, x, 0, {1, 0}, 2);
  const ValueId y = b.node("MatMul", {operands[0], operands[1]});
  b.give(b.has(2) ? b.node("Add", {y, operands[2]}) : y, Form::as_filed, b.activation(0));
}

void batch_matmul(Importer& b) {
  std::vector<ValueId> operands;
  for (const int side : {0, 1}) {
    const std::size_t rank = b.shape_of(side).size();
    kit::require(rank >= 2, {"its inputs must be matrices"});
    ValueId matrix = b.real(side);
    if (b.options().flag(side)) {
      const kit::Axes order = kit::axes_last(rank, {rank - 2});
      matrix = b.transposed(matrix, {order.begin(), order.end()});
    }
    operands.push_back(matrix);
  }
  b.give(b.node("MatMul", operands));
}

void pool(Importer& b) {
  Attributes given = window_of(b);
  given.set("kernel_shape", height_and_width(b, 3));
  const ValueId x = picture(b, 0);
  if (b.name() == "MAX_POOL_2D")
    return b.give_stored(b.activated(b.node("MaxPool", {x}, given), b.activation(5)), pictures);
  // The kernel averages the integers as they are.
  const ValueId real = b.output().grid ? b.dequantized(x, *b.output().grid) : x;
  b.give(b.node("AveragePool", {real}, given), pictures, b.activation(5));
}

void reduction(Importer& b, std::string_view op) {
  const std::size_t rank = b.shape_of(0).size();
  const bool keeps_axes = b.options().flag(0);
  Extents axes = b.known(1);
  for (std::int64_t& axis : axes) axis = axis_in(Form::as_filed, axis, rank);
  std::sort(axes.begin(), axes.end());
  axes.erase(std::unique(axes.begin(), axes.end()), axes.end());
  const Form form = keeps_axes || axes == Extents{1, 2} ? b.form_of(0) : Form::as_filed;
  for (std::int64_t& axis : axes) axis = axis_in(form, axis, rank);
  b.give(b.node(op, {b.real(0, form), b.list(axes)},
                {{"keepdims", keeps_axes}, {"noop_with_empty_axes", 1}}),
         keeps_axes ? form : Form::as_filed);
}

void position_of(Importer& b, std::string_view op) {
  const Extents axis = b.known(1);
  kit::require(axis.size() == 1, {"it takes one axis"});
  const ValueId places = b.node(op, {b.stored(0)}, {{"axis", axis[0]}, {"keepdims", 0}});
  b.give_stored(b.node("Cast", {places}, {{"to", onnx_code(b.output().dtype)}}));
}

void along_channels(Importer& b, std::string_view op, ValueId x,
                    Activation activation = Activation::none) {
  const Form form = b.form_of(0);
  b.give(b.node(op, {x}, {{"axis", axis_in(form, -1, b.type(x).rank())}}), form, activation);
}

void softmax(Importer& b) {
  const Form form = b.form_of(0);
  const double beta = b.options().number<float>(0);
  ValueId x = b.stored(0, form);
  if (b.input(0).grid) {
    const auto [scale, zero] = sole_grid(b.input(0));
    x = b.dequantized(x, {{scale * beta}, {zero}});
  } else if (beta != 1) {
    x = b.node("Mul", {x, b.scalar(beta, b.type(x).dtype)});
  }
  along_channels(b, "Softmax", x);
}

/// How a picture is resized. `first` is the field of `align_corners`.
struct Resizing {
  Resizing(Importer& b, int first)
      : x(picture(b, 0)),
        from(to_extents({b.type(x).shape[2], b.type(x).shape[3]})),
        to(b.known(1)),
        corners(b.options().flag(first)),
        centres(b.options().flag(first + 1)) {
    constexpr std::int64_t largest = 1 << 20;
    const auto is_ordinary = [](std::int64_t extent) { return extent > 0 && extent <= largest; };
    kit::require(to.size() == 2 && std::all_of(to.begin(), to.end(), is_ordinary) &&
                     std::all_of(from.begin(), from.end(), is_ordinary),
                 {"cannot resize ", from, " to ", to});
    kit::require_supported(!corners || !centres, {"it cannot align both corners and centres"});
  }

  /// The lengths, in the input and in the result, whose ratio is the step.
  [[nodiscard]] std::array<std::int64_t, 2> spans(std::size_t axis) const {
    const std::int64_t less = corners && to[axis] > 1 ? 1 : 0;
    return {from[axis] - less, to[axis] - less};
  }

  ValueId as_onnx(Importer& b, const char* mode) const {
    return b.node("Resize", {x, ValueId::none, ValueId::none, b.list(to)},
                  {{"axes", {2, 3}},
                   {"coordinate_transformation_mode", corners   ? "align_corners"
                                                      : centres ? "half_pixel"
                                                                : "asymmetric"},
                   {"mode", mode},
                   {"nearest_mode", corners || centres ? "round_prefer_ceil" : "floor"}});
  }

  ValueId x;
  Extents from;
  Extents to;
  bool corners;
  bool centres;
};

void bilinear_resize(Importer& b) {
  const Resizing how(b, 2);
  const DType dtype = b.type(how.x).dtype;
  if (is_float(dtype)) return b.give_stored(how.as_onnx(b, "linear"), pictures);
  // The kernels for signed integers step in 1,024ths of a pixel, and so drift.
  constexpr std::int64_t pixel = 1024;
  kit::Reals origins(4);
  kit::Reals steps(4, 1);
  for (const std::size_t axis : {0, 1}) {
    const auto [from, to] = how.spans(axis);
    const std::int64_t step = ((pixel * from) + (to / 2)) / to;
    const std::int64_t half = step / 2;
    const bool drifts = is_signed_integer(dtype);
    steps[axis + 2] = drifts ? static_cast<double>(step) / pixel
                             : static_cast<double>(from) / static_cast<double>(to);
    if (how.centres)
      origins[axis + 2] = (drifts ? static_cast<double>(half) / pixel : steps[axis + 2] / 2) - 0.5;
  }
  const ValueId one = b.scalar(1);
  const ValueId zero = b.scalar(0, dtype);
  b.give_stored(
      b.node("QLinearResize", {how.x, one, zero, one, zero},
             {{"origins", origins}, {"sizes", {-1, -1, how.to[0], how.to[1]}}, {"steps", steps}}),
      pictures);
}

void nearest_resize(Importer& b) {
  const Resizing how(b, 0);
  const ValueId y = how.as_onnx(b, "nearest");
  // The kernel's float32 arithmetic now and then picks the neighbour of the pixel that ONNX does.
  std::array<Extents, 2> picks;
  bool agrees = true;
  for (const std::size_t axis : {0, 1}) {
    const auto [from, to] = how.spans(axis);
    const float step = static_cast<float>(from) / static_cast<float>(to);
    for (std::int64_t at = 0; at < how.to[axis]; ++at) {
      const float place = (static_cast<float>(at) + (how.centres ? 0.5F : 0)) * step;
      picks[axis].push_back(std::min(
          static_cast<std::int64_t>(how.corners ? std::round(place) : place), how.from[axis] - 1));
      const std::int64_t exact = ((2 * at * from) + (how.centres   ? from
                                                     : how.corners ? to
                                                                   : 0)) /
                                 (2 * to);
      agrees = agrees && picks[axis].back() == std::min(exact, how.from[axis] - 1);
    }
  }
  if (agrees) return b.give_stored(y, pictures);
  const ValueId rows = b.node("Gather", {how.x, b.list(picks[0])}, {{"axis", 2}});
  b.give_stored(b.node("Gather", {rows, b.list(picks[1])}, {{"axis", 3}}), pictures);
}

}  // namespace

Conversions layer_conversions() {
  return {
      {"CONV_2D", convolution},
      {"DEPTHWISE_CONV_2D", convolution},
      {"TRANSPOSE_CONV", transposed_convolution},
      {"FULLY_CONNECTED", fully_connected},
      {"BATCH_MATMUL", batch_matmul},
      {"AVERAGE_POOL_2D", pool},
      {"MAX_POOL_2D", pool},
      {"MEAN", [](Importer& b) { reduction(b, "ReduceMean"); }},
      {"SUM", [](Importer& b) { reduction(b, "ReduceSum"); }},
      {"REDUCE_MAX", [](Importer& b) { reduction(b, "ReduceMax"); }},
      {"REDUCE_MIN", [](Importer& b) { reduction(b, "ReduceMin"); }},
      {"REDUCE_PROD", [](Importer& b) { reduction(b, "ReduceProd"); }},
      {"ARG_MAX", [](Importer& b) { position_of(b, "ArgMax"); }},
      {"ARG_MIN", [](Importer& b) { position_of(b, "ArgMin"); }},
      {"SOFTMAX", softmax},
      {"LOG_SOFTMAX",
       [](Importer& b) { along_channels(b, "LogSoftmax", b.real(0, b.form_of(0))); }},
      {"L2_NORMALIZATION",
       [](Importer& b) {
         along_channels(b, "LpNormalization", b.real(0, b.form_of(0)), b.activation(0));
       }},
      {"RESIZE_BILINEAR", bilinear_resize},
      {"RESIZE_NEAREST_NEIGHBOR", nearest_resize},
  };
}

}  // namespace fusile::detail::tflite
