#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

#include "fusile/graph/dtype.hpp"
#include "fusile/graph/op_schema.hpp"
#include "fusile/ops/requantize.hpp"

// What a chip's cores compute, and in which form they want it.
namespace fusile {

class DTypeSet {
 public:
  constexpr DTypeSet(std::initializer_list<DType> dtypes) {
    for (const DType dtype : dtypes) add(dtype);
  }

  [[nodiscard]] static constexpr DTypeSet all() {
    DTypeSet every{};
    every.bits_ = UINT32_MAX;
    return every;
  }

  constexpr DTypeSet& add(DType dtype) {
    bits_ |= 1U << static_cast<unsigned>(dtype);
    return *this;
  }

  [[nodiscard]] constexpr bool contains(DType dtype) const {
    return ((bits_ >> static_cast<unsigned>(dtype)) & 1U) != 0;
  }

  friend constexpr bool operator==(const DTypeSet&, const DTypeSet&) = default;

 private:
  std::uint32_t bits_ = 0;
};

/// An operator that a chip has.
struct SupportedOperator {
  std::string_view name;
  /// Of its data: the first operand, the results, and a product's other factor.
  DTypeSet dtypes = DTypeSet::all();
  std::string_view domain;  ///< Empty for any built-in operator.

  [[nodiscard]] constexpr bool names(const OpKey& key) const {
    return key.name == name && (domain.empty() ? key.in_builtin_domain() : key.domain == domain);
  }
};

/// The same, from the operator's type, so that a misspelt name stops the build.
template <Operator Op>
[[nodiscard]] constexpr SupportedOperator supported(DTypeSet dtypes = DTypeSet::all()) {
  return {schema_of<Op>.key.name, dtypes, schema_of<Op>.key.domain};
}

inline constexpr std::size_t max_engines = 8;

/// A unit with a rate of its own. It works beside the matrix unit and the other engines.
struct VectorEngine {
  std::string_view name;
  double elements_per_cycle = 1;  ///< Of a step's first operand or its result, whichever has more.
  std::span<const SupportedOperator> operators;
};

/// The layouts in which convolutions, pools and products take and give their tensors. An empty one
/// leaves the choice to the planner.
///
/// Each is the axes' capitals, outermost first, and then any blocks: "NCHW16c" cuts the channels
/// into blocks of 16, which lie innermost. `W` is the last spatial axis, and `H` any others.
struct Layouts {
  std::string_view feature_maps;       ///< Of N, C, H and W.
  std::string_view filters;            ///< Of O and I, the output and input channels, H and W.
  std::string_view matrices;           ///< Of R and C, rows and columns: left operands and results.
  std::string_view right_matrices;     ///< Likewise. Batch axes stay outermost in both.
  std::string_view depthwise_filters;  ///< With one input channel each. Empty for as `filters`.
};

namespace named_layouts {
inline constexpr std::string_view nc1hwc0 = "NCHW16c";
inline constexpr std::string_view nhcwb16 = "NHCW16c";
inline constexpr std::string_view fractal_z = "IHWO16o16i";
inline constexpr std::string_view fractal_nz = "CR16r16c";
}  // namespace named_layouts

}  // namespace fusile
