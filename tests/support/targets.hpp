#pragma once

#include "failure.hpp"
#include "support/chips.hpp"

namespace fusile::test {

inline Program plan_for(const Target& target, const Example& example, CompileOptions options = {}) {
  options.bindings.inputs = example.inputs;
  return compile(target, example.graph, builtin_patterns(), options);
}

/// Shows that a chip's trait matters twice over: the plan made for `strict` is right, and the plan
/// made for `lax` faults on it. Gives the fault.
inline std::string fault_unless_planned_for(const Target& strict, const Target& lax,
                                            const Example& example) {
  check_simulates(example, plan_for(strict, example));
  detail::ProgramParts parts = plan_for(lax, example).parts();
  parts.target = strict;
  return failure(ErrorKind::fault, [&] { return Simulator(Program(parts)).run(example.inputs); });
}

/// Embeddings, masked attention and a feed-forward layer, as an exporter spells them.
inline Example transformer_layer() {
  constexpr std::int64_t tokens = 10;
  constexpr std::int64_t width = 24;
  ExampleBuilder b;
  const auto linear = [&](ValueId x, std::int64_t columns) {
    return b.op("Add", {b.matmul(x, columns), b.weights({columns})});
  };
  const auto normalized = [&](ValueId x) {
    return b.op("LayerNormalization", {x, b.weights({width}), b.weights({width})});
  };
  const ValueId ids = b.data({2, tokens}, -49, 49, DType::int64);
  const ValueId x = normalized(b.op("Gather", {b.weights({50, width}), ids}));
  const auto heads = [&](const Extents& order) {
    return b.transpose(b.reshape(linear(x, width), {2, tokens, 3, width / 3}), order);
  };
  const ValueId keep = b.op("Cast", {b.data({2, 1, 1, tokens}, 0, 4, DType::int64)}, {{"to", 9}});
  const ValueId mask = b.op("Where", {keep, b.scalar(0), b.scalar(-1e9)});
  const ValueId scores =
      b.with("Mul", b.op("MatMul", {heads({0, 2, 1, 3}), heads({0, 2, 3, 1})}), 0.35);
  const ValueId mixed =
      b.op("MatMul", {b.op("Softmax", {b.op("Add", {scores, mask})}), heads({0, 2, 1, 3})});
  const ValueId joined = b.reshape(b.transpose(mixed, {0, 2, 1, 3}), {2, tokens, width});
  const ValueId y = normalized(b.op("Add", {x, linear(joined, width)}));
  return b.finish("transformer", {b.op("Add", {y, linear(b.op("Gelu", {linear(y, 40)}), width)})});
}

/// Strided, dilated, grouped and depthwise convolutions, a residual, pools and a classifier.
inline Example small_cnn() {
  const Extents same{1, 1, 1, 1};
  ExampleBuilder b;
  ValueId x = b.conv(b.data({2, 3, 23, 21}), 12, 3, {{"pads", same}, {"strides", {2, 2}}});
  x = b.op("MaxPool", {b.op("Relu", {b.batch_norm(x)})},
           {{"kernel_shape", {3, 3}}, {"pads", same}});
  ValueId y = b.op("Clip", {b.conv(x, 36, 1, {}, true), b.scalar(0), b.scalar(6)});
  y = b.conv(y, 36, 3, {{"pads", same}, {"group", 36}}, true);
  y = b.conv(y, 12, 3, {{"pads", {2, 2, 2, 2}}, {"dilations", {2, 2}}, {"group", 3}});
  x = b.op("Flatten", {b.op("GlobalAveragePool", {b.op("Add", {x, y})})});
  return b.finish("cnn",
                  {b.op("Gemm", {x, b.weights({5, 12}), b.weights({5})}, {{"transB", 1}}), y});
}

}  // namespace fusile::test
