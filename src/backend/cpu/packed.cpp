// Products whose weights stay packed: each column is dequantised only while it is used.
#include "fusile/ops/detail/packing.hpp"
#include "fusile/ops/dtype_codes.hpp"
#include "panels.hpp"

namespace fusile::cpu::detail {
namespace {

class PackedProduct final : public Routine {
  /// Each block's scale or zero point, for each column of the tile.
  struct Parameters {
    const float* data;
    Index column_step;
  };

  /// In place where they are floats already, since a decoder reads each only once.
  static Parameters as_floats(const InputTile& tile, Index blocks, float shift,
                              Scratch<float>& store) {
    if (tile.dtype == DType::float32 && tile.extents[1] == blocks && tile.strides[1] == 1 &&
        shift == 0)
      return {floats(tile), tile.strides[0]};
    const Extents extents{tile.extents[0], blocks};
    float* const to = room(store, element_count(extents));
    fusile::detail::move_rows(tile.broadcast_to(extents),
                              float_view(to, extents, dense_strides(extents)),
                              fusile::detail::mover_to<float>(tile.dtype));
    for (float& value : std::span(to, element_count(extents))) value += shift;
    return {to, blocks};
  }

  /// Gives each column of the tile by its index. The codes need not be nibbles.
  [[nodiscard]] auto columns_of(const StepCall& call, Worker& worker) const {
    const InputTile& w = call.inputs[1];
    const Index blocks = w.extents[1];
    // A signed code with its sign flipped is the number plus 8.
    const float shift = flips_ ? 8 : 0;
    const Parameters scales = as_floats(call.inputs[2], blocks, 0, worker.staging[2]);
    Parameters zeros{room(worker.staging[3], blocks), 0};
    std::fill_n(worker.staging[3].begin(), blocks, zero_point_ + shift);
    if (call.has(3)) zeros = as_floats(call.inputs[3], blocks, shift, worker.staging[3]);
    const NibbleColumn first{reinterpret_cast<const std::uint8_t*>(w.data),
                             w.strides[1],
                             blocks,
                             call.inputs[0].extents.back(),
                             scales.data,
                             zeros.data,
                             flips_ ? 0x88888888U : 0};
    return [first, scales, zeros, step = w.strides[0]](Index index) {
      NibbleColumn column = first;
      column.bytes += index * step;
      column.scales += index * scales.column_step;
      column.zeros += index * zeros.column_step;
      return column;
    };
  }

 public:
  PackedProduct(DType element, std::int64_t zero_point, Index block_size)
      : numbers_(fusile::detail::numbers_in_bytes(element, DType::float32).values<float>()),
        zero_point_(static_cast<float>(zero_point)),
        in_nibbles_(is_compact_integer(element) && bits_of(element) == 4 && block_size % 8 == 0),
        flips_(in_nibbles_ && element == DType::int4) {}

  [[nodiscard]] Needs needs() const override { return {{-1, -1}, -1}; }

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& a = call.inputs[0];
    const OutputTile& y = call.output;
    const Index depth = call.inputs[1].extents[1] * a.extents.back();
    const Index columns = y.extents.back();
    const bool resumes = call.inputs[1].origin[1] > 0 || call.resumes;
    float* const rows = room(worker.staging[0], a.size());
    copy(a, float_view(rows, a.extents, dense_strides(a.extents)));
    worker.rows.clear();
    worker.outputs.clear();
    for_each_offset<1>(y.extents, y.rank() - 1, {&y.strides}, [&](const auto& offsets) {
      worker.rows.push_back(rows + (std::ssize(worker.rows) * depth));
      worker.outputs.push_back(floats(y) + offsets[0]);
    });

    const auto column = columns_of(call, worker);
    // So few rows would not repay laying the weights out in panels.
    constexpr std::size_t few_rows = 4;
    if (in_nibbles_ && worker.rows.size() <= few_rows) {
      for (Index index = 0; index < columns; ++index) {
        const NibbleColumn weights = column(index);
        for (std::size_t row = 0; row < worker.rows.size(); ++row) {
          float& sum = worker.outputs[row][index];
          sum = (resumes ? sum : 0) + worker.kernels->nibble_product(weights, worker.rows[row]);
        }
      }
      return;
    }
    const Index width = worker.kernels->panel_width;
    float* const weights = room(worker.staging[1], width * depth);
    for (Index first = 0; first < columns; first += width) {
      const PanelShape shape{std::min(width, columns - first), 1, depth};
      for (Index index = 0; index < shape.columns; ++index)
        dequantize(column(first + index), weights + (index * depth), *worker.kernels);
      float* const panel = room(worker.panels, shape.size(*worker.kernels));
      pack_panels(weights, depth, one_tap, 1, shape, panel, *worker.kernels);
      Product product{worker.rows.data(), 0, 0, std::ssize(worker.rows), one_tap, depth};
      product.out = worker.outputs.data();
      product.column = first;
      product.resume = resumes;
      multiply(product, panel, shape, 0, shape.columns, *worker.kernels);
    }
  }

 private:
  void dequantize(const NibbleColumn& weights, float* to, const Microkernels& kernels) const {
    if (in_nibbles_) return kernels.dequantize_nibbles(weights, to);
    const Index per_byte = std::ssize(numbers_) / 256;
    for (Index block = 0; block < weights.blocks; ++block) {
      const std::uint8_t* byte = weights.bytes + (block * weights.block_step);
      for (Index at = 0; at < weights.block_size; at += per_byte, ++byte) {
        for (Index k = 0; k < per_byte; ++k)
          *to++ = (numbers_[(*byte * per_byte) + k] - weights.zeros[block]) * weights.scales[block];
      }
    }
  }

  std::vector<float> numbers_;
  float zero_point_;
  bool in_nibbles_;
  bool flips_;
};

}  // namespace

std::unique_ptr<Routine> packed_routine(const Operation& operation) {
  if (operation.name != "PackedMatMul" || operation.node.dtype(0) != DType::float32) return nullptr;
  return std::make_unique<PackedProduct>(
      dtype_from_onnx_code(operation.attributes.integer("element")),
      operation.attributes.integer("zero_point"), operation.extents(0).back());
}

}  // namespace fusile::cpu::detail
