#pragma once

#include <array>
#include <string_view>

#include "fusile/hardware/hardware.hpp"

namespace fusile::hardware {

/// Arm's Ethos-U65 with 256 multipliers, in the High-End system with dedicated SRAM, from the Vela
/// compiler's architecture_features.py, npu_performance.py, scaling.py and vela.ini. Anything else
/// is marked assumed.
struct EthosU65 {
  static constexpr std::string_view name = "ethos-u65";
  static constexpr int cores = 1;
  /// Operands and sums share it, in whole banks.
  static constexpr Bytes ub_size = 48_KiB;
  static constexpr MemoryTraits ub{
      .name = "SHRAM", .banks = 48, .reserved = 4_KiB, .alignment = 1_KiB};
  static constexpr Bytes l2_size = 384_KiB;
  static constexpr bool flat_l2 = true;
  static constexpr Bytes ub_alignment = 16;
  static constexpr Bytes dram_alignment = 16;
  static constexpr double clock_mhz = 1000;
  static constexpr MatrixBlock matrix_block{4, 8, 8};
  static constexpr bool padded_products = true;
  /// A depthwise product does 32 a cycle, but rounds a 3 x 3 window up to 12.
  static constexpr Rates rates{.dram_bytes = 3.75,
                               .l2_bytes = 16,
                               .vector_bytes = 8,
                               .multiply_adds = 256,
                               .depthwise_multiply_adds = 24};
  static constexpr auto products =
      std::to_array<SupportedOperator>({{"QLinearConv"}, {"QLinearMatMul"}, {"QLinearGemm"}});
  static constexpr auto sums = std::to_array<SupportedOperator>({{"QLinearAdd"}});
  static constexpr std::array engines{VectorEngine{"output", 1 / 0.25, products},
                                      VectorEngine{"sums", 1 / 0.75, sums}};
  static constexpr Layouts layouts{.feature_maps = named_layouts::nhcwb16, .filters = "OHWI"};
  static constexpr int scope_anchors = 1;
  static constexpr DTypeSet accumulator_dtypes{DType::int32, DType::int64};  // 40 bits
  static constexpr Requantization requantization{.scale = Requantization::Scale::fixed_point,
                                                 .rounding = Requantization::Rounding::twice};

  // Assumed: a descriptor is a box of a feature map; weights are not compressed; what Vela builds
  // from several of the chip's operations, such as a softmax or a mean, is one step; and strided
  // copies do DepthToSpace and SpaceToDepth, which Vela leaves to the CPU.
  static constexpr DmaLimits dma{.rank = 4, .min_stride = 0, .descriptor_cycles = 4};
  static constexpr DTypeSet dtypes{DType::int8, DType::uint8, DType::int16, DType::int32};
  static constexpr auto operators = std::to_array<SupportedOperator>({
      {"QLinearConv"},
      {"QLinearConvTranspose"},
      {"QLinearMatMul"},
      {"QLinearGemm"},
      {"ConvInteger"},
      {"MatMulInteger"},
      {"QLinearAdd"},
      {"QLinearSub"},
      {"QLinearMul"},
      {"QLinearPRelu"},
      {"QLinearAveragePool"},
      {"QLinearGlobalAveragePool"},
      {"QLinearReduceMean"},
      {"QLinearSoftmax"},
      {"QLinearResize"},
      {"Lookup"},
      {"MaxPool"},
      {"Relu"},
      {"Clip"},
      {"Min"},
      {"Max"},
      {"Pad"},
      {"Resize"},
      {"DepthToSpace"},
      {"SpaceToDepth"},
  });
};

}  // namespace fusile::hardware
