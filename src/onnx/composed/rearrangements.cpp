// Operators that work out positions, and move elements there.
#include <array>
#include <bit>

#include "families.hpp"

namespace fusile::detail::composed {
namespace {

Terms affine_grid(Composer& c) {
  const Term theta = c.operand(0, 3);
  const std::int64_t axes = theta.size(1);
  require(
      (axes == 2 || axes == 3) && theta.size(2) == axes + 1 && c.operand(1, 1).size(0) == axes + 2,
      {"theta ", theta.type(), " does not suit a size of ", c.operand(1).type()});
  const auto column = [&](std::int64_t index) {
    return unsqueeze(pick(theta, index, 2), axes == 2 ? Extents{1, 2} : Extents{1, 2, 3});
  };
  Term grid = column(axes);
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const Term size = pick(c.operand(1), 2 + axis);
    const Term count = cast(size, theta.dtype());
    const Term centred = (cast(iota(size), theta.dtype()) * 2) + 1 - count;
    const Term span = c.flag("align_corners") ? node("Max", {count - 1, count.number(1)}) : count;
    // The first coordinate runs along the last axis.
    grid = grid + (along(centred / span, axis, axes + 1) * column(axes - 1 - axis));
  }
  return {grid};
}

Terms center_crop_pad(Composer& c) {
  const Term x = c.operand(0);
  const Extents axes = c.integers("axes");
  const Term shape = node("Shape", {x});
  const Term listed = axes.empty() ? Term() : c.list(axes);
  const Term more = cast(c.operand(1, 1), DType::int64) - (listed ? gather(shape, listed) : shape);
  // Division truncates, so an odd element is added or cut at the end.
  const Term before = more / 2;
  return {node("Pad", {x, concat({before, more - before}, 0), {}, listed})};
}

Terms reverse_sequence(Composer& c) {
  const Term x = c.operand(0);
  const std::int64_t time = c.integer("time_axis", 0);
  require((time == 0 || time == 1) && c.integer("batch_axis", 1) == 1 - time && x.rank() >= 2,
          {"time_axis and batch_axis must be the first two axes"});
  const Term steps = along(iota(extent(x, time)), time, x.rank());
  const Term lengths = along(c.operand(1, 1), 1 - time, x.rank());
  const Term sources = where(steps < lengths, lengths - 1 - steps, steps);
  return {
      node("GatherElements", {x, node("Expand", {sources, node("Shape", {x})})}, {{"axis", time}})};
}

/// The value for `axis` in a list of window attributes.
double window_setting(Composer& c, std::string_view name, std::int64_t axis, double fallback) {
  const Extents values = c.integers(name);
  require(values.empty() || axis < std::ssize(values), {name, " is too short"});
  return values.empty() ? fallback : static_cast<double>(values[axis]);
}

/// Adds each column into its window of the padded image, and then cuts the padding off.
Terms columns_to_image(Composer& c) {
  const Term x = c.operand(0, 3);
  const std::int64_t axes = c.operand(1, 1).size(0);
  require(axes > 0 && axes <= 8, {"Col2Im cannot have ", axes, " spatial axes"});
  Term places = c.index(0);
  Term area = c.index(1);
  Term taps = c.index(1);
  Terms padded{extent(x, 0), {}};
  Extents cuts(2 * (axes + 2), 0);
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const double before = window_setting(c, "pads", axis, 0);
    const double after = window_setting(c, "pads", axes + axis, 0);
    const double dilation = window_setting(c, "dilations", axis, 1);
    const double stride = window_setting(c, "strides", axis, 1);
    require(stride > 0 && dilation > 0 && before >= 0 && after >= 0, {"the window is not valid"});
    const Term size = pick(c.operand(1), axis) + (before + after);
    const Term block = pick(c.operand(2, 1), axis);
    const Term starts =
        node("Range", {c.index(0), size - ((block - 1) * dilation), size.number(stride)});
    places = (places * size) + along(iota(block) * dilation, axis, 2 * axes) +
             along(starts, axes + axis, 2 * axes);
    area = area * size;
    taps = taps * block;
    padded.push_back(size);
    cuts[2 + axis] = -convert<std::int64_t>(before);
    cuts[axes + 4 + axis] = -convert<std::int64_t>(after);
  }
  padded[1] = extent(x, 1) / taps;
  const Term columns = node("Reshape", {x, vector_of({padded[0], padded[1], taps * extent(x, 2)})});
  const Term image =
      node("ScatterElements",
           {expand(x.number(0), {padded[0], padded[1], area}),
            node("Expand", {reshape(places, {-1}), node("Shape", {columns})}), columns},
           {{"axis", 2}, {"reduction", "add"}});
  return {node("Pad", {node("Reshape", {image, vector_of(padded)}), c.list(cuts)})};
}

/// Samples each tap where its offset points, and then convolves the samples by 1 x 1.
/// With zeros up to sides that are powers of two, where those are known. GridSample takes
/// fractions of a side, and these then name each pixel exactly.
Term with_exact_sides(const Term& image) {
  Extents pads(8, 0);
  for (const std::int64_t axis : {2, 3}) {
    if (!image.dim(axis).is_static()) continue;
    const auto side = static_cast<std::uint64_t>(image.size(axis));
    pads[4 + axis] = static_cast<std::int64_t>(std::bit_ceil(side) - side);
  }
  return node("Pad", {image, image.composer->list(pads)});
}

Terms deformable_conv(Composer& c) {
  require_supported(c.operand(0).rank() == 4, {"DeformConv is supported only on images"});
  const Term x = with_exact_sides(c.operand(0));
  const Term weights = c.operand(1, 4);
  const Term given = c.operand(2, 4);
  c.attributes({"kernel_shape"});
  const Term groups = c.index(c.integer("offset_group", 1));
  const Term images = extent(x, 0) * groups;
  const auto shaped = [](const Term& y, const Terms& extents) {
    return node("Reshape", {y, vector_of(extents)});
  };
  const Term taps = extent(weights, 2) * extent(weights, 3);
  const Term rows = extent(given, 2);
  const Term columns = extent(given, 3);
  const Term offsets =
      shaped(cast(given, accumulator_dtype(x.dtype())),
             {images, extent(weights, 2), extent(weights, 3), c.index(2), rows, columns});
  Terms coordinates;
  for (const std::int64_t axis : {1, 0}) {
    const Term tap = iota(extent(weights, 2 + axis)) * window_setting(c, "dilations", axis, 1);
    const Term start = (iota(extent(given, 2 + axis)) * window_setting(c, "strides", axis, 1)) -
                       window_setting(c, "pads", axis, 0);
    const Term at = pick(offsets, axis, 3) +
                    cast(along(tap, axis, 4) + along(start, 2 + axis, 4), offsets.dtype());
    coordinates.push_back(
        unsqueeze((((at * 2) + 1) / cast(extent(x, 2 + axis), at.dtype())) - 1, {-1}));
  }
  Term samples = node(
      "GridSample", {shaped(x, {images, extent(x, 1) / groups, extent(x, 2), extent(x, 3)}),
                     shaped(concat(coordinates, -1), {images, taps * rows, columns, c.index(2)})});
  if (c.optional(4))
    samples = samples * shaped(c.operand(4), {images, c.index(1), taps * rows, columns});
  return {node("Conv",
               {shaped(samples, {extent(x, 0), extent(x, 1) * taps, rows, columns}),
                reshape(weights, {0, -1, 1, 1}), c.optional(3)},
               c.attributes({"group"}))};
}

/// Runtimes disagree on where the indices point if `output_shape` is given, so it is left unread.
Terms max_unpool(Composer& c) {
  const Term x = c.operand(0);
  const std::int64_t axes = x.rank() - 2;
  require(axes > 0 && std::ssize(c.integers("kernel_shape")) == axes,
          {"kernel_shape does not suit ", x.type()});
  Terms extents{extent(x, 0), extent(x, 1)};
  for (std::int64_t axis = 0; axis < axes; ++axis) {
    const double pads =
        window_setting(c, "pads", axis, 0) + window_setting(c, "pads", axes + axis, 0);
    extents.push_back(((extent(x, axis + 2) - 1) * window_setting(c, "strides", axis, 1)) +
                      (window_setting(c, "kernel_shape", axis, 1) - pads));
  }
  const Term flat = node("ScatterElements", {reshape(expand(x.number(0), extents), {-1}),
                                             reshape(c.operand(1), {-1}), reshape(x, {-1})});
  return {node("Reshape", {flat, vector_of(extents)})};
}

}  // namespace

Family rearrangements() {
  static constexpr auto all = std::to_array<Named>({{"AffineGrid", affine_grid},
                                                    {"CenterCropPad", center_crop_pad},
                                                    {"Col2Im", columns_to_image},
                                                    {"DeformConv", deformable_conv},
                                                    {"MaxUnpool", max_unpool},
                                                    {"ReverseSequence", reverse_sequence}});
  return all;
}

}  // namespace fusile::detail::composed
