// Operators that pick from their input: gathers and OneHot by indices, and Resize by coordinates.
#include "fusile/ops/gather.hpp"

#include "fusile/ops/resize.hpp"
#include "sliding.hpp"

namespace fusile::cpu::detail {
namespace {

bool is_index(DType dtype) { return dtype == DType::int32 || dtype == DType::int64; }

Index index_at(const TensorView& indices, Index offset) {
  return indices.dtype == DType::int32
             ? reinterpret_cast<const std::int32_t*>(indices.data)[offset]
             : reinterpret_cast<const std::int64_t*>(indices.data)[offset];
}

/// Copies one slice of the data for each tuple of indices. The tuples index `picked` axes of the
/// data from `first` on, and the slices take the place of those axes in the result.
class SliceGather final : public Routine {
 public:
  SliceGather(std::size_t first, std::size_t picked, std::size_t index_rank)
      : first_(first), picked_(picked), index_rank_(index_rank) {}

  [[nodiscard]] Needs needs() const override { return {.only_copies_first = true}; }

  void run(const StepCall& call, Worker& /*worker*/) const override {
    const InputTile& x = call.inputs[0];
    const InputTile& indices = call.inputs[1];
    const OutputTile& y = call.output;
    const auto without = [&](Extents values, std::size_t count) {
      const auto start = values.begin() + static_cast<std::ptrdiff_t>(first_);
      values.erase(start, start + static_cast<std::ptrdiff_t>(count));
      return values;
    };
    TensorView from{nullptr, x.dtype, without(x.extents, picked_), without(x.strides, picked_)};
    MutableTensorView to{nullptr, y.dtype, from.extents, without(y.strides, index_rank_)};
    const Extents places(y.strides.begin() + static_cast<std::ptrdiff_t>(first_), y.strides.end());
    const Bytes size = size_of(x.dtype);
    const bool single = to.size() == 1;
    for_each_offset<2>(
        indices.extents, index_rank_, {&indices.strides, &places}, [&](const auto& offsets) {
          from.data = x.data;
          for (std::size_t part = 0; part < picked_; ++part) {
            const Index at =
                offsets[0] + (part == 0 ? 0 : static_cast<Index>(part) * indices.strides.back());
            const Index index = index_at(indices, at);
            const std::size_t axis = first_ + part;
            from.data += (op::kit::resolve_index(index, x.whole[axis]) - x.origin[axis]) *
                         x.strides[axis] * size;
          }
          to.data = y.data + (offsets[1] * size);
          if (single) {
            std::memcpy(to.data, from.data, size);
          } else {
            fusile::detail::copy_tile(from, to);
          }
        });
  }

 private:
  std::size_t first_;
  std::size_t picked_;
  std::size_t index_rank_;
};

class ElementGather final : public Routine {
 public:
  explicit ElementGather(std::size_t axis) : axis_(axis) {}

  void run(const StepCall& call, Worker& /*worker*/) const override {
    const InputTile& x = call.inputs[0];
    const InputTile& indices = call.inputs[1];
    const OutputTile& y = call.output;
    const Bytes size = size_of(x.dtype);
    Extents others = x.strides;
    others[axis_] = 0;
    for_each_offset<3>(
        y.extents, y.rank(), {&others, &indices.strides, &y.strides}, [&](const auto& offsets) {
          const Index index =
              op::kit::resolve_index(index_at(indices, offsets[1]), x.whole[axis_]) -
              x.origin[axis_];
          std::memcpy(y.data + (offsets[2] * size),
                      x.data + ((offsets[0] + (index * x.strides[axis_])) * size), size);
        });
  }

 private:
  std::size_t axis_;
};

class OneHot final : public Routine {
 public:
  explicit OneHot(std::size_t axis) : axis_(axis) {}

  void run(const StepCall& call, Worker& /*worker*/) const override {
    const InputTile& indices = call.inputs[0];
    const InputTile& values = call.inputs[2];
    const OutputTile& y = call.output;
    const Bytes size = size_of(y.dtype);
    fusile::detail::copy_tile({values.data, y.dtype, y.extents, Extents(y.rank(), 0)}, y);
    Extents places = y.strides;
    places.erase(places.begin() + static_cast<std::ptrdiff_t>(axis_));
    for_each_offset<2>(
        indices.extents, indices.rank(), {&indices.strides, &places}, [&](const auto& offsets) {
          const Index index = index_at(indices, offsets[0]);
          const Index hot = index < 0 ? index + y.whole[axis_] : index;
          if (hot < y.origin[axis_] || hot >= y.origin[axis_] + y.extents[axis_]) return;
          std::memcpy(y.data + ((offsets[1] + ((hot - y.origin[axis_]) * y.strides[axis_])) * size),
                      values.data + (values.strides[0] * size), size);
        });
  }

 private:
  std::size_t axis_;
};

/// Each pixel is a weighted sum of a few others, with channels contiguous.
class Resampler final : public Routine {
 public:
  using Resampling = op::kit::Resampling;

  explicit Resampler(std::span<const Resampling> spatial) {
    for (auto& along : taps_) along = {{{0, 1}}};
    for (std::size_t axis = 0; axis < spatial.size(); ++axis) {
      auto& along = taps_[spatial_rank - spatial.size() + axis];
      along.clear();
      for (Index at = 0; at < spatial[axis].to; ++at) along.push_back(spatial[axis].taps(at));
    }
  }

  [[nodiscard]] bool covers_result() const {
    return std::all_of(taps_.begin(), taps_.end(), [](const auto& along) {
      return std::none_of(along.begin(), along.end(), [](const auto& at) { return at.empty(); });
    });
  }

  [[nodiscard]] Needs needs() const override { return {{1}, 1}; }

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const OutputTile& y = call.output;
    const Volume in(x);
    const Volume out(y);
    const Extents lines{y.extents[0], out.extents[0], out.extents[1]};
    Extents at(lines.size(), 0);
    do {
      const auto& depths = taps_[0][out.origin[0] + at[1]];
      const auto& heights = taps_[1][out.origin[1] + at[2]];
      float* line =
          floats(y) + (at[0] * y.strides[0]) + (at[1] * out.strides[0]) + (at[2] * out.strides[1]);
      for (Index column = 0; column < out.extents[2]; ++column) {
        const auto& taps = taps_[2][out.origin[2] + column];
        const Index most = std::ssize(depths) * std::ssize(heights) * std::ssize(taps);
        const float** rows = room(worker.rows, most);
        float* weights = room(worker.staging[0], most);
        std::size_t count = 0;
        for (const auto& d : depths) {
          for (const auto& h : heights) {
            const float* source =
                floats(x) + (at[0] * x.strides[0]) + in.offset(0, d.at) + in.offset(1, h.at);
            for (const auto& w : taps) {
              rows[count] = source + in.offset(2, w.at);
              weights[count++] = static_cast<float>(d.weight * h.weight * w.weight);
            }
          }
        }
        worker.kernels->blend({rows, count}, weights, line + (column * out.strides[2]),
                              y.extents[1]);
      }
    } while (next_index(at, lines));
  }

 private:
  /// For each axis and each position in the result.
  std::array<std::vector<std::vector<Resampling::Tap>>, spatial_rank> taps_;
};

std::unique_ptr<Routine> resize_routine(const Operation& operation) {
  const std::size_t rank = operation.extents(0).size();
  if (operation.node.dtype(0) != DType::float32 || rank < 3 || rank > spatial_rank + 2 ||
      !operation.node.tensor(operation.has(2) ? 2 : 3))
    return nullptr;
  const auto all = op::Resize::resamplings(operation.node);
  if (!all || !(*all)[0].is_identity() || !(*all)[1].is_identity()) return nullptr;
  auto routine = std::make_unique<Resampler>(std::span(*all).subspan(2));
  return routine->covers_result() ? std::move(routine) : nullptr;
}

}  // namespace

std::unique_ptr<Routine> gather_routine(const Operation& operation) {
  if (operation.name == "Gather") {
    return std::make_unique<SliceGather>(operation.attributes.integer("axis"), 1,
                                         operation.extents(1).size());
  }
  if (operation.name == "GatherND" && operation.attributes.integer("batch_dims") == 0) {
    return std::make_unique<SliceGather>(0, operation.extents(1).back(),
                                         operation.extents(1).size() - 1);
  }
  if (operation.name == "GatherElements")
    return std::make_unique<ElementGather>(operation.attributes.integer("axis"));
  if (operation.name == "OneHot" && is_index(operation.node.dtype(0)))
    return std::make_unique<OneHot>(operation.attributes.integer("axis"));
  return operation.name == "Resize" ? resize_routine(operation) : nullptr;
}

}  // namespace fusile::cpu::detail
