// Operators whose results are weighted sums of a few pixels: Resize, GridSample and RoiAlign.
#include "fusile/ops/sampling.hpp"

#include <algorithm>

#include "merged_axes.hpp"
#include "resize_taps.hpp"
#include "whole_tiles.hpp"

namespace fusile::cpu::detail {
namespace {

/// The weighted sum of rows of `count` elements that lie `step` apart.
void blend_rows(std::span<const float* const> rows, const float* weights, Index step, float* out,
                Index out_step, Index count, const Microkernels& kernels) {
  if (!rows.empty() && step == 1 && out_step == 1 && count >= kernels.lanes)
    return kernels.blend(rows, weights, out, count);
  for (Index at = 0; at < count; ++at) {
    float sum = 0;
    for (std::size_t row = 0; row < rows.size(); ++row) sum += rows[row][at * step] * weights[row];
    out[at * out_step] = sum;
  }
}

/// One axis at a time, in the result's layout.
class Resampler final : public Routine {
 public:
  explicit Resampler(ResizeTaps taps) : taps_(std::move(taps)) {}

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const OutputTile& y = call.output;
    const Layout layout = layout_of(y.extents, y.strides);
    // A pass along an inner axis has short rows or none, so it goes where there is least data. The
    // whole tensors decide, so that the rounding is the same in any tiling.
    Layout passes;
    for (std::size_t axis = 0; axis < y.rank(); ++axis) {
      if (taps_.resamples(axis) && y.whole[axis] <= x.whole[axis]) passes.push_back(axis);
    }
    for (std::size_t axis = y.rank(); axis-- > 0;) {
      if (y.whole[axis] > x.whole[axis]) passes.push_back(axis);
    }
    if (passes.empty()) return fusile::detail::copy_tile(x, y);
    TensorView from = x;
    if (x.strides[layout.back()] != 1) {
      const MutableTensorView copy = staged(worker, 2, x.extents, layout);
      fusile::detail::copy_tile(x, copy);
      from = copy;
    }
    for (std::size_t pass = 0; pass < passes.size(); ++pass) {
      const std::size_t axis = passes[pass];
      Extents extents = from.extents;
      extents[axis] = y.extents[axis];
      const MutableTensorView to = pass + 1 == passes.size()
                                       ? MutableTensorView(y)
                                       : staged(worker, pass % 2, extents, layout);
      resample(from, x.origin[axis], to, y.origin[axis], axis, worker);
      from = to;
    }
  }

 private:
  void resample(const TensorView& from, Index from_origin, const MutableTensorView& to,
                Index origin, std::size_t axis, Worker& worker) const {
    const ResizeTaps::Axis& taps = taps_.along(axis);
    const Index count = to.extents[axis];
    const Index* starts = &taps.starts[origin];
    const float* weights = &taps.weights[starts[0]];
    const Index tap_count = starts[count] - starts[0];
    Index* offsets = room(worker.taps, tap_count);
    for (Index tap = 0; tap < tap_count; ++tap)
      offsets[tap] = (taps.positions[starts[0] + tap] - from_origin) * from.strides[axis];
    const float** rows = room(worker.rows, tap_count);
    Extents others = to.extents;
    others[axis] = 1;
    const Merged merged(others, to.strides, from.strides);
    const Index step = to.strides[axis];
    const Index lines = merged.extents.back();
    merged.for_each_row([&](const auto& start) {
      const float* source = floats(from) + start[1];
      float* out = floats(to) + start[0];
      if (merged.step(0) == 1 && merged.step(1) == 1) {
        for (Index tap = 0; tap < tap_count; ++tap) rows[tap] = source + offsets[tap];
        for (Index at = 0; at < count; ++at) {
          const Index first = starts[at] - starts[0];
          blend_rows({rows + first, rows + (starts[at + 1] - starts[0])}, weights + first, 1,
                     out + (at * step), 1, lines, *worker.kernels);
        }
        return;
      }
      // Four lines share the taps. Past the last line, they repeat it.
      for (Index line = 0; line < lines; line += 4) {
        std::array<Index, 4> which{line, line + 1, line + 2, line + 3};
        for (Index& one : which) one = std::min(one, lines - 1);
        const auto input = [&](std::size_t i) { return source + (which[i] * merged.step(1)); };
        const auto output = [&](std::size_t i) { return out + (which[i] * merged.step(0)); };
        const std::array in{input(0), input(1), input(2), input(3)};
        const std::array made{output(0), output(1), output(2), output(3)};
        for (Index at = 0, tap = 0; at < count; ++at) {
          std::array<float, 4> sums{};
          for (const Index end = starts[at + 1] - starts[0]; tap < end; ++tap) {
#pragma GCC unroll 4
            for (std::size_t i = 0; i < 4; ++i) sums[i] += in[i][offsets[tap]] * weights[tap];
          }
#pragma GCC unroll 4
          for (std::size_t i = 0; i < 4; ++i) made[i][at * step] = sums[i];
        }
      }
    });
  }

  ResizeTaps taps_;
};

/// The pixels that make one result, and their weights.
class Blend {
 public:
  explicit Blend(Worker& worker) : worker_(worker) {}

  void add(const float* pixel, double weight) {
    room(worker_.rows, count_ + 1)[count_] = pixel;
    room(worker_.staging[0], count_ + 1)[count_] = static_cast<float>(weight);
    ++count_;
  }

  /// Makes all channels of a result, and starts again.
  void finish(const InputTile& x, const OutputTile& y, Index offset) {
    blend_rows({worker_.rows.data(), static_cast<std::size_t>(std::exchange(count_, 0))},
               worker_.staging[0].data(), x.strides[1], floats(y) + offset, y.strides[1],
               y.extents[1], *worker_.kernels);
  }

 private:
  Worker& worker_;
  Index count_ = 0;
};

/// Of images.
class GridSampler final : public Routine {
 public:
  explicit GridSampler(const Attributes& given) : sampler_(given) {}

  [[nodiscard]] Needs needs() const override { return {{1}, 1}; }

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const InputTile& grid = call.inputs[1];
    const OutputTile& y = call.output;
    const Extents images{x.strides[0], 0, 0};
    const Extents results{y.strides[0], y.strides[2], y.strides[3]};
    const op::GridSample::Taps one{{0, 1}};
    Blend blend(worker);
    for_each_offset<3>(
        grid.extents, 3, {&images, &grid.strides, &results}, [&](const auto& offsets) {
          const float* point = floats(grid) + offsets[1];
          const auto columns = sampler_.refined(one, *point, x.extents[3]);
          for (const auto& row : sampler_.refined(one, point[grid.strides[3]], x.extents[2])) {
            const float* line = floats(x) + offsets[0] + (row.at * x.strides[2]);
            for (const auto& column : columns)
              blend.add(line + (column.at * x.strides[3]), row.weight * column.weight);
          }
          blend.finish(x, y, offsets[2]);
        });
  }

 private:
  op::GridSample::Sampler sampler_;
};

/// It reads the images where they lie, since a tile may need any part of them.
class RegionAverage final : public Routine {
 public:
  explicit RegionAverage(Attributes given) : given_(std::move(given)) {}

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const InputTile& regions = call.inputs[1];
    const OutputTile& y = call.output;
    Blend blend(worker);
    for (Index region = 0; region < y.extents[0]; ++region) {
      const Index image = index_at(call.inputs[2], region * call.inputs[2].strides[0]);
      op::RoiAlign::require_image(image, x.whole[0]);
      const float* pixels = floats(x) + ((image - x.origin[0]) * x.strides[0]);
      const auto bins_along = [&](std::size_t axis, Index corner) {
        const float* from =
            floats(regions) + (region * regions.strides[0]) + (corner * regions.strides[1]);
        return op::RoiAlign::Bins(given_, x.extents[axis], y.extents[axis], *from,
                                  from[2 * regions.strides[1]]);
      };
      const op::RoiAlign::Bins down = bins_along(2, 1);
      const op::RoiAlign::Bins across = bins_along(3, 0);
      for (Index row = 0; row < y.extents[2]; ++row) {
        const Reach lines = reach_of(down, row, worker.staging[1]);
        for (Index column = 0; column < y.extents[3]; ++column) {
          const Reach columns = reach_of(across, column, worker.staging[2]);
          for (Index h = lines.first; h < lines.end; ++h) {
            for (Index w = columns.first; w < columns.end; ++w) {
              if (lines.has(h) && columns.has(w))
                blend.add(pixels + (h * x.strides[2]) + (w * x.strides[3]),
                          lines.weight(h) * columns.weight(w));
            }
          }
          blend.finish(x, y,
                       (region * y.strides[0]) + (row * y.strides[2]) + (column * y.strides[3]));
        }
      }
    }
  }

 private:
  /// The positions that one bin reads along an axis. One that lies between its samples weighs -1.
  struct Reach {
    Index first = INT64_MAX;
    Index end = 0;
    float* weights = nullptr;

    [[nodiscard]] float weight(Index at) const { return weights[at - first]; }
    [[nodiscard]] bool has(Index at) const { return weight(at) >= 0; }
  };

  static Reach reach_of(const op::RoiAlign::Bins& bins, Index bin, Scratch<float>& store) {
    Reach reach;
    bins.for_each_tap(bin, [&](auto tap) {
      reach.first = std::min(reach.first, tap.at);
      reach.end = std::max(reach.end, tap.at + 1);
    });
    if (reach.end == 0) return reach;
    reach.weights = room(store, reach.end - reach.first);
    std::fill_n(reach.weights, reach.end - reach.first, -1.0F);
    bins.for_each_tap(bin, [&](auto tap) {
      float& weight = reach.weights[tap.at - reach.first];
      weight = std::max(weight, 0.0F) + static_cast<float>(tap.weight / bins.samples());
    });
    return reach;
  }

  Attributes given_;
};

}  // namespace

std::unique_ptr<Routine> sampling_routine(const Operation& operation) {
  const Signature& node = operation.node;
  if (node.dtype(0) != DType::float32) return nullptr;
  if (operation.name == "GridSample" && operation.extents(0).size() == 4 &&
      node.dtype(1) == DType::float32)
    return std::make_unique<GridSampler>(operation.attributes);
  if (operation.name == "RoiAlign" && operation.attributes.text("mode") == "avg")
    return std::make_unique<RegionAverage>(operation.attributes);
  std::optional<ResizeTaps> taps = operation.name == "Resize" ? ResizeTaps::of(node) : std::nullopt;
  return taps ? std::make_unique<Resampler>(std::move(*taps)) : nullptr;
}

}  // namespace fusile::cpu::detail
