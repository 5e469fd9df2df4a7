#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "fusile/program/target.hpp"
#include "fusile/program/tiling_data.hpp"

// How a product is cut up for a GPU, and what that costs. The tiler and the generator share it.
namespace fusile::cuda::detail {

/// Any product or convolution as `batches` products of matrices.
struct ProductShape {
  /// A transposed convolution is `scattered` if its windows tile the result: each tap is a batch.
  enum class Form : std::uint8_t { matrices, convolution, transposed, scattered };

  ProductShape(const OpInfo& op, const Attributes& attributes, DType factors, const Extents& left,
               const Extents& right, const Extents& result);

  /// If not, each thread works out whole elements of the result.
  [[nodiscard]] bool is_worth_tiling() const;
  /// Of images, with one filter for each channel.
  [[nodiscard]] bool is_depthwise() const {
    return form == Form::convolution && taps.size() == 2 && depth == 1 && columns == 1 &&
           batches > 1;
  }
  [[nodiscard]] bool has_tensor_cores() const {
    return dtype == DType::float16 || dtype == DType::bfloat16;
  }

  Form form = Form::matrices;
  DType dtype;
  std::vector<std::size_t> batch_axes;  ///< Of the result, where it is made of matrices.
  std::int64_t batches = 1;
  std::int64_t rows = 1;
  std::int64_t columns = 1;
  Extents taps;
  std::int64_t depth = 1;  ///< For each tap.
  bool has_columns = true;

  /// Whether the copy engine can fetch both factors.
  bool mapped = false;
  /// Whether threads work out the left factor, or gather it, and do not just copy it.
  bool computed = false;
  /// What the epilogue reads for each element, beyond what a column shares.
  Bytes cell_bytes = 0;
};

struct ProductPlan {
  enum class Unit : std::uint8_t { plain, mma, wgmma };

  Unit unit = Unit::plain;
  std::int64_t rows = 0;  ///< Of a tile.
  std::int64_t columns = 0;
  std::int64_t split = 1;     ///< The blocks of a cluster, which share a tile's steps.
  std::int64_t resident = 1;  ///< The blocks that a multiprocessor holds at once.

  // These follow from those.
  std::int64_t warps_down = 1;  ///< With wgmma, groups of four.
  std::int64_t warps_across = 1;
  std::int64_t tap_pitch = 0;  ///< How far apart the taps lie along the reduced axis.
  std::int64_t steps = 0;      ///< Of each block.
  std::int64_t stages = 2;     ///< The copies of the factors' tiles.
  std::int64_t threads = 0;
  std::int64_t blocks = 0;
  Bytes shared = 0;
  bool early_columns = false;  ///< Whether the epilogue's operands are read before the steps.
  bool early_cells = false;
  double microseconds = 0;

  [[nodiscard]] TilingData data() const;
};

/// The one that has this `data`, if it can run; otherwise the quickest.
[[nodiscard]] ProductPlan plan_product(const ProductShape& shape, const Target& target,
                                       const TilingData& data = {});

}  // namespace fusile::cuda::detail
