#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "fusile/compile/plugin.hpp"

// An operator of your own, with its tiler and its kernel.
namespace example {

/// y = scale * x^3
struct Cube {
  static constexpr std::string_view domain = "example";
  static constexpr std::string_view name = "Cube";
  static constexpr fusile::OpClass op_class = fusile::OpClass::elementwise;
  static constexpr std::array operands{fusile::operand("x")};
  static constexpr std::array attributes{fusile::attribute("scale", 1.0)};

  static fusile::TensorTypes infer(const fusile::Signature& node) {
    if (node.dtype(0) != fusile::DType::float32)
      throw fusile::Error(fusile::ErrorKind::bad_graph, "Cube takes float32");
    return {node.type(0)};
  }

  /// Each element comes from the same place, so any tile will do.
  static std::optional<fusile::IndexMap> index_map(
      const fusile::Signature& node, std::span<const fusile::TensorType> /*results*/) {
    return fusile::IndexMap{{fusile::broadcast_access(node.shape(0), node.shape(0).size())}};
  }

  /// The kernel, which is given one tile at a time.
  static void evaluate(const fusile::Call& call) {
    const auto scale = static_cast<float>(call.attributes.real("scale"));
    std::vector<float> values = fusile::read<float>(call.input(0));
    for (float& value : values) value = scale * value * value * value;
    fusile::write(call.output(), values);
  }
};

inline constexpr std::uint64_t cube_key = 3;

/// Takes the usual tiles, and tells a backend which variant of the code to launch.
inline std::optional<fusile::TilingResult> tile_cube(const fusile::TilingRequest& request) {
  std::optional<fusile::TilingResult> result = fusile::default_tiler(request);
  if (result) {
    result->key = cube_key;
    result->data = fusile::TilingData().append(request.attributes.real("scale"));
  }
  return result;
}

inline void add_cube(fusile::Extensions& extensions) {
  extensions.ops.add<Cube>();
  extensions.tilers.add(Cube::name, tile_cube);
}

}  // namespace example
