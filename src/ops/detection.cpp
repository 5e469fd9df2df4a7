#include "fusile/ops/detection.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "fusile/ops/detail/views.hpp"
#include "fusile/ops/selection.hpp"

namespace fusile::op {
namespace {

/// In float32, as runtimes have it, since rounding decides on which side of a threshold a box lies.
struct Rectangle {
  std::array<float, 2> low{};
  std::array<float, 2> high{};

  Rectangle(const float* box, bool by_centre) {
    for (const std::size_t axis : {0, 1}) {
      const float a = box[axis];
      const float b = box[axis + 2];
      low[axis] = by_centre ? a - (b / 2) : std::min(a, b);
      high[axis] = by_centre ? a + (b / 2) : std::max(a, b);
    }
  }

  [[nodiscard]] float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  [[nodiscard]] float overlap(const Rectangle& other) const {
    float shared = 1;
    for (const std::size_t axis : {0, 1}) {
      shared *= std::max(
          std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    }
    return shared > 0 ? shared / (area() + other.area() - shared) : 0;
  }
};

/// `operands` are those of NonMaxSuppression, and may stop early.
kit::Integers kept_boxes(std::span<const TensorView> operands, const Attributes& given) {
  const auto setting = [&](std::size_t index, double fallback) {
    const bool has = index < operands.size() && operands[index].dtype != DType::none;
    return has ? read<double>(operands[index]).front() : fallback;
  };
  const double most = setting(2, 0);
  const double most_overlap = setting(3, 0);
  const double least_score = setting(4, std::nan(""));
  const bool by_centre = given.integer("center_point_box") != 0;
  const Extents& extents = operands[1].extents;
  kit::Integers rows;
  for (std::int64_t image = 0; image < extents[0] && operands[1].size() != 0; ++image) {
    const std::vector<float> boxes = read<float>(kit::slice_at(operands[0], {image}));
    for (std::int64_t kind = 0; kind < extents[1]; ++kind) {
      const kit::Reals scores = read<double>(kit::slice_at(operands[1], {image, kind}));
      std::vector<std::pair<double, std::int64_t>> candidates;
      for (std::int64_t box = 0; box < extents[2]; ++box) {
        if (!std::isnan(scores[box]) && !std::islessequal(scores[box], least_score))
          candidates.emplace_back(-scores[box], box);
      }
      std::sort(candidates.begin(), candidates.end());
      std::vector<Rectangle> kept;
      for (const auto& [score, box] : candidates) {
        if (static_cast<double>(kept.size()) >= most) break;
        const Rectangle next(&boxes[4 * box], by_centre);
        const auto hides = [&](const Rectangle& better) {
          return better.overlap(next) > most_overlap;
        };
        if (std::any_of(kept.begin(), kept.end(), hides)) continue;
        kept.push_back(next);
        rows.insert(rows.end(), {image, kind, box});
      }
    }
  }
  return rows;
}

/// For each distinct slice along the first axis, in the result's order, where it occurs.
std::vector<kit::Integers> occurrences(const TensorView& slices, bool sorted) {
  std::vector<kit::Integers> found;
  kit::with_wide_type(slices.dtype, [&]<class T>(T) {
    const std::vector<T> values = read<T>(slices);
    const std::int64_t width = kit::count_between(slices.extents, 1);
    const auto precedes = [&](std::int64_t a, std::int64_t b) {
      const auto start = [&](std::int64_t slice) { return values.begin() + (slice * width); };
      return std::lexicographical_compare(
          start(a), start(a + 1), start(b), start(b + 1),
          [](T x, T y) { return x < y || (std::isnan(y) && !std::isnan(x)); });
    };
    std::map<std::int64_t, kit::Integers, decltype(precedes)> places(precedes);
    for (std::int64_t slice = 0; slice < slices.extents[0]; ++slice) places[slice].push_back(slice);
    for (auto& [first, all] : places) found.push_back(std::move(all));
  });
  if (!sorted) std::sort(found.begin(), found.end());
  return found;
}

/// `x` with the axis whose slices are compared first.
Tensor compared_slices(const TensorView& x, const Attributes& given) {
  if (!given.contains("axis")) return Tensor(x).reshaped({x.size()});
  return Tensor(kit::permuted(x, kit::axes_first(x.rank(), {kit::axis_of(given)})));
}

}  // namespace

TensorTypes NonMaxSuppression::infer(const Signature& node) {
  kit::common_type(node, kit::Types::floats, 0, 2);
  kit::require_rank(node, 1, 3, 3);
  kit::require_shape(node, 0, {node.shape(1)[0], node.shape(1)[2], 4});
  for (const std::size_t index : {2, 3, 4}) kit::require_one_element(node, index);
  const auto tensors = kit::deciding_tensors(node);
  if (!tensors) return {{DType::int64, {Dim::unknown(), 3}}};
  std::vector<TensorView> views;
  for (const Tensor& tensor : *tensors) views.push_back(tensor.view());
  return {{DType::int64, {std::ssize(kept_boxes(views, node.attributes)) / 3, 3}}};
}

void NonMaxSuppression::evaluate(const Call& call) {
  const std::vector<TensorView> views(call.inputs.begin(), call.inputs.end());
  write(call.output(), kept_boxes(views, call.attributes));
}

TensorTypes Unique::infer(const Signature& node) {
  Dim count = Dim::unknown();
  if (const auto tensors = kit::deciding_tensors(node)) {
    count = std::ssize(
        occurrences(compared_slices(tensors->front().view(), node.attributes).view(), true));
  }
  const bool flat = !node.attributes.contains("axis");
  fusile::Shape shape = flat ? fusile::Shape{element_count(node.shape(0))} : node.shape(0);
  const Dim slices = std::exchange(shape[flat ? 0 : kit::axis_of(node.attributes)], count);
  return {{node.dtype(0), shape},
          {DType::int64, {count}},
          {DType::int64, {slices}},
          {DType::int64, {count}}};
}

void Unique::evaluate(const Call& call) {
  const Tensor slices = compared_slices(call.input(0), call.attributes);
  const std::size_t axis = call.attributes.contains("axis") ? kit::axis_of(call.attributes) : 0;
  const MutableTensorView distinct =
      kit::permuted(call.output(), kit::axes_first(call.output().rank(), {axis}));
  kit::Integers firsts;
  kit::Integers kinds(slices.extents()[0]);
  kit::Integers counts;
  for (const kit::Integers& places :
       occurrences(slices.view(), call.attributes.integer("sorted") != 0)) {
    copy(kit::slice_at(slices.view(), {places.front()}),
         kit::slice_at(distinct, {std::ssize(firsts)}));
    for (const std::int64_t place : places) kinds[place] = std::ssize(firsts);
    firsts.push_back(places.front());
    counts.push_back(std::ssize(places));
  }
  const std::array others{&firsts, &kinds, &counts};
  for (std::size_t index = 1; index < call.outputs.size(); ++index) {
    write(call.output(index), *others[index - 1]);
  }
}

}  // namespace fusile::op
