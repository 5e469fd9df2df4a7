// Operators that only move elements, and so take integers as they are.
#include <algorithm>

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/dtype_codes.hpp"
#include "importer.hpp"

namespace fusile::detail::tflite {
namespace {

/// An input that lists extents, which may be symbolic.
ValueId extents_at(Importer& b, std::size_t input) {
  return b.node("Cast", {b.stored(input)}, {{"to", onnx_code(DType::int64)}});
}

Extents listed_in(const Table& options, int field) {
  const Numbers numbers = options.numbers<std::int32_t>(field);
  return {numbers.begin(), numbers.end()};
}

std::int64_t one_number(Importer& b, std::size_t input) {
  const Extents numbers = b.known(input);
  kit::require(numbers.size() == 1, {"its input ", input, " must be one number"});
  return numbers[0];
}

void reshape(Importer& b) {
  const bool is_given = b.has(1) && b.shape_of(1).size() == 1;
  const ValueId shape =
      is_given ? extents_at(b, 1)
               : b.list(b.options().has(0) ? listed_in(b.options(), 0) : b.output().extents);
  b.give_stored(b.node("Reshape", {b.stored(0), shape}));
}

void squeeze(Importer& b) {
  const Extents axes = listed_in(b.options(), 0);
  b.give_stored(b.node("Squeeze", {b.stored(0), axes.empty() ? ValueId::none : b.list(axes)}));
}

void transpose(Importer& b) {
  Extents order = b.known(1);
  const Form form = b.form_of(0);
  for (std::int64_t& axis : order) axis = axis_in(form, axis, b.shape_of(0).size());
  b.give_stored(b.transposed(b.stored(0, form), order));
}

void concatenation(Importer& b) {
  const std::size_t rank = b.shape_of(0).size();
  Form form = Form::as_filed;
  for (std::size_t input = 0; input < b.input_count(); ++input) {
    kit::require(b.shape_of(input).size() == rank, {"its inputs must have one rank"});
    form = std::max(form, b.form_of(input));
  }
  std::vector<ValueId> pieces;
  pieces.reserve(b.input_count());
  for (std::size_t input = 0; input < b.input_count(); ++input)
    pieces.push_back(b.as_output(input, form));
  const ValueId joined = b.node(
      "Concat", pieces, {{"axis", axis_in(form, b.options().number<std::int32_t>(0), rank)}});
  b.give_stored(b.activated(joined, b.activation(1)), form);
}

void pad(Importer& b) {
  const bool mirrors = b.name() == "MIRROR_PAD";
  const Form form = b.form_of(0);
  const std::size_t rank = b.shape_of(0).size();
  const Extents pairs = b.known(1);
  kit::require(pairs.size() == 2 * rank, {"it needs two pads for each axis"});
  Extents pads(pairs.size());
  for (std::int64_t at = 0; at < std::ssize(pairs); ++at)
    pads[axis_in(form, at / 2, rank) + (at % 2 * rank)] = pairs[at];
  // A symmetric pad repeats the edge, and so is ONNX's edge as long as it is one wide.
  const bool repeats = mirrors && b.options().flag(0);
  kit::require_supported(
      !repeats || std::all_of(pads.begin(), pads.end(), [](std::int64_t one) { return one <= 1; }),
      {"a symmetric pad of more than 1 is not supported"});
  const double zero = b.output().grid ? static_cast<double>(sole_grid(b.output()).second) : 0;
  const ValueId fill = b.has(2) ? b.stored(2) : b.scalar(zero, b.output().dtype);
  b.give_stored(b.node("Pad", {b.stored(0, form), b.list(pads), fill},
                       {{"mode", repeats   ? "edge"
                                 : mirrors ? "reflect"
                                           : "constant"}}),
                form);
}

ValueId sliced(Importer& b, Form form, const Extents& starts, const Extents& ends,
               const Extents& steps) {
  Extents axes;
  for (std::int64_t axis = 0; axis < std::ssize(starts); ++axis)
    axes.push_back(axis_in(form, axis, b.shape_of(0).size()));
  return b.node("Slice",
                {b.stored(0, form), b.list(starts), b.list(ends), b.list(axes), b.list(steps)});
}

void slice(Importer& b) {
  const Extents starts = b.known(1);
  Extents ends = b.known(2);
  kit::require(starts.size() == ends.size(), {"it needs a size for each start"});
  for (std::size_t axis = 0; axis < ends.size(); ++axis)
    ends[axis] = ends[axis] == -1 ? INT64_MAX : starts[axis] + ends[axis];
  b.give_stored(sliced(b, b.form_of(0), starts, ends, Extents(ends.size(), 1)), b.form_of(0));
}

void strided_slice(Importer& b) {
  enum Field : std::uint8_t {
    begin_mask,
    end_mask,
    ellipsis_mask,
    new_axis_mask,
    shrink_mask,
    offset
  };
  const auto mask = [&](Field field) { return b.options().number<std::uint32_t>(field); };
  kit::require_supported(
      mask(ellipsis_mask) == 0 && mask(new_axis_mask) == 0 && !b.options().flag(offset),
      {"an ellipsis, a new axis or an offset is not supported"});
  Extents starts = b.known(1);
  Extents ends = b.known(2);
  Extents steps = b.known(3);
  kit::require(starts.size() == ends.size() && ends.size() == steps.size() && ends.size() < 32,
               {"it needs an end and a stride for each start"});
  Extents dropped;
  for (std::size_t axis = 0; axis < ends.size(); ++axis) {
    const auto is_set = [&](Field field) { return ((mask(field) >> axis) & 1U) != 0; };
    if (is_set(begin_mask)) starts[axis] = steps[axis] > 0 ? 0 : -1;
    if (is_set(end_mask)) ends[axis] = steps[axis] > 0 ? INT64_MAX : INT64_MIN;
    if (!is_set(shrink_mask)) continue;
    dropped.push_back(static_cast<std::int64_t>(axis));
    ends[axis] = starts[axis] == -1 ? INT64_MAX : starts[axis] + 1;
    steps[axis] = 1;
  }
  const Form form = dropped.empty() ? b.form_of(0) : Form::as_filed;
  const ValueId part = sliced(b, form, starts, ends, steps);
  b.give_stored(dropped.empty() ? part : b.node("Squeeze", {part, b.list(dropped)}), form);
}

/// A size of -1 takes what the others leave. With none, the pieces are equal.
std::vector<ValueId> pieces_of(Importer& b, ValueId x, std::int64_t axis,
                               const Extents& sizes = {}) {
  kit::require(b.output_count() > 0, {"it has no outputs"});
  const Dim& extent = b.type(x).shape[axis];
  Shape listed = to_shape(sizes);
  if (sizes.empty())
    listed.resize(
        b.output_count(),
        kit::divide_exactly(extent, static_cast<std::int64_t>(b.output_count()), "the axis"));
  std::int64_t taken = 0;
  for (const std::int64_t size : sizes) taken += std::max<std::int64_t>(size, 0);
  std::replace(listed.begin(), listed.end(), Dim(-1), extent - taken);
  return b.nodes("Split", {x, b.integers(listed)}, {{"axis", axis}}, b.output_count());
}

void split(Importer& b) {
  const bool has_sizes = b.name() == "SPLIT_V";
  const std::size_t data = has_sizes ? 0 : 1;
  const Form form = b.form_of(data);
  const std::int64_t axis =
      axis_in(form, one_number(b, has_sizes ? 2 : 0), b.shape_of(data).size());
  const auto pieces = pieces_of(b, b.stored(data, form), axis, has_sizes ? b.known(1) : Extents());
  for (std::size_t index = 0; index < pieces.size(); ++index)
    b.give_stored(pieces[index], form, index);
}

void unpack(Importer& b) {
  const std::int64_t axis =
      axis_in(Form::as_filed, b.options().number<std::int32_t>(1), b.shape_of(0).size());
  const auto pieces = pieces_of(b, b.stored(0), axis);
  for (std::size_t index = 0; index < pieces.size(); ++index)
    b.give_stored(b.node("Squeeze", {pieces[index], b.list({axis})}), Form::as_filed, index);
}

void pack(Importer& b) {
  const std::int64_t axis = b.options().number<std::int32_t>(1);
  std::vector<ValueId> pieces;
  pieces.reserve(b.input_count());
  for (std::size_t input = 0; input < b.input_count(); ++input)
    pieces.push_back(b.node("Unsqueeze", {b.as_output(input), b.list({axis})}));
  b.give_stored(b.node("Concat", pieces, {{"axis", axis}}));
}

void gather(Importer& b) {
  kit::require_supported(b.options().number<std::int32_t>(1) == 0, {"batch_dims is not supported"});
  b.give_stored(b.node("Gather", {b.stored(0), b.stored(1)},
                       {{"axis", b.options().number<std::int32_t>(0)}}));
}

void shuffle_blocks(Importer& b, std::string_view op) {
  constexpr Form form = Form::channels_first;
  b.give_stored(
      b.node(op, {b.stored(0, form)}, {{"blocksize", b.options().number<std::int32_t>(0)}}), form);
}

}  // namespace

Conversions movement_conversions() {
  return {
      {"RESHAPE", reshape},
      {"SQUEEZE", squeeze},
      {"EXPAND_DIMS",
       [](Importer& b) {
         b.give_stored(b.node("Unsqueeze", {b.stored(0), b.list({one_number(b, 1)})}));
       }},
      {"TRANSPOSE", transpose},
      {"CONCATENATION", concatenation},
      {"PAD", pad},
      {"PADV2", pad},
      {"MIRROR_PAD", pad},
      {"SLICE", slice},
      {"STRIDED_SLICE", strided_slice},
      {"SPLIT", split},
      {"SPLIT_V", split},
      {"PACK", pack},
      {"UNPACK", unpack},
      {"GATHER", gather},
      {"TILE", [](Importer& b) { b.give_stored(b.node("Tile", {b.stored(0), extents_at(b, 1)})); }},
      {"SHAPE",
       [](Importer& b) {
         b.give_stored(
             b.node("Cast", {b.integers(b.shape_of(0))}, {{"to", onnx_code(b.output().dtype)}}));
       }},
      {"DEPTH_TO_SPACE", [](Importer& b) { shuffle_blocks(b, "DepthToSpace"); }},
      {"SPACE_TO_DEPTH", [](Importer& b) { shuffle_blocks(b, "SpaceToDepth"); }},
  };
}

}  // namespace fusile::detail::tflite
