#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "fusile/hardware/hardware.hpp"

namespace fusile::hardware {

/// NVIDIA's NVDLA as `nv_full`, in int8 and without its optional SRAM, from its unit description,
/// its notes on precision and data formats, and nv_full.spec. Anything else is marked assumed.
struct Nvdla {
  static constexpr std::string_view name = "nvdla";
  static constexpr int cores = 1;
  static constexpr bool streaming = true;
  static constexpr Bytes ub_size = 0;
  static constexpr MemoryTraits ub{.name = "streams"};
  static constexpr Bytes l1_size = 512_KiB;
  static constexpr MemoryTraits l1{.name = "convolution buffer", .banks = 16, .alignment = 128};
  // Assumed: a tile's sums are all there at once, though the chip drains them stripe by stripe.
  static constexpr Bytes l0c_size = 32_KiB;
  static constexpr MemoryTraits l0c{.name = "accumulator"};
  static constexpr Bytes l2_size = 0;
  static constexpr bool flat_l2 = true;
  static constexpr Transfers transfers{{Memory::global, Memory::l1},
                                       {Memory::global, Memory::ub},
                                       {Memory::l0c, Memory::ub},
                                       {Memory::ub, Memory::global}};
  static constexpr Bytes dram_alignment = 256;
  static constexpr std::int64_t max_tile_extent = 8192;
  // Assumed: a descriptor is a box of a tensor, and starting a run costs one atom.
  static constexpr DmaLimits dma{.rank = 4, .min_stride = 0, .atom = 32, .run_overhead = 32};
  static constexpr int scope_anchors = 1;

  /// The shortest stripe, by 64 channels and 32 filters.
  static constexpr MatrixBlock matrix_block{16, 64, 32};
  static constexpr bool padded_products = true;
  // 20 GB/s at 1 GHz, as in NVIDIA's estimates. Assumed: the SRAM's port is 512 bits wide, and a
  // depthwise filter lies along the diagonal of a dense one.
  static constexpr Rates rates{.dram_bytes = 20,
                               .l2_bytes = 64,
                               .vector_bytes = 16,
                               .multiply_adds = 2048,
                               .depthwise_multiply_adds = 32};
  // Assumed: partial blocks of filters are padded, which the chip's are not.
  static constexpr Layouts layouts{
      .feature_maps = "NCHW32c", .filters = "OIHW32o64i", .depthwise_filters = "OIHW32o"};
  static constexpr DTypeSet dtypes{DType::int8, DType::int32};
  static constexpr DTypeSet accumulator_dtypes{DType::int32};
  static constexpr Requantization requantization{.scale = Requantization::Scale::fixed_point,
                                                 .rounding = Requantization::Rounding::half_away,
                                                 .multiplier_bits = 15};

  // Its two stages of bias and scale each have an adder, a multiplier and a ReLU.
  static constexpr auto scaled = std::to_array<SupportedOperator>({{"QLinearConv"},
                                                                   {"QLinearMatMul"},
                                                                   {"QLinearGemm"},
                                                                   {"QLinearAdd"},
                                                                   {"QLinearSub"},
                                                                   {"QLinearMul"},
                                                                   {"QLinearPRelu"},
                                                                   {"Relu"},
                                                                   {"Clip"},
                                                                   {"Min"},
                                                                   {"Max"}});
  static constexpr auto looked_up = std::to_array<SupportedOperator>({{"Lookup"}});
  static constexpr auto pooled = std::to_array<SupportedOperator>(
      {{"MaxPool"}, {"QLinearAveragePool"}, {"QLinearGlobalAveragePool"}, {"QLinearReduceMean"}});
  static constexpr std::array engines{VectorEngine{"bias and scale", 16, scaled},
                                      VectorEngine{"look-up", 4, looked_up},
                                      VectorEngine{"pooling", 8, pooled}};
  static constexpr auto operators = [] {
    std::array<SupportedOperator, scaled.size() + looked_up.size() + pooled.size()> all;
    for (auto* next = all.data(); const VectorEngine& engine : engines)
      next = std::copy(engine.operators.begin(), engine.operators.end(), next);
    return all;
  }();

  /// A pool's window is at most 8 x 8.
  static bool supports(const OpInfo& op, const Signature& node) {
    if (std::none_of(pooled.begin(), pooled.end(), [&](auto& pool) { return pool.names(op.key); }))
      return true;
    const auto is_small = [](const Dim& extent) {
      return !extent.is_static() || extent.value() <= 8;
    };
    if (node.attributes.contains("axes")) {
      const Extents& axes = node.attributes.integers("axes");
      const auto rank = static_cast<std::int64_t>(node.type(0).rank());
      return !axes.empty() && axes.size() <= 2 &&
             std::all_of(axes.begin(), axes.end(), [&](std::int64_t axis) {
               return is_small(node.shape(0)[(axis + rank) % rank]);
             });
    }
    if (!node.attributes.contains("kernel_shape"))
      return std::all_of(node.shape(0).begin() + 2, node.shape(0).end(), is_small);
    const Extents& window = node.attributes.integers("kernel_shape");
    return std::all_of(window.begin(), window.end(), is_small);
  }
};

}  // namespace fusile::hardware
