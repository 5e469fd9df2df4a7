#pragma once

#include <cstddef>
#include <cstdint>

namespace fusile {

/// Handles into one `Graph`. They are dense, and stay valid when other nodes come and go.
enum class NodeId : std::uint32_t { none = 0xffffffff };
enum class ValueId : std::uint32_t { none = 0xffffffff };
enum class OpId : std::uint16_t { none = 0xffff };

constexpr std::size_t index_of(NodeId id) { return static_cast<std::size_t>(id); }
constexpr std::size_t index_of(ValueId id) { return static_cast<std::size_t>(id); }
constexpr std::size_t index_of(OpId id) { return static_cast<std::size_t>(id); }

/// One reading of a value: operand `index` of `node`, or graph output `index` if `node` is none.
struct Use {
  NodeId node = NodeId::none;
  std::uint32_t index = 0;

  [[nodiscard]] constexpr bool is_graph_output() const { return node == NodeId::none; }
  friend constexpr bool operator==(const Use&, const Use&) = default;
};

}  // namespace fusile
