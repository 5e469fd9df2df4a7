#pragma once

#include <array>
#include <string_view>

#include "fusile/hardware/hardware.hpp"

namespace fusile::hardware {

/// Berkeley's Gemmini generator in its default configuration, from its Configs.scala: a 16 x 16
/// array of int8 multipliers. Anything else is marked assumed.
struct Gemmini {
  static constexpr std::string_view name = "gemmini";
  static constexpr int cores = 1;
  static constexpr Bytes ub_size = 256_KiB;
  static constexpr MemoryTraits ub{.name = "scratchpad", .banks = 4};
  static constexpr Bytes l0c_size = 64_KiB;
  static constexpr MemoryTraits l0c{.name = "accumulator", .banks = 2, .alignment = 64};
  static constexpr Bytes l2_size = 0;  // The host's cache is not the plan's to manage.
  static constexpr Bytes ub_alignment = 16;
  static constexpr Bytes dram_alignment = 64;
  static constexpr MatrixBlock matrix_block{16, 16, 16};
  static constexpr Rates rates{
      .dram_bytes = 16, .l2_bytes = 16, .vector_bytes = 16, .multiply_adds = 256};

  // Sums are scaled on their way out of the accumulator, so nothing can follow a product on chip.
  static constexpr Transfers transfers{{Memory::global, Memory::ub},
                                       {Memory::global, Memory::l0c},
                                       {Memory::ub, Memory::global},
                                       {Memory::l0c, Memory::global}};
  static constexpr int scope_anchors = 1;
  static constexpr DTypeSet accumulator_dtypes{DType::int32};
  static constexpr Requantization requantization{.scale = Requantization::Scale::float32};

  // Assumed: a descriptor is a matrix with a 32-bit stride, and takes four cycles to issue.
  static constexpr DmaLimits dma{
      .rank = 2, .min_stride = 0, .max_stride = UINT32_MAX, .descriptor_cycles = 4};
  // Assumed: the layouts and operators of its C library, with zero points folded into biases.
  static constexpr Layouts layouts{.feature_maps = "NHWC", .filters = "HWIO"};
  static constexpr auto operators = std::to_array<SupportedOperator>({
      {"QLinearConv", {DType::int8}},
      {"QLinearMatMul", {DType::int8}},
      {"QLinearGemm", {DType::int8}},
      {"ConvInteger", {DType::int8, DType::int32}},
      {"MatMulInteger", {DType::int8, DType::int32}},
      {"QLinearAdd", {DType::int8}},
      {"QLinearGlobalAveragePool", {DType::int8}},
      {"MaxPool", {DType::int8}},
      {"Relu", {DType::int8}},
  });
};

}  // namespace fusile::hardware
