#pragma once

#include <span>

#include "fusile/program/tile_program.hpp"

namespace fusile::detail {

struct KernelBody;

/// All that tiling does differently for a core's kind of memory.
struct CorePolicy {
  /// Whether tiles must fit. If not, they only aim to, and are never less than a granule.
  bool bounded;
  /// Whether tiles are copies. If they are views, a result in place could overwrite what a later
  /// step reads, and partial sums lie in the result.
  bool copies_tiles;
  /// Whether a kernel with several anchors may split reductions, roll buffers and hold views, and
  /// whether running statistics can be kept.
  bool nests;
  /// Gives a body's buffers their memories, layouts and rooms. False if the chip cannot hold it.
  bool (*fit)(KernelBody&, const Target&);
  /// Lays out the buffers that have no layout yet, given those of the arguments.
  void (*lay_out)(std::span<Buffer>, const KernelBody&, std::span<const Layout>);
  /// Orders the queues.
  void (*synchronise)(TileProgram&, const Target&);
  /// The most of UB that the program holds at once.
  Bytes (*peak)(const TileProgram&, const Target&);
};

namespace scratchpad {
bool fit(KernelBody& body, const Target& target);
void lay_out(std::span<Buffer> buffers, const KernelBody& body, std::span<const Layout> layouts);
void synchronise(TileProgram& program, const Target& target);
inline Bytes peak(const TileProgram& program, const Target& /*target*/) {
  return program.bytes_used(Memory::ub);
}
inline constexpr CorePolicy policy{true, true, true, fit, lay_out, synchronise, peak};
}  // namespace scratchpad

namespace cache {
bool fit(KernelBody& body, const Target& target);
inline void lay_out(std::span<Buffer> /*buffers*/, const KernelBody& /*body*/,
                    std::span<const Layout> /*layouts*/) {}
inline void synchronise(TileProgram& /*program*/, const Target& /*target*/) {}
Bytes peak(const TileProgram& program, const Target& target);
inline constexpr CorePolicy policy{false, false, false, fit, lay_out, synchronise, peak};
}  // namespace cache

[[nodiscard]] constexpr const CorePolicy& core_policy(const Target& target) {
  return target.cached ? cache::policy : scratchpad::policy;
}

}  // namespace fusile::detail
