// Convolutions, products and pools of bytes, by way of the routines for floats.
//
// Less its zero point, a byte fits 16 bits. Two neighbours along the depth then make one 32-bit
// word, which those routines move and pack as they do a float, and the microkernel multiplies
// exactly.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "routine.hpp"

namespace fusile::cpu::detail {
namespace {

const std::uint8_t* bytes_of(const TensorView& view) {
  return reinterpret_cast<const std::uint8_t*>(view.data);
}

Layout with_axis_last(std::size_t rank, std::size_t axis) {
  Layout layout = row_major(rank);
  layout.erase(layout.begin() + static_cast<std::ptrdiff_t>(axis));
  layout.push_back(axis);
  return layout;
}

/// Calls `visit(offsets)` for the start of each line along `axis`.
void for_each_line(Extents extents, std::size_t axis, const Extents& first, const Extents& second,
                   const auto& visit) {
  if (extents[axis] == 0) return;
  extents[axis] = 1;
  for_each_offset<2>(extents, extents.size(), {&first, &second}, visit);
}

/// A scale, bias or zero point: a row of numbers, or one for all, or 0 if it is absent.
template <class T>
class Parameter {
 public:
  explicit Parameter(const TensorView& view) {
    if (view.dtype == DType::none) return;
    data_ = reinterpret_cast<const T*>(view.data);
    step_ = view.size() == 1 ? 0 : view.strides.back();
  }

  [[nodiscard]] bool varies() const { return step_ != 0; }
  T operator[](Index index) const { return data_[index * step_]; }

 private:
  static constexpr T absent = 0;
  const T* data_ = &absent;
  Index step_ = 0;
};

class IntegerProduct final : public Routine {
 public:
  struct Operands {
    std::size_t x_zero;
    std::size_t w;
    std::size_t w_zero;
  };

  IntegerProduct(const Operation& operation, const Operands& at, bool convolves)
      : at_(at), requantizes_(at.w == 3) {
    std::array<std::optional<Extents>, 2> paired{operation.extents(0), operation.extents(at.w)};
    x_axis_ = convolves ? 1 : paired[0]->size() - 1;
    w_axis_ = convolves ? 1 : paired[1]->size() - 2;
    filter_axis_ = convolves ? 0 : paired[1]->size() - 1;
    y_axis_ = convolves ? 1 : std::max(paired[0]->size(), paired[1]->size()) - 1;
    depth_ = (*paired[1])[w_axis_];
    (*paired[0])[x_axis_] = slot_of((*paired[0])[x_axis_]) / 2;
    (*paired[1])[w_axis_] = slot_of(depth_) / 2;
    const Operation words{convolves ? "Conv" : "MatMul", operation.attributes, operation.node,
                          paired};
    inner_ = convolves ? convolution_routine(words) : matmul_routine(words);
    weight_zeros_ = operation.has(at.w_zero) ? operation.node.tensor(at.w_zero) : Tensor();
  }

  [[nodiscard]] bool is_valid() const { return inner_ != nullptr; }

  [[nodiscard]] Needs needs() const override {
    return {.result_axis = static_cast<int>(y_axis_), .packed_operand = at_.w};
  }
  [[nodiscard]] Index packed_size(const Microkernels& kernels) const override {
    return weight_zeros_ ? inner_->packed_size(kernels) : 0;
  }

  [[nodiscard]] std::string packing(const Microkernels& kernels) const override {
    // The weights are packed less their zero points.
    const std::span<const std::byte> zeros = weight_zeros_->bytes();
    return fusile::detail::join_text(inner_->packing(kernels),
                                     ",pairs,zeros=", XXH64(zeros.data(), zeros.size(), 0));
  }

  void pack(const TensorView& weights, float* to, const Microkernels& kernels) const override {
    Scratch<float> store;
    inner_->pack(
        in_pairs(InputTile::all_of(weights), w_axis_, weight_zeros_->view(), store, kernels), to,
        kernels);
  }

  void run(const StepCall& call, Worker& worker) const override {
    const Microkernels& kernels = *worker.kernels;
    const OutputTile& y = call.output;
    const InputTile& w = call.inputs[at_.w];
    const std::array inputs{
        in_pairs(call.inputs[0], x_axis_, operand(call, at_.x_zero), worker.staging[1], kernels),
        in_pairs(w, w_axis_, operand(call, at_.w_zero), worker.staging[2], kernels)};
    OutputTile sums = y;
    if (requantizes_) {
      sums.data = reinterpret_cast<std::byte*>(room(worker.partial_sums, y.size()));
      sums.strides = strides_of(y.extents, with_axis_last(y.rank(), y_axis_));
    }
    inner_->run({.inputs = inputs,
                 .output = sums,
                 .packed = call.packed,
                 .in_pairs = true,
                 .resumes = w.origin[w_axis_] > 0,
                 .packed_end = call.packed_end},
                worker);
    if (requantizes_ && w.origin[w_axis_] + w.extents[w_axis_] == depth_)
      requantize(call, sums, worker);
  }

 private:
  static TensorView operand(const StepCall& call, std::size_t index) {
    return call.has(index) ? TensorView(call.inputs[index]) : TensorView();
  }

  /// A channel's place among 16-bit numbers, where each group starts a new word.
  [[nodiscard]] Index slot_of(Index channel) const {
    return channel + (depth_ % 2 == 0 ? 0 : channel / depth_);
  }

  /// The tile in words, with `axis` contiguous. Channels that it lacks are zeros.
  InputTile in_pairs(const InputTile& tile, std::size_t axis, const TensorView& zeros,
                     Scratch<float>& store, const Microkernels& kernels) const {
    const Index first = tile.origin[axis];
    const Index count = tile.extents[axis];
    InputTile words{{nullptr, DType::float32, tile.extents, {}}, tile.origin, tile.whole};
    words.origin[axis] = slot_of(first) / 2;
    words.extents[axis] = (slot_of(first + count - 1) / 2) + 1 - words.origin[axis];
    words.strides = strides_of(words.extents, with_axis_last(tile.rank(), axis));
    if (tile.data == nullptr) return words;
    auto* halves = reinterpret_cast<std::int16_t*>(room(store, words.size()));
    words.data = reinterpret_cast<const std::byte*>(halves);
    const bool has_gaps = 2 * words.extents[axis] != count;
    if (has_gaps) std::fill_n(halves, 2 * words.size(), 0);
    const Index step = tile.strides[axis];
    const Parameter<std::uint8_t> zero(zeros);
    for_each_line(tile.extents, axis, tile.strides, words.strides, [&](const auto& offsets) {
      const Index filter =
          zero.varies() ? offsets[1] / words.strides[filter_axis_] % words.extents[filter_axis_]
                        : 0;
      const ByteCode code = byte_code(tile.dtype, zero[filter]);
      const std::uint8_t* from = bytes_of(tile) + offsets[0];
      std::int16_t* to = halves + (2 * offsets[1]);
      if (!has_gaps && step == 1) return kernels.widen(from, code, to, count);
      const Index skipped = 2 * words.origin[axis];
      if (depth_ % 2 == 0 || first + count <= depth_) {
        for (Index i = 0; i < count; ++i) to[first + i - skipped] = code.decode(from[i * step]);
      } else {
        for (Index i = 0; i < count; ++i)
          to[slot_of(first + i) - skipped] = code.decode(from[i * step]);
      }
    });
    return words;
  }

  void requantize(const StepCall& call, const OutputTile& sums, Worker& worker) const {
    const OutputTile& y = call.output;
    const Index columns = y.extents[y_axis_];
    double* scales = room(worker.totals, 2 * columns);
    double* biases = scales + columns;
    const double x_scale = Parameter<float>(call.inputs[1])[0];
    const double y_scale = Parameter<float>(call.inputs[6])[0];
    const Parameter<float> w_scale(call.inputs[4]);
    const Parameter<std::int32_t> bias(operand(call, 8));
    for (Index column = 0; column < columns; ++column) {
      scales[column] = x_scale * w_scale[column] / y_scale;
      biases[column] = bias[column];
    }
    const ByteCode code = byte_code(y.dtype, Parameter<std::uint8_t>(call.inputs[7])[0]);
    for_each_line(y.extents, y_axis_, sums.strides, y.strides, [&](const auto& offsets) {
      worker.kernels->requantize(reinterpret_cast<const std::int32_t*>(sums.data) + offsets[0],
                                 biases, scales, code,
                                 reinterpret_cast<std::uint8_t*>(y.data) + offsets[1], columns);
    });
  }

  Operands at_;
  bool requantizes_;
  std::size_t x_axis_ = 0;  ///< The depth.
  std::size_t w_axis_ = 0;
  std::size_t filter_axis_ = 0;
  std::size_t y_axis_ = 0;  ///< The filters.
  Index depth_ = 0;         ///< Of one group.
  std::unique_ptr<Routine> inner_;
  std::optional<Tensor> weight_zeros_;  ///< Unless they are only known when it runs.
};

/// The largest of some bytes is the largest of them as floats.
class BytePool final : public Routine {
 public:
  explicit BytePool(std::unique_ptr<Routine> inner) : inner_(std::move(inner)) {}

  [[nodiscard]] Needs needs() const override { return {{1}, 1}; }

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const OutputTile& y = call.output;
    const auto staged = [&](const auto& tile, std::size_t slot) {
      return float_view(room(worker.staging[slot], tile.size()), tile.extents,
                        strides_of(tile.extents, with_axis_last(tile.rank(), 1)));
    };
    const MutableTensorView reals = staged(x, 1);
    const OutputTile largest{staged(y, 2), y.origin, y.whole};
    const ByteCode code = byte_code(x.dtype, 0);
    for_each_line(x.extents, 1, x.strides, reals.strides, [&](const auto& offsets) {
      worker.kernels->dequantize(bytes_of(x) + offsets[0], code, 1, floats(reals) + offsets[1],
                                 x.extents[1]);
    });
    const std::array inputs{InputTile{reals, x.origin, x.whole}};
    inner_->run({inputs, largest}, worker);
    for_each_line(y.extents, 1, largest.strides, y.strides, [&](const auto& offsets) {
      worker.kernels->quantize(floats(largest) + offsets[0], 1, code,
                               reinterpret_cast<std::uint8_t*>(y.data) + offsets[1], y.extents[1]);
    });
  }

 private:
  std::unique_ptr<Routine> inner_;
};

}  // namespace

std::unique_ptr<Routine> integer_routine(const Operation& operation) {
  const std::string_view name = operation.name;
  if (!is_byte(operation.node.dtype(0))) return nullptr;
  if (name == "MaxPool") {
    auto inner = window_routine(operation);
    return inner != nullptr ? std::make_unique<BytePool>(std::move(inner)) : nullptr;
  }
  const bool requantizes =
      name == "QLinearConv" || name == "QLinearMatMul" || name == "QLinearGemm";
  if (!requantizes && name != "ConvInteger" && name != "MatMulInteger") return nullptr;
  const auto at =
      requantizes ? IntegerProduct::Operands{2, 3, 5} : IntegerProduct::Operands{2, 1, 3};
  // One number for the input, and one or a row of them for the weights.
  const auto is_one = [&](std::size_t index) {
    return !operation.has(index) || element_count(operation.extents(index)) == 1;
  };
  const auto is_row = [&](std::size_t index) {
    return is_one(index) || operation.extents(index).size() == 1;
  };
  const auto is_float32 = [&](std::size_t index) {
    return operation.node.dtype(index) == DType::float32;
  };
  if (operation.extents(0).size() < 2 || operation.extents(at.w).size() < 2 ||
      element_count(operation.extents(at.w)) == 0 || !is_one(at.x_zero) || !is_row(at.w_zero) ||
      (requantizes && !(is_one(1) && is_row(4) && is_float32(1) && is_float32(4) && is_float32(6))))
    return nullptr;
  auto routine =
      std::make_unique<IntegerProduct>(operation, at, name.find("Conv") != std::string_view::npos);
  return routine->is_valid() ? std::move(routine) : nullptr;
}

}  // namespace fusile::cpu::detail
