#include "winograd.hpp"

namespace fusile::cpu::detail {
namespace {

using fusile::detail::ceil_div;

constexpr Index filter_taps = 9;

const WinogradMethod& method_for(const StepCall& call, const Microkernels& kernels) {
  return call.factors == Factors::short_pairs ? kernels.winograd_in_pairs : kernels.winograd;
}

Index count_blocks(const OutputTile& y, Index side) {
  return y.extents[0] * ceil_div(y.extents[2], side) * ceil_div(y.extents[3], side);
}

/// An odd number of cache lines, so that the points fall in different sets of a cache.
Index point_step(Index floats) { return fusile::detail::round_up(floats, 32) + 16; }

/// Works on a batch of blocks at a time. For each point, it multiplies the transformed inputs,
/// [block][channel], by the transformed filters of one panel.
template <Index Side>
class WinogradTile {
  static constexpr Index block_pixels = Side * Side;
  static constexpr Index patch_side = Side + 2;  ///< The input that a block reads.
  static constexpr Index points = patch_side * patch_side;

 public:
  WinogradTile(const StepCall& call, const Sliding& window, const PanelShape& shape, Worker& worker)
      : call_(call),
        window_(window),
        worker_(worker),
        kernels_(*worker.kernels),
        method_(method_for(call, kernels_)),
        depth_(shape.depth),
        width_(kernels_.panel_width),
        batch_(
            std::min(count_blocks(call.output, Side),
                     fusile::detail::round_up(even_part(count_blocks(call.output, Side), 96), 6))),
        parts_(ceil_div(depth_, 64)),
        part_(ceil_div(depth_, parts_)),
        input_step_(point_step(batch_ * part_)),
        filter_step_(point_step(part_ * width_)),
        sum_step_(point_step(batch_ * width_)),
        inputs_(room(worker.transformed[0], parts_ * points * input_step_)),
        filters_(room(worker.panels, (points + 1) * filter_step_)),
        sums_(room(worker.transformed[1], points * sum_step_)),
        patches_(room(worker.rows, batch_ * (points + 1))),
        outputs_(room(worker.outputs, batch_ * (block_pixels + 1))),
        residuals_(room(worker.residuals, batch_ * block_pixels)),
        epilogue_{call.has(2) ? floats(call.inputs[2]) : nullptr, call.low, call.high} {}

  void run() {
    const OutputTile& y = call_.output;
    for (Index block = 0; block < batch_; ++block) {
      patches_[(batch_ * points) + block] = inputs_ + (block * part_);
      outputs_[(batch_ * block_pixels) + block] = sums_ + (block * width_);
    }
    for (Index first = 0, all = count_blocks(y, Side); first < all; first += batch_) {
      const Index blocks = std::min(batch_, all - first);
      for (Index block = 0; block < blocks; ++block) take_in(first + block, block);
      for (Index column = 0, columns = 0; column < y.extents[1]; column += columns) {
        const Index lane = (y.origin[1] + column) % width_;
        columns = std::min(width_ - lane, y.extents[1] - column);
        const float* panel = call_.packed + ((y.origin[1] + column - lane) * filter_taps * depth_);
        for (Index part = 0; part < parts_; ++part)
          multiply_part(panel, lane, columns, part, blocks);
        for (Index block = 0; block < blocks; ++block)
          give_out(block, block + 1 < blocks, panel + lane, column, columns);
      }
    }
  }

 private:
  [[nodiscard]] Index part_start(Index part) const { return part * depth_ / parts_; }

  /// Lists the pixels of the tile's block `index`, and transforms its inputs.
  void take_in(Index index, Index block) {
    const InputTile& x = call_.inputs[0];
    const OutputTile& y = call_.output;
    const Index across = ceil_div(y.extents[3], Side);
    const Index down = ceil_div(y.extents[2], Side);
    const Index sample = index / across / down;
    const Index top = index / across % down * Side;
    const Index left = index % across * Side;
    const auto pixel = [&](const auto& tile, Index h, Index w) {
      const bool inside = h >= 0 && h < tile.extents[2] && w >= 0 && w < tile.extents[3];
      return inside ? floats(tile) + (sample * tile.strides[0]) + (h * tile.strides[2]) +
                          (w * tile.strides[3])
                    : nullptr;
    };
    for (Index at = 0; at < block_pixels; ++at) {
      const Index h = top + (at / Side);
      const Index w = left + (at % Side);
      outputs_[(block * block_pixels) + at] = pixel(y, h, w);
      if (call_.residual != nullptr)
        residuals_[(block * block_pixels) + at] = pixel(*call_.residual, h, w);
    }
    const float* zeros = room(worker_.zeros, depth_);
    const float** patch = patches_ + (block * points);
    const Index first_row = window_.source(1, y.origin[2] + top, 0) - x.origin[2];
    const Index first_column = window_.source(2, y.origin[3] + left, 0) - x.origin[3];
    for (Index h = 0; h < patch_side; ++h) {
      for (Index w = 0; w < patch_side; ++w) {
        const float* found = pixel(x, first_row + h, first_column + w);
        patch[(h * patch_side) + w] = found != nullptr ? found : zeros;
      }
    }
    for (Index part = 0; part < parts_; ++part) {
      method_.input(patch, part_start(part), part_start(part + 1) - part_start(part),
                    inputs_ + (part * points * input_step_) + (block * part_), input_step_);
    }
  }

  void multiply_part(const float* panel, Index lane, Index columns, Index part, Index blocks) {
    const Index first = part_start(part);
    const Index channels = part_start(part + 1) - first;
    const Index tap_step = depth_ * width_;
    method_.filter(panel + (first * width_), tap_step, channels * width_, filters_, filter_step_);
    const float* next = part + 1 < parts_ ? panel + ((first + channels) * width_)
                                          : if_fetchable(panel, filter_taps * tap_step,
                                                         filter_taps * tap_step, call_.packed_end);
    Product product{patches_ + (batch_ * points), 0, 0, blocks, one_tap, channels};
    product.columns = fusile::detail::round_up(columns, kernels_.lanes);
    product.out = outputs_ + (batch_ * block_pixels);
    product.resume = part > 0;
    product.factors = call_.factors;
    for (Index point = 0; point < points; ++point) {
      product.row_offset = ((part * points) + point) * input_step_;
      product.panel = filters_ + (point * filter_step_) + lane;
      product.column = point * sum_step_;
      // Some points fetch a tap of the next filters each, and the rest the next point's.
      const Index tap = point * filter_taps / points;
      const bool fetches_tap = next != nullptr && (point + 1) * filter_taps / points > tap;
      product.next_panel = fetches_tap ? next + (tap * tap_step) : product.panel + filter_step_;
      kernels_.product(product);
    }
  }

  void give_out(Index block, bool has_next, const float* panel, Index column, Index columns) const {
    WinogradOutput work{.step = sum_step_, .out = outputs_ + (block * block_pixels)};
    if (call_.residual != nullptr) work.residual = residuals_ + (block * block_pixels);
    work.epilogue = epilogue_;
    work.patch = patches_ + (block * points);
    work.depth = depth_;
    for (Index done = 0; done < columns; done += kernels_.lanes) {
      work.sums = sums_ + (block * width_) + done;
      work.filters = panel + done;
      work.column = column + done;
      work.fetches = has_next && done % 16 == 0;
      work.columns = std::min(kernels_.lanes, columns - done);
      method_.output(work);
    }
  }

  const StepCall& call_;
  const Sliding& window_;
  Worker& worker_;
  const Microkernels& kernels_;
  const WinogradMethod& method_;
  Index depth_;
  Index width_;
  Index batch_;
  Index parts_;  ///< The depth is taken in parts, so that transformed filters stay in cache.
  Index part_;   ///< The largest.
  Index input_step_;
  Index filter_step_;
  Index sum_step_;
  float* inputs_;
  float* filters_;
  float* sums_;
  const float** patches_;  ///< Each block's input pixels, and then its row of `inputs_`.
  float** outputs_;        ///< Each block's pixels, and then its row of `sums_`.
  const float** residuals_;
  Epilogue epilogue_;
};

}  // namespace

bool suits_winograd(const StepCall& call, const Sliding& window, const PanelShape& shape,
                    const Microkernels& kernels) {
  constexpr Triple ones{1, 1, 1};
  const OutputTile& y = call.output;
  if (call.packed == nullptr || call.high_precision || y.rank() != 4 ||
      window.kernel != Triple{1, 3, 3} || window.strides != ones || window.dilations != ones ||
      shape.depth < 16 || call.inputs[0].extents[1] != shape.depth)
    return false;
  // Integer sums come out four times too large, and must still fit.
  const bool in_pairs = call.factors == Factors::short_pairs;
  if (in_pairs && 4 * filter_taps * 2 * shape.depth * UINT8_MAX * UINT8_MAX > INT32_MAX)
    return false;
  const Index side = method_for(call, kernels).block_side;
  const Index points = (side + 2) * (side + 2);
  // In multiply-adds of a vector, as the rest is.
  const Index transform = in_pairs ? 2 * points : 150;
  const Index blocks = count_blocks(y, side);
  const Index pairs = shape.depth * y.extents[1];
  const Index cost = (pairs * ((points * blocks) + transform)) +
                     (blocks * transform * (shape.depth + y.extents[1]));
  return cost * 5 < y.size() * shape.depth * filter_taps * 4;
}

void convolve_by_winograd(const StepCall& call, const Sliding& window, const PanelShape& shape,
                          Worker& worker) {
  if (method_for(call, *worker.kernels).block_side == 2)
    return WinogradTile<2>(call, window, shape, worker).run();
  WinogradTile<4>(call, window, shape, worker).run();
}

}  // namespace fusile::cpu::detail
