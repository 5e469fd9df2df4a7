// Convolutions, products and pools of bytes, by way of the routines for floats.
//
// Four bytes make a word if the weights' zero point is in the middle of their range, and the
// machine has dot products or the weights are small. Otherwise each byte, less its zero point,
// takes half a word, or in a depthwise convolution a float. All three are exact.
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cstring>
#include <numeric>

#include "conversion.hpp"
#include "sliding.hpp"

namespace fusile::cpu::detail {
namespace {

constexpr std::uint8_t top_bit = 0x80;

void flip_bytes(const std::uint8_t* from, std::uint8_t flip, std::uint8_t* to, Index count) {
  using Sixteen [[gnu::vector_size(16)]] = std::uint8_t;
  Index at = 0;
  for (Sixteen some; at + 16 <= count; at += 16) {
    std::memcpy(&some, from + at, sizeof some);
    some ^= flip;
    std::memcpy(to + at, &some, sizeof some);
  }
  for (; at < count; ++at) to[at] = from[at] ^ flip;
}

/// Writes each byte less its zero point. A byte has no room for that, and is only flipped.
void decode_bytes(const TensorView& from, ByteCode code, const MutableTensorView& to,
                  const Microkernels& kernels) {
  const auto as = [&]<class To>(To, const auto& decode_line) {
    for_each_line<std::uint8_t, To>(
        from, to,
        [&](const std::uint8_t* bytes, Index step, To* made, Index made_step, Index count) {
          if (step == 1 && made_step == 1) return decode_line(bytes, made, count);
          const ByteCode own = code;
          for (Index i = 0; i < count; ++i)
            made[i * made_step] = static_cast<To>(own.decode(bytes[i * step]));
        });
  };
  if (to.dtype == DType::float32) {
    as(float{}, [&](auto* bytes, auto* made, Index count) {
      kernels.dequantize(bytes, code, 1, made, count);
    });
  } else if (to.dtype == DType::int16) {
    as(std::int16_t{},
       [&](auto* bytes, auto* made, Index count) { kernels.widen(bytes, code, made, count); });
  } else {
    code.zero = 0;
    as(std::uint8_t{},
       [&](auto* bytes, auto* made, Index count) { flip_bytes(bytes, code.flip, made, count); });
  }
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
      : at_(at),
        requantizes_(at.w == 3),
        exact_(exact_form(operation, at.w, convolves)),
        weight_zeros_(operation.has(at.w_zero) ? operation.node.tensor(at.w_zero) : Tensor()) {
    if (!is_valid()) return;
    filters_ = operation.extents(at.w)[exact_.filter_axis];
    if (convolves) window_.emplace(operation.attributes);
    if (exact_.per_word() > 1 && is_centred(operation.node.dtype(at.w)))
      quads_.emplace(operation, convolves ? "Conv" : "MatMul", at.w, DType::uint8);
  }

  [[nodiscard]] bool is_valid() const { return exact_.inner != nullptr; }

  [[nodiscard]] Needs needs() const override {
    return {.result_axis = static_cast<int>(exact_.y_axis), .packed_operand = at_.w};
  }

  /// Quads are followed by each filter's sum. Where only the weights themselves can tell if they
  /// are small, there is room for either form, and a last word that is 1 for quads.
  [[nodiscard]] Index packed_size(const Microkernels& kernels) const override {
    const Index exact = weight_zeros_ ? exact_.inner->packed_size(kernels) : 0;
    if (exact == 0 || (!dots(kernels) && !tries_small(kernels))) return exact;
    const Index quads = quads_->inner->packed_size(kernels) + filters_;
    return dots(kernels) ? quads : std::max(exact, quads) + 1;
  }

  [[nodiscard]] std::string packing(const Microkernels& kernels) const override {
    if (dots(kernels)) return quads_->inner->packing(kernels) + ",quads";
    const std::span<const std::byte> zeros = weight_zeros_->bytes();
    return fusile::detail::join_text(exact_.inner->packing(kernels),
                                     exact_.per_word() == 1 ? ",floats"
                                     : tries_small(kernels) ? ",pairs_or_quads"
                                                            : ",pairs",
                                     ",zeros=", XXH64(zeros.data(), zeros.size(), 0));
  }

  void pack(const TensorView& weights, float* to, const Microkernels& kernels) const override {
    const bool in_quads = dots(kernels) || (tries_small(kernels) && are_small(weights));
    if (tries_small(kernels)) {
      std::fill_n(to, packed_size(kernels), 0.0F);
      to[packed_size(kernels) - 1] = in_quads ? 1 : 0;
    }
    const WordProduct& form = in_quads ? *quads_ : exact_;
    Scratch<float> store;
    const InputTile words =
        weights_in(form, InputTile::all_of(weights), weight_zeros_->view(), store, kernels);
    form.inner->pack(words, to, kernels);
    if (!in_quads) return;
    const Index each = words.size() * 4 / filters_;
    float* const sums = to + form.inner->packed_size(kernels);
    for (Index filter = 0; filter < filters_; ++filter) {
      const auto* bytes = reinterpret_cast<const std::int8_t*>(words.data) + (filter * each);
      const auto sum = static_cast<std::uint32_t>(std::accumulate(bytes, bytes + each, Index{0}));
      std::memcpy(sums + filter, &sum, sizeof sum);
    }
  }

  void run(const StepCall& call, Worker& worker) const override {
    const Microkernels& kernels = *worker.kernels;
    const OutputTile& y = call.output;
    const InputTile& w = call.inputs[at_.w];
    const bool in_quads =
        call.packed != nullptr &&
        (dots(kernels) || (tries_small(kernels) && call.packed[packed_size(kernels) - 1] == 1));
    const WordProduct& form = in_quads ? *quads_ : exact_;
    const Factors quads = dots(kernels) ? Factors::byte_quads : Factors::small_quads;
    ByteCode code =
        byte_code(call.inputs[0].dtype, Parameter<std::uint8_t>(operand(call, at_.x_zero))[0]);
    if (in_quads && kernels.dots.signed_rows)
      code = {static_cast<std::uint8_t>(code.flip ^ top_bit),
              static_cast<std::uint8_t>(code.zero ^ top_bit)};
    const std::array inputs{
        rows_in(form, call, code, worker),
        weights_in(form, w, operand(call, at_.w_zero), worker.converted_weights, kernels),
        in_quads ? offsets(call, code.zero, worker) : InputTile()};
    OutputTile sums = y;
    if (requantizes_) {
      sums.data = reinterpret_cast<std::byte*>(room(worker.converted_sums, y.size()));
      sums.dtype = DType::int32;
      sums.strides = strides_of(y.extents, with_axis_last(y.rank(), form.y_axis));
    }
    form.inner->run({.inputs = inputs,
                     .output = sums,
                     .packed = call.packed,
                     .factors = in_quads               ? quads
                                : form.per_word() == 2 ? Factors::short_pairs
                                                       : Factors::floats,
                     .high_precision = in_quads,
                     .resumes = w.origin[form.w_axis] > 0,
                     .continues = !form.ends_depth(w),
                     .packed_end = call.packed_end},
                    worker);
    if (form.per_word() == 1 && !requantizes_) {
      for_each_line<float, float>(
          sums, sums, [&](const float*, Index step, float* line, Index, Index count) {
            if (step == 1) return kernels.int32.from_floats(line, line, count);
            for (Index i = 0; i < count; ++i)
              kernels.int32.from_floats(line + (i * step), line + (i * step), 1);
          });
    }
    if (requantizes_ && form.ends_depth(w)) requantize(call, sums, worker);
  }

 private:
  static TensorView operand(const StepCall& call, std::size_t index) {
    return call.has(index) ? TensorView(call.inputs[index]) : TensorView();
  }

  /// The form that takes any zero points.
  static WordProduct exact_form(const Operation& operation, std::size_t w, bool convolves) {
    constexpr Index most_exact_taps = (1 << 24) / (UINT8_MAX * UINT8_MAX);
    const Extents& weights = operation.extents(w);
    if (convolves && element_count(weights) <= weights[0] * most_exact_taps) {
      if (WordProduct depthwise(operation, "Conv", w, DType::float32); depthwise.inner)
        return depthwise;
    }
    return {operation, convolves ? "Conv" : "MatMul", w, DType::int16};
  }

  /// Whether the weights, less their zero points, are signed bytes.
  [[nodiscard]] bool is_centred(DType dtype) const {
    if (!weight_zeros_) return false;
    const std::span<const std::byte> zeros = weight_zeros_->bytes();
    const std::byte middle{dtype == DType::int8 ? std::uint8_t{0} : top_bit};
    return zeros.empty() ? dtype == DType::int8
                         : std::count(zeros.begin(), zeros.end(), middle) == std::ssize(zeros);
  }

  [[nodiscard]] bool dots(const Microkernels& kernels) const {
    return kernels.dots.bytes && quads_;
  }
  /// Winograd's method on pairs is faster than small quads.
  [[nodiscard]] bool tries_small(const Microkernels& kernels) const {
    return kernels.takes_small_quads && !kernels.dots.bytes && quads_ &&
           !(window_ && window_->kernel == Triple{1, 3, 3} && window_->strides == Triple{1, 1, 1});
  }

  /// @pre They are centred, and dense.
  static bool are_small(const TensorView& weights) {
    const std::uint8_t flip = weights.dtype == DType::int8 ? 0 : top_bit;
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(weights.data);
    return std::all_of(bytes, bytes + weights.size(), [&](std::uint8_t byte) {
      return static_cast<std::uint8_t>((byte ^ flip) + largest_small_weight) <=
             2 * largest_small_weight;
    });
  }

  /// Quads keep their zero point, so they bring padding of it with them.
  InputTile rows_in(const WordProduct& form, const StepCall& call, ByteCode code,
                    Worker& worker) const {
    const InputTile& x = call.inputs[0];
    const OutputTile& y = call.output;
    const std::uint8_t padding = form.per_word() == 4 ? code.zero : 0;
    Box box{x.origin, x.extents};
    for (std::size_t axis = 2; window_ && padding != 0 && axis < x.rank(); ++axis) {
      const std::size_t along = spatial_rank + axis - x.rank();
      const Index last =
          window_->source(along, y.origin[axis] + y.extents[axis] - 1, window_->kernel[along] - 1);
      box.origin[axis] = std::min(x.origin[axis], window_->source(along, y.origin[axis], 0));
      box.extents[axis] = std::max(x.origin[axis] + x.extents[axis], last + 1) - box.origin[axis];
    }
    const WordProduct::Words words =
        form.make_room(x, form.x_axis, worker.converted_rows, &box, padding);
    form.for_each_group(x, words, [&](const TensorView& from, const MutableTensorView& to) {
      decode_bytes(from, code, to, *worker.kernels);
    });
    return words.tile;
  }

  static InputTile weights_in(const WordProduct& form, const InputTile& w, const TensorView& zeros,
                              Scratch<float>& store, const Microkernels& kernels) {
    const WordProduct::Words words = form.make_room(w, form.w_axis, store);
    const Parameter<std::uint8_t> zero(zeros);
    form.for_each_group(w, words, [&](const TensorView& from, const MutableTensorView& to) {
      // Each run of filters that share a zero point.
      Box run{Extents(w.rank(), 0), from.extents};
      Index& first = run.origin[form.filter_axis];
      Index& count = run.extents[form.filter_axis];
      for (const Index all = count; first < all; first += count) {
        for (count = 1; first + count < all && zero[first + count] == zero[first];) ++count;
        ByteCode code = byte_code(w.dtype, zero[first]);
        if (form.per_word() == 4) code.flip ^= top_bit;
        decode_bytes(from.part(run), code, to.part(run), kernels);
      }
    });
    return words.tile;
  }

  /// The bias that takes the rows' zero point out of sums of quads.
  InputTile offsets(const StepCall& call, std::uint8_t zero, Worker& worker) const {
    const Microkernels& kernels = *worker.kernels;
    const Index count = call.output.extents[exact_.y_axis];
    const float* sums =
        call.packed + quads_->inner->packed_size(kernels) + call.output.origin[exact_.y_axis];
    const auto factor = static_cast<std::uint32_t>(
        kernels.dots.signed_rows ? -static_cast<std::int8_t>(zero) : -zero);
    float* bias = room(worker.converted_rest, count);
    for (Index filter = 0; filter < count; ++filter) {
      std::uint32_t word = 0;
      std::memcpy(&word, sums + filter, sizeof word);
      word *= factor;
      std::memcpy(bias + filter, &word, sizeof word);
    }
    return InputTile::all_of(float_view(bias, {count}, {1}));
  }

  void requantize(const StepCall& call, const OutputTile& sums, Worker& worker) const {
    const OutputTile& y = call.output;
    const Index columns = y.extents[exact_.y_axis];
    double* scales = room(worker.totals, 2 * columns);
    double* biases = scales + columns;
    float* float_scales = room(worker.converted_rest, 2 * columns);
    float* scaled_biases = float_scales + columns;
    const double x_scale = Parameter<float>(call.inputs[1])[0];
    const double y_scale = Parameter<float>(call.inputs[6])[0];
    const Parameter<float> w_scale(call.inputs[4]);
    const Parameter<std::int32_t> bias(operand(call, 8));
    double largest_bias = 0;
    for (Index column = 0; column < columns; ++column) {
      scales[column] = x_scale * w_scale[column] / y_scale;
      biases[column] = bias[column];
      float_scales[column] = static_cast<float>(scales[column]);
      scaled_biases[column] = static_cast<float>(biases[column] * scales[column]);
      largest_bias = std::max(largest_bias, std::abs(biases[column] * scales[column]));
    }
    Extents lines = y.extents;
    lines[exact_.y_axis] = 1;
    const Extents none(y.rank(), 0);
    const Merged merged(lines, layout_of(y.extents, y.strides),
                        {y.strides, sums.strides, none, none});
    Requantization work{.integers = exact_.per_word() > 1,
                        .sum_step = merged.strides[1].back(),
                        .out_step = merged.strides[0].back(),
                        .rows = merged.extents.back(),
                        .columns = columns,
                        .biases = biases,
                        .scales = scales,
                        .float_scales = float_scales,
                        .scaled_biases = scaled_biases,
                        // Five roundings, of numbers that do not saturate.
                        .doubt = static_cast<float>(0x1p-24 * 5 * (256 + largest_bias)),
                        .code = byte_code(y.dtype, Parameter<std::uint8_t>(call.inputs[7])[0])};
    for_each_offset<2>(merged.extents, merged.extents.size() - 1,
                       {&merged.strides[1], merged.strides.data()}, [&](const auto& offsets) {
                         work.sums = floats(sums) + offsets[0];
                         work.out = reinterpret_cast<std::uint8_t*>(y.data) + offsets[1];
                         worker.kernels->requantize(work);
                       });
  }

  Operands at_;
  bool requantizes_;
  WordProduct exact_;
  std::optional<WordProduct> quads_;
  std::optional<Tensor> weight_zeros_;  ///< Unless they are only known when it runs.
  std::optional<Sliding> window_;
  Index filters_ = 0;
};

/// The largest of some bytes is the largest of them as floats.
class BytePool final : public Routine {
 public:
  explicit BytePool(std::unique_ptr<Routine> inner) : inner_(std::move(inner)) {}

  [[nodiscard]] Needs needs() const override { return {{1}, 1}; }

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const OutputTile& y = call.output;
    const auto staged = [&](const auto& tile, Scratch<float>& store) {
      return float_view(room(store, tile.size()), tile.extents,
                        strides_of(tile.extents, with_axis_last(tile.rank(), 1)));
    };
    const MutableTensorView reals = staged(x, worker.converted_rows);
    const OutputTile largest{staged(y, worker.converted_rest), y.origin, y.whole};
    const ByteCode code = byte_code(x.dtype, 0);
    decode_bytes(x, code, reals, *worker.kernels);
    const std::array inputs{InputTile{reals, x.origin, x.whole}};
    inner_->run({inputs, largest}, worker);
    for_each_line<float, std::uint8_t>(
        largest, y,
        [&](const float* from, Index step, std::uint8_t* to, Index to_step, Index count) {
          if (step == 1 && to_step == 1) return worker.kernels->quantize(from, 1, code, to, count);
          for (Index i = 0; i < count; ++i) to[i * to_step] = code.encode(from[i * step]);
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
