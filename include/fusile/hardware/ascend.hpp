#pragma once

#include <string_view>

#include "fusile/hardware/hardware.hpp"

// Huawei's Ascend chips. Cores, clocks, buffer sizes, the matrix block and the DRAM and L2 read
// rates are from CANN's platform files, which each struct names. Anything else is marked assumed.
namespace fusile::hardware {
namespace detail {

struct AscendFamily {
  static constexpr Bytes l1_size = 1024_KiB;
  static constexpr Bytes l0a_size = 64_KiB;
  static constexpr Bytes l0b_size = 64_KiB;
  static constexpr Bytes l0c_size = 256_KiB;
  static constexpr Bytes ub_alignment = 32;
  static constexpr Bytes dram_alignment = 512;  // GraphEngine's allocator.
  static constexpr int l2_pages = 64;           // The runtime's rtSmDesc_t.
  static constexpr int l2_slots = 8;            // Likewise.
  static constexpr int scope_members = 32;      // The runtime's CC_FUSION_OP_MAX.
  static constexpr bool scalar_cpu = true;      // The AI CPU.
  // Assumed: the cores take float32, and every other type, at the speed of float16.
  static constexpr MatrixBlock matrix_block{16, 16, 16};
  static constexpr bool atomic_add = true;  // Assumed for all four.

  // Assumed: the files' rates are bytes per cycle per core, and the vector unit's 128 lanes are
  // float16.
  static constexpr Rates rates_with(double dram, double l2) { return {dram, l2, 256, 4096}; }
};

}  // namespace detail

/// From Ascend310.ini, a test fixture of GraphEngine.
struct Ascend310 : detail::AscendFamily {
  static constexpr std::string_view name = "ascend310";
  static constexpr int cores = 2;
  static constexpr Bytes ub_size = 248_KiB;
  static constexpr Bytes l2_size = 8_MiB;
  static constexpr double clock_mhz = 680;
  static constexpr Rates rates = rates_with(67, 128);
};

/// From Ascend310P3.ini. Assumed: its 7 extra vector cores stay idle.
struct Ascend310P : detail::AscendFamily {
  static constexpr std::string_view name = "ascend310p";
  static constexpr int cores = 8;
  static constexpr Bytes ub_size = 256_KiB;
  static constexpr Bytes l2_size = 16_MiB;
  static constexpr double clock_mhz = 1060;
  static constexpr Rates rates = rates_with(17, 114);
};

/// From Ascend910A.ini.
struct Ascend910 : detail::AscendFamily {
  static constexpr std::string_view name = "ascend910";
  static constexpr int cores = 32;
  static constexpr Bytes ub_size = 256_KiB;
  static constexpr Bytes l2_size = 32_MiB;
  static constexpr double clock_mhz = 1000;
  static constexpr Rates rates = rates_with(32, 110);
};

/// From Ascend910B2.ini, whose rates repeat the 910A's and may be placeholders. Assumed: each of
/// its 24 matrix cores works as one with one of the 48 vector cores.
struct Ascend910B : detail::AscendFamily {
  static constexpr std::string_view name = "ascend910b";
  static constexpr int cores = 24;
  static constexpr Bytes ub_size = 192_KiB;
  static constexpr Bytes l2_size = 192_MiB;
  static constexpr Bytes l1_size = 512_KiB;
  static constexpr Bytes l0c_size = 128_KiB;
  static constexpr double clock_mhz = 1800;
  static constexpr Rates rates = rates_with(32, 110);
};

}  // namespace fusile::hardware
