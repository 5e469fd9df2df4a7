#include "panels.hpp"

#include <cstring>

namespace fusile::cpu::detail {
namespace {

/// Every instruction set has vectors of this size, and packing is bound by memory anyway.
using Quad [[gnu::vector_size(16)]] = std::uint32_t;

Quad load_quad(const float* from) {
  Quad quad;
  std::memcpy(&quad, from, sizeof quad);
  return quad;
}

/// Row `i` of the 4x4 block at `from` becomes word `i` at each of `to`.
void transpose_quads(const float* from, Index step, const std::array<float*, 4>& to, Index lane) {
  const Quad a = load_quad(from);
  const Quad b = load_quad(from + step);
  const Quad c = load_quad(from + (2 * step));
  const Quad d = load_quad(from + (3 * step));
  const auto merge = [&](Quad top, Quad bottom, std::size_t row) {
    const Quad first = __builtin_shufflevector(top, bottom, 0, 1, 4, 5);
    const Quad second = __builtin_shufflevector(top, bottom, 2, 3, 6, 7);
    std::memcpy(to[row] + lane, &first, sizeof first);
    std::memcpy(to[row + 1] + lane, &second, sizeof second);
  };
  merge(__builtin_shufflevector(a, b, 0, 4, 1, 5), __builtin_shufflevector(c, d, 0, 4, 1, 5), 0);
  merge(__builtin_shufflevector(a, b, 2, 6, 3, 7), __builtin_shufflevector(c, d, 2, 6, 3, 7), 2);
}

void pack_row(const float* from, Index step, Index count, float* row, Index width) {
  Index lane = 0;
  for (; step == 1 && lane + 4 <= count; lane += 4)
    std::memcpy(row + lane, from + lane, sizeof(Quad));
  for (; lane < count; ++lane) std::memcpy(row + lane, from + (lane * step), sizeof(float));
  if (count < width) std::fill(row + count, row + width, 0.0F);
}

/// One panel of a source whose columns are each contiguous, with the taps innermost.
void pack_columns(const float* source, Index column_step, Index count, const PanelShape& shape,
                  float* panel, Index width) {
  Index tap = 0;
  Index k = 0;
  const auto next_row = [&] {
    float* row = panel + (((tap * shape.depth) + k) * width);
    if (++tap == shape.taps) tap = 0, ++k;
    return row;
  };
  const float* end = source + (shape.taps * shape.depth);
  for (; count == width && width % 4 == 0 && end - source >= 4; source += 4) {
    const std::array rows{next_row(), next_row(), next_row(), next_row()};
    for (Index lane = 0; lane < width; lane += 4)
      transpose_quads(source + (lane * column_step), column_step, rows, lane);
  }
  for (; source != end; ++source) pack_row(source, column_step, count, next_row(), width);
}

}  // namespace

void pack_panels(const float* source, Index column_step, std::span<const Index> taps,
                 Index depth_step, const PanelShape& shape, float* to,
                 const Microkernels& kernels) {
  const Index width = kernels.panel_width;
  bool dense_columns = depth_step == shape.taps;
  for (Index tap = 0; tap < shape.taps; ++tap) dense_columns = dense_columns && taps[tap] == tap;
  // A band of the depth at a time, so that a row-major source is read along its rows.
  const Index band = column_step == 1 && !dense_columns ? 8 : shape.depth;
  for (Index first = 0; first < shape.depth; first += band) {
    for (Index column = 0; column < shape.columns; column += width) {
      const Index count = std::min(width, shape.columns - column);
      const float* from = source + (column * column_step);
      float* panel = to + (column * shape.taps * shape.depth);
      if (dense_columns) {
        pack_columns(from, column_step, count, shape, panel, width);
        continue;
      }
      for (Index k = first; k < std::min(first + band, shape.depth); ++k) {
        for (Index tap = 0; tap < shape.taps; ++tap) {
          pack_row(from + taps[tap] + (k * depth_step), column_step, count,
                   panel + (((tap * shape.depth) + k) * width), width);
        }
      }
    }
  }
}

}  // namespace fusile::cpu::detail
