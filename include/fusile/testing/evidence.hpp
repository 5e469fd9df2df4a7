#pragma once

#include <algorithm>
#include <array>
#include <string_view>

// What the project's tests establish about each built-in rule. They hold this list to the prover.
namespace fusile::detail {

inline constexpr auto proved_rules = std::to_array<std::string_view>(
    {// Tidying.
     "identity", "dropout", "unit_factor", "cast_round_trip", "split_concat", "merge_views",
     "merge_transposes", "transpose_as_view", "transpose_before_view", "tile_as_expand",
     "gather_as_slice",
     // Attention and norms.
     "grouped_query_attention", "rotary", "rotary_halves", "layer_norm", "rms_norm", "norm_scale",
     "norm_bias", "group_norm", "softmax", "norm_casts",
     // Elementwise.
     "silu", "mish", "merge_clips", "swiglu", "square_sum", "mul_add",
     // Layers.
     "einsum_matmul", "conv_bias", "matmul_bias", "matmul_linear", "gemm_linear", "gemm_bias",
     "gemm_transpose", "linear_views", "scale_shift_transpose", "pad_conv", "pad_averagepool",
     "sibling_linears",
     // Other spellings.
     "sum_as_mean", "layer_norm_channels", "centre_first", "scale_after_norm", "between_transposes",
     "rotary_pairs", "scale_shift_view",
     // Training.
     "batchnorm_split", "batchnorm_reduce", "batchnorm_update", "layer_norm_statistics",
     "relu_mask", "softmax_gradient", "log_softmax_gradient", "momentum_update"});

}  // namespace fusile::detail

namespace fusile::testing {

/// For the built-in rule of this name: "proved" if `prove_rule` proves it, and else "tested".
[[nodiscard]] constexpr std::string_view evidence_for(std::string_view rule) {
  const auto& proved = detail::proved_rules;
  return std::find(proved.begin(), proved.end(), rule) != proved.end() ? "proved" : "tested";
}

}  // namespace fusile::testing
