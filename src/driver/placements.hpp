#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/backend/cpu/machine.hpp"
#include "fusile/compile/planner.hpp"
#include "fusile/onnx/load.hpp"

namespace fusile::driver {

/// Where a node's work would be done.
enum class Placement : std::uint8_t {
  device,
  host,
  nowhere,  ///< fusile cannot read it.
  unknown,  ///< Its operator is known, but too little of its operands to plan it.
};

constexpr std::string_view to_string(Placement placement) {
  constexpr std::array<std::string_view, 4> names{"device", "host", "nowhere", "unknown"};
  return names[static_cast<std::size_t>(placement)];
}

/// What a CPU does not tile, it still runs itself.
[[nodiscard]] inline bool is_cpu(const Target& target) { return target.runner == &cpu::runner; }

struct PlacedNode {
  std::string name;
  std::string op;
  Placement placement = Placement::device;
  std::string reason;  ///< Why not on the device.
};

/// For each node of an ONNX model, in the file's order. It plans the model without the nodes that
/// cannot be read, so a node that the chip lacks is on the device if a pattern replaces it.
/// Symbols that the options do not bind take usual sizes. Those in `refused` are taken as unread.
[[nodiscard]] std::vector<PlacedNode> place_nodes(const onnx::Model& model, Compilation compilation,
                                                  const OpSet& ops,
                                                  const std::vector<bool>& refused = {});

}  // namespace fusile::driver
