#pragma once

#include "cube.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/pattern/pattern.hpp"

// A chip with that operator, a rule that finds it in models, and a backend's kernel for it.
namespace example {

using namespace fusile::pattern;

struct CubeNpu {
  static constexpr std::string_view name = "cube-npu";
  static constexpr int cores = 2;
  static constexpr fusile::Bytes ub_size = 16384;
  static constexpr fusile::Bytes l2_size = 0;
};

struct FindCube : Rule<"find_cube"> {
  using X = Any<"x", Typed<fusile::DType::float32>>;
  using match = Op<fusile::op::Mul, Op<fusile::op::Mul, X, Any<"x">>, Any<"x">>;
  using replace = Op<Cube, Any<"x">>;
};

inline fusile::OwnKernels npu_kernels(const fusile::Program& /*program*/) {
  return {.steps = {{"Cube", [](const fusile::TileCall& tile) { Cube::evaluate(tile.call); }}}};
}

inline void add_npu(fusile::Extensions& extensions) {
  extensions.patterns += PatternList<fusile::Graph>(PatternSet<FindCube>{});
  extensions.chips.push_back(fusile::target_of<CubeNpu>);
  extensions.backends["cube-npu"] = npu_kernels;
}

}  // namespace example
