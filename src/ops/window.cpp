#include "fusile/ops/detail/window.hpp"

#include <algorithm>

namespace fusile::detail::kit {
namespace {

/// Below it, no product of two overflows.
constexpr std::int64_t too_large = std::int64_t{1} << 31U;

/// The filters of one group that a result tile holds, and the channels of the input that they read.
struct GroupPart {
  std::int64_t first_filter;  ///< In the result tile.
  std::int64_t filters;
  std::int64_t first_channel;  ///< In the input tile.
  std::int64_t channels;
};

std::vector<GroupPart> group_parts(const Call& call) {
  const InputTile& x = call.input(0);
  const OutputTile& y = call.output();
  const std::int64_t groups = call.attributes.integer("group");
  if (groups == 1) return {{0, y.extents[1], 0, x.extents[1]}};
  const std::int64_t filters = y.whole[1] / groups;
  const std::int64_t channels = x.whole[1] / groups;
  std::vector<GroupPart> parts;
  for (std::int64_t first = 0; first < y.extents[1]; first += parts.back().filters) {
    const std::int64_t group = (y.origin[1] + first) / filters;
    const std::int64_t end = std::min(((group + 1) * filters) - y.origin[1], y.extents[1]);
    parts.push_back({first, end - first, (group * channels) - x.origin[1], channels});
  }
  return parts;
}

void complete_list(Attributes& attributes, std::string_view name, std::size_t length,
                   std::int64_t least) {
  if (!attributes.contains(name) && name != "kernel_shape") {
    attributes.set(name, Extents(length, least));
  }
  const Extents& values = attributes.integers(name);
  require(values.size() == length, {name, " must have ", length, " elements, not ", values});
  for (const std::int64_t value : values) {
    require(value >= least && value < too_large, {name, " cannot be ", values});
  }
}

}  // namespace

void Window::complete(Attributes& attributes, std::size_t rank) {
  complete_list(attributes, "kernel_shape", rank, 1);
  complete_list(attributes, "strides", rank, 1);
  complete_list(attributes, "dilations", rank, 1);
  complete_list(attributes, "pads", 2 * rank, 0);
  if (attributes.text("auto_pad").empty()) attributes.set("auto_pad", "NOTSET");
  if (choice(attributes, "auto_pad", {"VALID", "NOTSET", "SAME_UPPER", "SAME_LOWER"}) == 0) {
    attributes.set("pads", Extents(2 * rank, 0));
    attributes.set("auto_pad", "NOTSET");
  }
}

void Window::normalize(Attributes& attributes, const Shape& input) {
  const std::size_t rank = input.size() - 2;
  complete(attributes, rank);
  if (attributes.text("auto_pad") == "NOTSET") return;
  const Window window(attributes);
  Extents pads(2 * rank, 0);
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const Dim& extent = input[axis + 2];
    const Dim stride = window.strides[axis];
    const Dim total =
        max(((ceil_div(extent, stride) - 1) * stride) + window.reach(axis) - extent, 0);
    if (!total.is_static()) return;
    pads[axis] = (total.value() + (attributes.text("auto_pad") == "SAME_LOWER" ? 1 : 0)) / 2;
    pads[axis + rank] = total.value() - pads[axis];
  }
  attributes.set("pads", pads);
  attributes.set("auto_pad", "NOTSET");
  if (attributes.contains("ceil_mode")) attributes.set("ceil_mode", 0);
}

Window::Window(const Attributes& attributes)
    : kernel(attributes.integers("kernel_shape")),
      strides(attributes.integers("strides")),
      dilations(attributes.integers("dilations")),
      pads(attributes.integers("pads")),
      attributes_(attributes) {
  // Those that come of `auto_pad` or `output_shape` have not been checked yet.
  for (const std::int64_t pad : pads) require(pad < too_large, {"pads cannot be ", pads});
}

std::int64_t Window::reach(std::size_t axis) const {
  return ((kernel[axis] - 1) * dilations[axis]) + 1;
}

Shape Window::slid_over(Shape input) const {
  const bool ceils = attributes_.contains("ceil_mode") && attributes_.integer("ceil_mode") != 0;
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    Dim& extent = input[axis + 2];
    const Dim stride = strides[axis];
    const Dim padded = extent + pads[axis] + pads[axis + rank()];
    const Dim slack = padded - reach(axis);
    if (attributes_.text("auto_pad") != "NOTSET") {
      extent = ceil_div(extent, stride);
    } else if (ceils) {
      // No window may start in the padding at the end.
      extent = min(ceil_div(slack, stride) + 1, ceil_div(extent + pads[axis], stride));
    } else {
      extent = floor_div(slack, stride) + 1;
    }
    require(!extent.is_static() || extent.value() >= 0,
            {"a window of ", reach(axis), " does not fit a padded extent of ", padded});
  }
  return input;
}

Access Window::access(AxisAccess channel) const {
  Access access{AxisAccess::same(0), channel};
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    access.push_back(AxisAccess::window(axis + 2, strides[axis], -pads[axis], reach(axis)));
  }
  return access;
}

Integers Window::offsets(const Extents& tap, const Box& coarse, const Box& fine) const {
  Integers offsets{0};
  for (std::size_t axis = 0; axis < rank(); ++axis) {
    const std::int64_t count = coarse.extents[axis + 2];
    const std::int64_t extent = fine.extents[axis + 2];
    const std::int64_t first = (coarse.origin[axis + 2] * strides[axis]) +
                               (tap[axis] * dilations[axis]) - pads[axis] - fine.origin[axis + 2];
    Integers longer(offsets.size() * count);
    std::int64_t* next = longer.data();
    for (const std::int64_t outer : offsets) {
      for (std::int64_t i = 0, at = first; i < count; ++i, at += strides[axis]) {
        *next++ = outer < 0 || at < 0 || at >= extent ? -1 : (outer * extent) + at;
      }
    }
    offsets = std::move(longer);
  }
  return offsets;
}

void normalize_kernel(const Signature& node, std::size_t w, Attributes& attributes) {
  require_rank(node, 0, 3, any_number);
  require_rank(node, w, node.type(0).rank(), node.type(0).rank());
  const Shape kernel(node.shape(w).begin() + 2, node.shape(w).end());
  if (!attributes.contains("kernel_shape")) {
    require_supported(is_static(kernel), {"a kernel of unbound shape needs kernel_shape"});
    attributes.set("kernel_shape", to_extents(kernel));
  }
  const Extents& stated = attributes.integers("kernel_shape");
  require(std::equal(kernel.begin(), kernel.end(), stated.begin(), stated.end(), may_equal),
          {"kernel_shape is ", stated, " but the weights are ", node.shape(w)});
}

Shape convolution_shape(const Signature& node, std::size_t w) {
  const std::int64_t groups = positive_attribute(node.attributes, "group");
  const Shape& weights = node.shape(w);
  require(may_equal(node.shape(0)[1], weights[1] * groups),
          {"weights ", weights, " with group ", groups, " do not suit input ", node.shape(0)});
  divide_exactly(weights[0], groups, "the filters");
  Shape shape = Window(node.attributes).slid_over(node.shape(0));
  shape[1] = weights[0];
  return shape;
}

IndexMap convolution_map(const Signature& node, std::size_t w) {
  const std::int64_t groups = node.attributes.integer("group");
  const std::int64_t filters = std::max<std::int64_t>(node.shape(w)[0].value() / groups, 1);
  const std::int64_t channels = node.shape(w)[1].value();
  IndexMap map = whole_operands(node);
  map.inputs[0] = Window(node.attributes)
                      .access(groups == 1 ? AxisAccess::reduced(0)
                                          : AxisAccess::window(1, channels, 0, channels, filters));
  map.inputs[w][0] = AxisAccess::same(1);
  if (groups == 1) map.inputs[w][1] = AxisAccess::reduced(0);
  return map;
}

// Each tap is one matrix product: [filters, channels] by the [channels, positions] under it.
Reals convolve(const Call& call, const Reals& x_values, std::size_t w, const Reals& w_values) {
  const Window window(call.attributes);
  const InputTile& x = call.input(0);
  const OutputTile& y = call.output();
  Reals sums(y.size());
  if (sums.empty() || w_values.empty()) return sums;
  const std::int64_t positions = count_between(y.extents, 2);
  const std::int64_t plane = count_between(x.extents, 2);
  const std::int64_t channels = call.input(w).extents[1];
  const Reals by_tap = read<double>(
      permuted(dense_view(w_values, call.input(w).extents), axes_last(x.rank(), {0, 1})));
  const std::vector<GroupPart> parts = group_parts(call);
  Reals under(channels * positions);
  const double* weights = by_tap.data();
  Extents tap(window.rank(), 0);
  do {
    const Integers offsets = window.offsets(tap, box_of(y), box_of(x));
    for (std::int64_t n = 0; n < y.extents[0]; ++n) {
      for (const GroupPart& part : parts) {
        double* next = under.data();
        for (std::int64_t c = 0; c < channels; ++c) {
          const double* from =
              x_values.data() + (((n * x.extents[1]) + part.first_channel + c) * plane);
          for (const std::int64_t offset : offsets) *next++ = offset < 0 ? 0 : from[offset];
        }
        multiply_add(weights + (part.first_filter * channels), under.data(),
                     sums.data() + (((n * y.extents[1]) + part.first_filter) * positions),
                     part.filters, channels, positions);
      }
    }
    weights += y.extents[1] * channels;
  } while (next_index(tap, window.kernel));
  return sums;
}

// Each tap is one product of [filters, channels] by the whole input, scattered into the result.
Reals convolve_transposed(const Call& call) {
  const Window window(call.attributes);
  const InputTile& x = call.input(0);
  const InputTile& w = call.input(1);
  const OutputTile& y = call.output();
  Reals sums(y.size());
  if (sums.empty() || x.size() == 0) return sums;
  const std::int64_t positions = count_between(x.extents, 2);
  const std::int64_t plane = count_between(y.extents, 2);
  const Reals x_values = read<double>(x);
  Axes order = axis_range(2, w.rank());
  order.insert(order.end(), {1, 0});
  for (const GroupPart& part : group_parts(call)) {
    const std::int64_t in_group = (y.origin[1] + part.first_filter) % w.whole[1];
    const Reals by_tap =
        read<double>(permuted(sliced(sliced(w, 0, part.first_channel, part.channels), 1,
                                     in_group - w.origin[1], part.filters),
                              order));
    const double* weights = by_tap.data();
    Extents tap(window.rank(), 0);
    do {
      const Integers offsets = window.offsets(tap, box_of(x), box_of(y));
      for (std::int64_t n = 0; n < y.extents[0]; ++n) {
        Reals products(part.filters * positions);
        multiply_add(weights,
                     x_values.data() + (((n * x.extents[1]) + part.first_channel) * positions),
                     products.data(), part.filters, part.channels, positions);
        for (std::int64_t m = 0; m < part.filters; ++m) {
          double* to = sums.data() + (((n * y.extents[1]) + part.first_filter + m) * plane);
          for (std::int64_t i = 0; i < positions; ++i) {
            if (offsets[i] >= 0) to[offsets[i]] += products[(m * positions) + i];
          }
        }
      }
      weights += part.filters * part.channels;
    } while (next_index(tap, window.kernel));
  }
  return sums;
}

Reals with_channel_bias(const Call& call, std::size_t bias, const TensorView& sums) {
  Reals y = read<double>(sums);
  if (!call.has(bias)) return y;
  const Reals terms =
      read<double>(along_axis(call.input(bias), 1, sums.rank()).broadcast_to(sums.extents));
  for (std::size_t i = 0; i < y.size(); ++i) y[i] += terms[i];
  return y;
}

}  // namespace fusile::detail::kit
