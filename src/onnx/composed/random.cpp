// Every random operator, as one of the two that a graph has.
#include <array>

#include "families.hpp"
#include "fusile/ops/dtype_codes.hpp"

namespace fusile::detail::composed {
namespace {

/// Numbers in the shape of `like`. Nodes without a seed each draw from a stream of their own.
Term drawn(Composer& c, std::string_view op, const Term& like, DType dtype) {
  require_supported(!c.source().repeats,
                    {c.source().op, " would draw the same numbers in each step of its loop"});
  Attributes given = c.attributes({"high", "low", "mean", "scale", "seed"});
  given.set("dtype", onnx_code(dtype));
  if (!given.contains("seed")) given.set("stream", c.source().serial);
  return node(op, {like}, given);
}

Terms random_like(Composer& c) {
  return {drawn(c, c.source().op, c.operand(0), c.dtype("dtype", c.operand(0).dtype()))};
}

Terms random_of_shape(Composer& c) {
  const Term like = node("ConstantOfShape", {c.list(c.attributes({"shape"}).integers("shape"))});
  return {drawn(c, join_text(c.source().op, "Like"), like, c.dtype("dtype", DType::float32))};
}

Terms bernoulli(Composer& c) {
  const Term chances = cast(c.operand(0), accumulator_dtype(c.operand(0).dtype()));
  return {cast(drawn(c, "RandomUniformLike", chances, chances.dtype()) < chances,
               c.dtype("dtype", c.operand(0).dtype()))};
}

/// A sample is the count of classes whose running sum lies at or below a uniform number.
Terms multinomial(Composer& c) {
  const Term logits = cast(c.operand(0, 2), accumulator_dtype(c.operand(0).dtype()));
  const Term sums = unsqueeze(node("CumSum", {node("Softmax", {logits}), c.index(1)}), {1});
  const Term like = expand(logits.number(0),
                           {extent(logits, 0), c.index(c.integer("sample_size", 1)), c.index(1)});
  const Term levels = drawn(c, "RandomUniformLike", like, logits.dtype()) * slice(sums, 2, -1);
  const Term passed = node("LessOrEqual", {slice(sums, 2, 0, -1), levels});
  return {sum_along(cast(passed, c.dtype("dtype", DType::int32)), 2)};
}

}  // namespace

Family random_draws() {
  static constexpr auto all = std::to_array<Named>({{"Bernoulli", bernoulli},
                                                    {"Multinomial", multinomial},
                                                    {"RandomNormal", random_of_shape},
                                                    {"RandomNormalLike", random_like},
                                                    {"RandomUniform", random_of_shape},
                                                    {"RandomUniformLike", random_like}});
  return all;
}

}  // namespace fusile::detail::composed
