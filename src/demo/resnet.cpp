#include "resnet.hpp"

#include <array>
#include <cmath>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/activation.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/convolution.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/normalization.hpp"
#include "fusile/ops/pooling.hpp"
#include "fusile/ops/shape.hpp"

namespace fusile::demo {
namespace {

/// Weights of this size keep the activations about as large as they were.
ValueId layer_weights(GraphBuilder& b, const Extents& extents, std::int64_t fan_in) {
  const double limit = std::sqrt(3.0 / static_cast<double>(fan_in));
  return b.weights(extents, -limit, limit);
}

ValueId conv_norm(GraphBuilder& b, ValueId x, std::int64_t filters, std::int64_t kernel,
                  std::int64_t stride = 1) {
  const std::int64_t channels = b.type(x).shape[1].value();
  const ValueId y = b.add<op::Conv>(
      {x, layer_weights(b, {filters, channels, kernel, kernel}, channels * kernel * kernel)},
      {{"strides", {stride, stride}}, {"pads", Extents(4, kernel / 2)}});
  const auto about = [&](double middle) {
    return b.weights({filters}, middle - 0.1, middle + 0.1);
  };
  return b.add<op::BatchNormalization>({y, about(1), about(0), about(0), about(1)});
}

ValueId bottleneck(GraphBuilder& b, ValueId x, std::int64_t width, std::int64_t stride) {
  ValueId y = b.add<op::Relu>({conv_norm(b, x, width, 1)});
  y = b.add<op::Relu>({conv_norm(b, y, width, 3, stride)});
  y = conv_norm(b, y, 4 * width, 1);
  const ValueId shortcut = b.type(x) == b.type(y) ? x : conv_norm(b, x, 4 * width, 1, stride);
  return b.add<op::Relu>({b.add<op::Add>({y, shortcut})});
}

}  // namespace

Graph resnet50(std::int64_t side) {
  GraphBuilder b;
  ValueId x = b.input("image", {Dim::symbol("batch"), 3, side, side});
  x = b.add<op::Relu>({conv_norm(b, x, 64, 7, 2)});
  x = b.add<op::MaxPool>({x},
                         {{"kernel_shape", {3, 3}}, {"strides", {2, 2}}, {"pads", {1, 1, 1, 1}}});
  for (std::int64_t width = 64; const int blocks : std::array{3, 4, 6, 3}) {
    for (int block = 0; block < blocks; ++block)
      x = bottleneck(b, x, width, block == 0 && width > 64 ? 2 : 1);
    width *= 2;
  }
  x = b.add<op::Flatten>({b.add<op::GlobalAveragePool>({x})});
  x = b.add<op::MatMul>({x, layer_weights(b, {2048, 1000}, 2048)});
  b.output("logits", b.add<op::Add>({x, b.weights({1000})}));
  return b.finish();
}

}  // namespace fusile::demo
