#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/builtin.hpp"

namespace decoding {

inline constexpr std::int64_t vocabulary = 24;
inline constexpr std::int64_t heads = 2;
inline constexpr std::int64_t head_width = 8;

/// A language model of one layer with seeded weights, spelt as exporters do. It takes `ids`,
/// `past.k` and `past.v`, and gives `logits`, `present.k` and `present.v`.
inline fusile::Graph language_model() {
  using fusile::Dim, fusile::DType, fusile::ValueId;
  constexpr std::int64_t width = heads * head_width;
  fusile::GraphBuilder b;
  const auto op = [&](const char* name, const std::vector<ValueId>& operands,
                      fusile::Attributes attributes = {}) {
    return b.add(*fusile::builtin_ops().find("", name), operands, std::move(attributes)).front();
  };
  const Dim tokens = Dim::symbol("tokens");
  const Dim past = Dim::symbol("past");
  const auto count = [&](const Dim& first, const Dim& end) {
    const auto number = [&](const Dim& dim) { return op("Squeeze", {b.integers({dim})}); };
    return op("Range", {number(first), number(end), number(1)});
  };

  const ValueId ids = b.input("ids", {1, tokens}, DType::int64);
  const ValueId positions = count(past, past + tokens);
  const ValueId x = op("Add", {op("Gather", {b.weights({vocabulary, width}), ids}),
                               op("Gather", {b.weights({512, width}), positions})});
  const auto projected = [&] {
    const ValueId rows = op("MatMul", {x, b.weights({width, width})});
    return op("Transpose", {op("Reshape", {rows, b.integers({1, tokens, heads, head_width})})},
              {{"perm", {0, 2, 1, 3}}});
  };
  const auto cached = [&](const std::string& name) {
    const ValueId earlier = b.input("past." + name, {1, heads, past, head_width});
    return op("Concat", {earlier, projected()}, {{"axis", 2}});
  };
  const ValueId keys = cached("k");
  const ValueId values = cached("v");

  const ValueId ahead =
      op("Greater", {count(0, past + tokens), op("Unsqueeze", {positions, b.integers({1})})});
  const ValueId mask = op("Where", {ahead, b.scalar(-HUGE_VAL), b.scalar(0)});
  const ValueId scores =
      op("MatMul", {projected(), op("Transpose", {keys}, {{"perm", {0, 1, 3, 2}}})});
  const ValueId weights = op("Softmax", {op("Add", {op("Mul", {scores, b.scalar(0.1)}), mask})});
  const ValueId mixed =
      op("Transpose", {op("MatMul", {weights, values})}, {{"perm", {0, 2, 1, 3}}});
  const ValueId y = op("Add", {x, op("Reshape", {mixed, b.integers({1, tokens, width})})});
  b.output("logits", op("MatMul", {y, b.weights({width, vocabulary})}));
  b.output("present.k", keys);
  b.output("present.v", values);
  return b.finish();
}

inline fusile::Tensor empty_cache() { return {fusile::DType::float32, {1, heads, 0, head_width}}; }

inline fusile::Tensor as_row(const std::vector<std::int64_t>& ids) {
  return {fusile::DType::int64, {1, std::ssize(ids)}, ids};
}

}  // namespace decoding
