#pragma once

#include <span>
#include <string>
#include <string_view>

#include "fusile/backend/cpu/machine.hpp"
#include "fusile/hardware/hardware.hpp"

namespace fusile::cpu {

/// Tilers that choose the high-precision implementation of those operator types, or of all if none
/// is listed. A type with only one implementation is passed over.
[[nodiscard]] TilerRegistry precise_tilers(std::span<const std::string> op_types = {});

}  // namespace fusile::cpu

namespace fusile::hardware {

/// The machine that compiles: UB is a core's private cache, and L2 part of the shared one.
struct Cpu {
  static constexpr std::string_view name = "cpu";
  static constexpr int cores = 1;
  static constexpr Bytes ub_size = 512_KiB;
  static constexpr Bytes l2_size = 3_MiB;
  static constexpr bool cached = true;
  static constexpr Bytes ub_alignment = 64;
  static constexpr Bytes dram_alignment = 64;
  /// The microkernel's rows, a useful depth, and a width that is whole panels in any instruction
  /// set.
  static constexpr MatrixBlock matrix_block{6, 32, 64};
  static constexpr Rates rates{4, 8, 32, 16};
  static constexpr double clock_mhz = 3000;
  static constexpr double tile_cycles = 2000;
  static constexpr double task_cycles = 5000;
  static constexpr int l2_pages = 256;
  static constexpr int l2_slots = 32;
  static constexpr bool double_buffering = false;
  static constexpr auto supports = &cpu::supports;
  static constexpr auto precise_tilers = &cpu::precise_tilers;
  static constexpr auto runner = &cpu::runner;

  static void detect(Target& target) {
    const cpu::Machine machine = cpu::detect_machine();
    target.cores = machine.threads;
    target.ub_size = machine.private_cache;
    // Weights stream through the rest, and other processes use it too.
    target.l2_size = machine.shared_cache / 8 * 3;
    target.rates.vector_bytes = machine.vector_bytes;
    target.rates.multiply_adds = machine.vector_bytes / 2.0;
  }
};

}  // namespace fusile::hardware
