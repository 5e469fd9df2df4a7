// ONNX Runtime's fused norms, activations and layers.
#include <array>

#include "families.hpp"

namespace fusile::detail::composed {
namespace {

constexpr double bert_epsilon = 1e-12;

Terms simplified_layer_norm(Composer& c) {
  return {node("RMSNormalization", {c.operand(0), c.operand(1)},
               c.attributes({"axis", "epsilon", "stash_type"}))};
}

/// The results are the norm, its two statistics, and the sum before it.
Terms skip_layer_norm(Composer& c) {
  const Term sum = c.operand(0) + c.optional(4) + c.operand(1);
  Terms results =
      c.add("LayerNormalization", {sum, c.operand(2), c.optional(3)},
            {{"epsilon", c.real("epsilon", bert_epsilon)}}, c.wants(1) || c.wants(2) ? 3 : 1);
  results.resize(3);
  results.push_back(sum);
  return results;
}

Terms skip_simplified_layer_norm(Composer& c) {
  const Term sum = c.operand(0) + c.optional(3) + c.operand(1);
  const Attributes given{{"epsilon", c.real("epsilon", bert_epsilon)}};
  return {node("RMSNormalization", {sum, c.operand(2)}, given), {}, {}, sum};
}

Terms embed_layer_norm(Composer& c) {
  const Term ids = c.operand(0, 2);
  const Term positions = c.optional(8) ? c.operand(8, 2) : iota(extent(ids, 1));
  Term sum = gather(c.operand(2, 2), ids) + gather(c.operand(3, 2), positions);
  if (c.optional(1)) sum = sum + gather(c.operand(4, 2), c.operand(1, 2));
  const Term y = node("LayerNormalization", {sum, c.operand(5), c.operand(6)},
                      {{"epsilon", c.real("epsilon", bert_epsilon)}});
  c.attributes({"mask_index_type"});
  const Term mask = c.optional(7);
  const Term lengths = mask
                           ? sum_along(cast(node("Equal", {mask, mask.number(1)}), DType::int32), 1)
                           : expand(cast(c.index(0), DType::int32), {extent(ids, 0)});
  return {y, lengths, sum};
}

Terms erf_gelu(Composer& c) { return {node("Gelu", {c.operand(0) + c.optional(1)})}; }

Terms fast_gelu(Composer& c) {
  return {node("Gelu", {c.operand(0) + c.optional(1)}, {{"approximate", "tanh"}})};
}

Terms quick_gelu(Composer& c) {
  return {node("Swish", {c.operand(0)}, {{"alpha", c.real("alpha", 1.702F)}})};
}

Term activated(Composer& c, const Term& x, std::vector<double> alphas, std::vector<double> betas) {
  const std::string name = c.text("activation", "");
  if (name.empty()) return x;
  if (name != "Clip") return activation(name, alphas, betas)(x);
  require(!alphas.empty() && !betas.empty(), {"the activation Clip needs its two bounds"});
  return node("Clip", {x, x.number(alphas.front()), x.number(betas.front())});
}

Terms fused_conv(Composer& c) {
  const Term y =
      node("Conv", {c.operand(0), c.operand(1), c.optional(2)},
           c.attributes({"auto_pad", "dilations", "group", "kernel_shape", "pads", "strides"}));
  const std::vector<double> given = c.reals("activation_params");
  return {activated(c, y + c.optional(3), given,
                    {given.begin() + (given.empty() ? 0 : 1), given.end()})};
}

Terms fused_gemm(Composer& c) {
  const Term y = node("Gemm", {c.operand(0), c.operand(1), c.optional(2)},
                      c.attributes({"alpha", "beta", "transA", "transB"}));
  const auto parameter = [&](std::string_view name) {
    return c.attributes({name}).empty() ? std::vector<double>() : std::vector{c.real(name, 0)};
  };
  return {activated(c, y, parameter("activation_alpha"), parameter("activation_beta"))};
}

Terms fused_matmul(Composer& c) {
  const auto factor = [&](std::size_t index, std::string_view batch, std::string_view matrix) {
    const Term x = c.flag(batch) ? move_axis(c.operand(index), 0, -2) : c.operand(index);
    return c.flag(matrix) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Term a = factor(0, "transBatchA", "transA");
  return {matmul(a, factor(1, "transBatchB", "transB")) * c.real("alpha", 1)};
}

}  // namespace

Family runtime_extras() {
  static constexpr std::array all{Named{"SimplifiedLayerNormalization", simplified_layer_norm}};
  return all;
}

Family contrib_layers() {
  static constexpr auto all =
      std::to_array<Named>({{"BiasGelu", erf_gelu},
                            {"EmbedLayerNormalization", embed_layer_norm},
                            {"FastGelu", fast_gelu},
                            {"FusedConv", fused_conv},
                            {"FusedGemm", fused_gemm},
                            {"FusedMatMul", fused_matmul},
                            {"Gelu", erf_gelu},
                            {"QuickGelu", quick_gelu},
                            {"SkipLayerNormalization", skip_layer_norm},
                            {"SkipSimplifiedLayerNormalization", skip_simplified_layer_norm}});
  return all;
}

}  // namespace fusile::detail::composed
