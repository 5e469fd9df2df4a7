#include "workload.hpp"

#include "fusile/graph/builder.hpp"
#include "operators.hpp"

namespace fusile::bench {
namespace {

class AxisBlocks {
 public:
  Graph tile(std::size_t nodes) {
    Random random(1);
    ValueId x = b_.input("x", {8});
    mask_ = b_.input("mask", {8});
    while (b_.graph().node_count() < nodes) {
      switch (random.integer(0, 5)) {
        case 0: x = bert_layer(x); break;
        case 1: x = llama_layer(x); break;
        case 2:
        case 3: x = inverted_residual(x); break;
        default: x = bottleneck(x, random.chance(0.25));
      }
    }
    b_.output("y", x);
    return b_.finish();
  }

 private:
  /// Operands that are left out are weights.
  template <class Op>
  ValueId add(auto... given) {
    std::vector<ValueId> operands{given...};
    while (operands.size() < Op::operands.size()) operands.push_back(b_.constant(weights_));
    return b_.add<Op>(operands);
  }

  ValueId conv_norm(ValueId x) { return add<op::BatchNorm>(add<op::Conv>(x)); }
  ValueId linear(ValueId x) { return add<op::Add>(b_.constant(weights_), add<op::MatMul>(x)); }
  ValueId heads(ValueId x) { return add<op::Transpose>(add<op::Reshape>(x)); }
  ValueId merged(ValueId x) { return add<op::Reshape>(add<op::Transpose>(x)); }
  ValueId silu(ValueId x) { return add<op::Mul>(x, add<op::Sigmoid>(x)); }

  ValueId bottleneck(ValueId x, bool projects) {
    const ValueId y = conv_norm(add<op::Relu>(conv_norm(add<op::Relu>(conv_norm(x)))));
    return add<op::Relu>(add<op::Add>(y, projects ? conv_norm(x) : x));
  }

  ValueId inverted_residual(ValueId x) {
    const ValueId y = silu(add<op::Conv>(silu(add<op::Conv>(x))));
    const ValueId gate = add<op::Conv>(silu(add<op::Conv>(add<op::ReduceMean>(y))));
    return add<op::Add>(add<op::Conv>(add<op::Mul>(y, add<op::Sigmoid>(gate))), x);
  }

  ValueId root_mean_square(ValueId x) {
    return add<op::Sqrt>(add<op::Add>(add<op::ReduceMean>(add<op::Pow>(x))));
  }

  ValueId layer_norm(ValueId x) {
    const ValueId centred = add<op::Sub>(x, add<op::ReduceMean>(x));
    return add<op::Add>(add<op::Mul>(add<op::Div>(centred, root_mean_square(centred))));
  }

  ValueId bert_layer(ValueId x) {
    const ValueId q = heads(linear(x));
    const ValueId k = heads(linear(x));
    const ValueId v = heads(linear(x));
    const ValueId scores = add<op::Add>(add<op::Div>(add<op::MatMul>(q, k)), mask_);
    const ValueId context = merged(add<op::MatMul>(add<op::Softmax>(scores), v));
    const ValueId y = layer_norm(add<op::Add>(linear(context), x));
    const ValueId up = linear(y);
    const ValueId gelu =
        add<op::Mul>(add<op::Mul>(up, add<op::Add>(add<op::Erf>(add<op::Div>(up)))));
    return layer_norm(add<op::Add>(linear(gelu), y));
  }

  ValueId rms_norm(ValueId x) {
    const ValueId normed = add<op::Mul>(x, add<op::Reciprocal>(root_mean_square(x)));
    return add<op::Mul>(b_.constant(weights_), normed);
  }

  ValueId rotary(ValueId x) {
    const ValueId straight = add<op::Mul>(x, mask_);
    const ValueId low = add<op::Slice>(x);
    const ValueId turned = add<op::Concat>(add<op::Neg>(add<op::Slice>(x)), low);
    return add<op::Add>(straight, add<op::Mul>(turned, mask_));
  }

  ValueId llama_layer(ValueId x) {
    const ValueId normed = rms_norm(x);
    const ValueId q = add<op::Mul>(rotary(heads(add<op::MatMul>(normed))));
    const ValueId k = add<op::Mul>(heads(rotary(heads(add<op::MatMul>(normed)))));
    const ValueId v = heads(add<op::MatMul>(normed));
    const ValueId weights = add<op::Softmax>(add<op::Add>(add<op::MatMul>(q, k), mask_));
    const ValueId y = add<op::Add>(x, add<op::MatMul>(merged(add<op::MatMul>(weights, v))));
    const ValueId hidden = rms_norm(y);
    const ValueId gate = silu(add<op::MatMul>(hidden));
    return add<op::Add>(y, add<op::MatMul>(add<op::Mul>(gate, add<op::MatMul>(hidden))));
  }

  GraphBuilder b_;
  Constant weights_ = Tensor(DType::float32, {8});
  ValueId mask_ = ValueId::none;
};

}  // namespace

Graph tiled_graph(std::size_t nodes) { return AxisBlocks().tile(nodes); }

}  // namespace fusile::bench
