#include <numbers>

#include "contestants.hpp"
#include "fusile/graph/builder.hpp"
#include "operators.hpp"

namespace fusile::bench::real {
namespace {

/// How an exporter spells a transformer.
enum class Family : std::uint8_t { bert, gpt, clip, llama };

class Models {
 public:
  Graph build(std::size_t nodes) {
    while (b_.graph().node_count() < nodes) {
      for (const bool keras : {false, true}) {
        output(resnet(keras));
        output(mobile_net(keras));
      }
      for (const Family family : {Family::bert, Family::gpt, Family::clip, Family::llama}) {
        family_ = family;
        output(transformer());
      }
    }
    return b_.finish();
  }

 private:
  /// How often a value has another reader, a number is off, or a reduction has another axis.
  static constexpr double near_misses = 0.02;

  template <class Op>
  ValueId add(std::vector<ValueId> operands, Attributes attributes = {}) {
    if (schema_of<Op>.commutative && random_.chance(0.3)) std::swap(operands[0], operands[1]);
    const ValueId value = b_.add<Op>(operands, std::move(attributes));
    if (random_.chance(near_misses)) output(value);
    return value;
  }
  ValueId input(const Shape& shape) {
    return b_.input(detail::join_text("in", b_.graph().inputs().size()), shape);
  }
  void output(ValueId value) {
    b_.output(detail::join_text("out", b_.graph().output_count()), value);
  }
  ValueId number(double value) {
    return b_.scalar(random_.chance(near_misses) ? value * 1.01 : value);
  }
  ValueId last_axis() { return b_.integers({random_.chance(near_misses) ? -2 : -1}); }
  std::int64_t extent(ValueId x, std::size_t axis) { return b_.type(x).shape[axis].value(); }
  ValueId reshape(ValueId x, const Shape& shape) {
    return add<op::Reshape>({x, b_.integers(shape)});
  }
  ValueId transpose(ValueId x, const Extents& order) {
    return add<op::Transpose>({x}, {{"perm", order}});
  }
  ValueId cast(ValueId x, DType dtype) { return add<op::Cast>({x}, {{"to", onnx_code(dtype)}}); }
  ValueId silu(ValueId x) { return add<op::Mul>({x, add<op::Sigmoid>({x})}); }

  // Convolutional networks. Keras pads and adds biases apart, and changes the layout back and
  // forth.

  ValueId conv(ValueId x, std::int64_t channels, std::int64_t size = 1, std::int64_t stride = 1,
               std::int64_t groups = 1) {
    std::int64_t pad = size / 2;
    if (keras_ && pad != 0) {
      x = add<op::Pad>({x, b_.integers({0, 0, pad, pad, 0, 0, pad, pad})},
                       {{"mode", random_.chance(0.1) ? "reflect" : "constant"}});
      pad = 0;
    }
    x = add<op::Conv>(
        {x, b_.weights({channels, extent(x, 1) / groups, size, size})},
        {{"strides", {stride, stride}}, {"pads", {pad, pad, pad, pad}}, {"group", groups}});
    if (!keras_) return x;
    x = add<op::Add>({x, b_.weights({1, channels, 1, 1})});
    return transpose(transpose(x, {0, 2, 3, 1}), {0, 3, 1, 2});
  }

  ValueId normed(ValueId x) {
    const Extents channels{extent(x, 1)};
    return add<op::BatchNormalization>({x, b_.weights(channels), b_.weights(channels),
                                        b_.weights(channels), b_.weights(channels, 0.5, 2)},
                                       {{"epsilon", keras_ ? 1e-3F : 1e-5F}});
  }

  ValueId resnet(bool keras) {
    keras_ = keras;
    ValueId x = add<op::Relu>({normed(conv(input({1, 3, 224, 224}), 64, 7, 4))});
    std::int64_t width = 64;
    for (const int blocks : {3, 4, 6, 3}) {
      for (int block = 0; block < blocks; ++block) {
        const std::int64_t stride = block == 0 && width != 64 ? 2 : 1;
        ValueId y = add<op::Relu>({normed(conv(x, width))});
        y = add<op::Relu>({normed(conv(y, width, 3, stride))});
        y = normed(conv(y, 4 * width));
        x = add<op::Relu>(
            {add<op::Add>({y, block == 0 ? normed(conv(x, 4 * width, 1, stride)) : x})});
      }
      width *= 2;
    }
    return x;
  }

  ValueId mobile_activation(ValueId x, bool late) {
    const auto relu6 = [&](ValueId y) { return add<op::Clip>({y, number(0), number(6)}); };
    if (!keras_) {
      return late ? add<op::Mul>({x, add<op::HardSigmoid>({x}, {{"alpha", 1.0F / 6}})}) : silu(x);
    }
    if (!late) return relu6(add<op::Relu>({x}));
    return add<op::Mul>({add<op::Mul>({x, relu6(add<op::Add>({x, number(3)}))}), number(1.0 / 6)});
  }

  ValueId mobile_net(bool keras) {
    keras_ = keras;
    ValueId x = mobile_activation(normed(conv(input({1, 3, 224, 224}), 16, 3, 2)), false);
    for (const std::int64_t width : {24, 40, 80, 112, 160}) {
      for (int block = 0; block < 3; ++block) {
        const std::int64_t wide = 6 * extent(x, 1);
        ValueId y = mobile_activation(normed(conv(x, wide)), width > 40);
        y = mobile_activation(normed(conv(y, wide, 3, block == 0 ? 2 : 1, wide)), width > 40);
        ValueId gate =
            add<op::Relu>({conv(add<op::ReduceMean>({y, b_.integers({2, 3})}), wide / 4)});
        gate = add<op::HardSigmoid>({conv(gate, wide)}, {{"alpha", 1.0F / 6}});
        y = normed(conv(add<op::Mul>({y, gate}), width));
        x = block == 0 ? y : add<op::Add>({y, x});
      }
    }
    return x;
  }

  // Transformers.

  static constexpr std::int64_t tokens = 128;

  ValueId linear(ValueId x, std::int64_t width) {
    const DType dtype = b_.type(x).dtype;
    const std::int64_t depth = extent(x, 2);
    if (family_ == Family::gpt) x = reshape(x, {tokens, depth});
    x = add<op::MatMul>({x, b_.weights({depth, width}, -1, 1, dtype)});
    if (family_ != Family::llama) x = add<op::Add>({x, b_.weights({width}, -1, 1, dtype)});
    return family_ == Family::gpt ? reshape(x, {1, tokens, width}) : x;
  }

  ValueId root_mean_square(ValueId x) {
    const ValueId square =
        family_ == Family::gpt ? add<op::Mul>({x, x}) : add<op::Pow>({x, number(2)});
    return add<op::Sqrt>(
        {add<op::Add>({add<op::ReduceMean>({square, last_axis()}), number(1e-5)})});
  }

  ValueId norm(ValueId x) {
    const Extents width{extent(x, 2)};
    if (family_ == Family::llama) {
      x = cast(x, DType::float32);
      x = add<op::Mul>({x, add<op::Div>({number(1), root_mean_square(x)})});
      return add<op::Mul>({b_.weights(width), cast(x, DType::float32)});
    }
    x = add<op::Sub>({x, add<op::ReduceMean>({x, last_axis()})});
    x = add<op::Div>({x, root_mean_square(x)});
    return add<op::Add>({add<op::Mul>({x, b_.weights(width)}), b_.weights(width)});
  }

  ValueId rotary(ValueId x) {
    const auto half = [&](std::int64_t start) {
      return add<op::Slice>({x, b_.integers({start}), b_.integers({start + 32}), b_.integers({3})});
    };
    const ValueId turned = add<op::Concat>({add<op::Neg>({half(32)}), half(0)}, {{"axis", 3}});
    return add<op::Add>({add<op::Mul>({x, cosines_}), add<op::Mul>({turned, sines_})});
  }

  ValueId softmax(ValueId x) {
    if (family_ != Family::gpt) return add<op::Softmax>({x});
    const ValueId exp = add<op::Exp>({add<op::Sub>({x, add<op::ReduceMax>({x, last_axis()})})});
    return add<op::Div>({exp, add<op::ReduceSum>({exp, last_axis()})});
  }

  ValueId attention(ValueId x, ValueId mask) {
    const std::int64_t width = extent(x, 2);
    // CLIP is in mixed precision, with the pairs of casts that a converter leaves.
    const bool mixed = family_ == Family::clip;
    const auto narrow = [&](ValueId y) { return mixed ? cast(y, DType::float16) : y; };
    const auto wide = [&](ValueId y) { return mixed ? cast(y, DType::float32) : y; };
    x = narrow(x);
    const auto heads = [&](bool turns) {
      const ValueId y = transpose(
          reshape(narrow(wide(linear(x, width))), {1, tokens, width / 64, 64}), {0, 2, 1, 3});
      return turns && family_ == Family::llama ? rotary(y) : y;
    };
    ValueId y = wide(add<op::MatMul>({heads(true), transpose(heads(true), {0, 1, 3, 2})}));
    y = add<op::Div>({y, number(8)});
    if (family_ == Family::gpt) y = add<op::Div>({y, number(1)});
    y = add<op::MatMul>({narrow(softmax(add<op::Add>({y, mask}))), heads(false)});
    return wide(linear(reshape(transpose(y, {0, 2, 1, 3}), {1, tokens, width}), width));
  }

  ValueId activation(ValueId x) {
    if (family_ == Family::clip) {
      return add<op::Mul>({x, add<op::Sigmoid>({add<op::Mul>({x, number(1.702)})})});
    }
    if (family_ == Family::bert) {
      const ValueId erf = add<op::Erf>({add<op::Div>({x, number(std::numbers::sqrt2)})});
      return add<op::Mul>({add<op::Mul>({x, add<op::Add>({erf, number(1)})}), number(0.5)});
    }
    ValueId y = add<op::Mul>({add<op::Pow>({x, number(3)}), number(op::Gelu::cubic_scale)});
    y = add<op::Tanh>({add<op::Mul>({add<op::Add>({x, y}), number(op::Gelu::tanh_scale)})});
    return add<op::Mul>({add<op::Mul>({x, number(0.5)}), add<op::Add>({y, number(1)})});
  }

  ValueId transformer() {
    const std::int64_t width = 256 * random_.integer(2, 4);
    ValueId x = input({1, tokens, width});
    const ValueId mask = input({1, 1, tokens, tokens});
    if (family_ == Family::llama) {
      cosines_ = input({tokens, 64});
      sines_ = input({1, tokens, 64});
    }
    for (int layer = 0; layer < 12; ++layer) {
      x = add<op::Add>({x, attention(norm(x), mask)});
      const ValueId y = norm(x);
      const ValueId up = linear(y, 4 * width);
      const ValueId hidden = family_ == Family::llama
                                 ? add<op::Mul>({silu(linear(y, 4 * width)), up})
                                 : activation(up);
      x = add<op::Add>({x, linear(hidden, width)});
    }
    return norm(x);
  }

  GraphBuilder b_;
  Random random_{1};
  bool keras_ = false;
  Family family_ = Family::bert;
  ValueId cosines_ = ValueId::none;
  ValueId sines_ = ValueId::none;
};

}  // namespace

Graph models(std::size_t nodes) { return Models().build(nodes); }

}  // namespace fusile::bench::real
