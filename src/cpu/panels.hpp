#pragma once

#include <algorithm>

#include "routine.hpp"

// Weights as the product microkernel reads them: [panel][tap][depth][column in the panel].
namespace fusile::cpu::detail {

struct PanelShape {
  Index columns = 0;
  Index taps = 1;
  Index depth = 0;

  [[nodiscard]] Index size(const Microkernels& kernels) const {
    return fusile::detail::round_up(columns, kernels.panel_width) * taps * depth;
  }
};

/// Packs `source[column * column_step + taps[t] + k * depth_step]`.
void pack_panels(const float* source, Index column_step, std::span<const Index> taps,
                 Index depth_step, const PanelShape& shape, float* to, const Microkernels& kernels);

/// Runs `product` against `columns` of `panels`, from `first_column` on. It arrives with its rows,
/// taps and results filled in, and `column` saying where the first of those columns goes.
inline void multiply(Product product, const float* panels, const PanelShape& shape,
                     Index first_column, Index columns, const Microkernels& kernels) {
  const Index width = kernels.panel_width;
  // If all the weights fit the first-level cache, a few rows meet them all before the next rows do.
  const bool few_weights = columns * std::ssize(product.taps) * product.depth <= 4096;
  const Index all_rows = product.row_count;
  const Index band = few_weights ? 24 : all_rows;
  const Index out_column = product.column;
  for (Index row = 0; row < all_rows; row += band) {
    product.row_count = std::min(band, all_rows - row);
    for (Index done = 0; done < columns; done += product.columns) {
      const Index lane = (first_column + done) % width;
      product.panel = panels + ((first_column + done - lane) * shape.taps * shape.depth) + lane;
      product.columns = std::min(width - lane, columns - done);
      product.column = out_column + done;
      product.next_panel =
          few_weights ? nullptr : product.panel + (width * shape.taps * shape.depth);
      kernels.product(product);
    }
    if (!product.taps.empty()) product.rows += product.row_count;
    product.out += product.row_count;
    if (product.residual != nullptr) product.residual += product.row_count;
  }
}

/// Sets the epilogue, which only the last part of a split reduction gets.
inline void set_epilogue(Product& product, const StepCall& call, const Worker& worker, Index first,
                         Index count, Index whole) {
  product.in_pairs = call.in_pairs;
  product.resume = first > 0 || call.resumes;
  if (first + count < whole) return;
  product.epilogue = {call.has(2) ? floats(call.inputs[2]) : nullptr, call.low, call.high};
  product.residual = call.residual != nullptr ? worker.residuals.data() : nullptr;
}

}  // namespace fusile::cpu::detail
