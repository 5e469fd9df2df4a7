// Sequences and optional values, which a graph does not have. A sequence is a list of values where
// its length is known, and else one tensor that stacks its elements.
#include <algorithm>
#include <array>

#include "families.hpp"

namespace fusile::detail::composed {
namespace {

constexpr std::int64_t longest_list = 4096;

/// Where the position in operand `index` lies among `count` elements, if that is known.
std::optional<std::int64_t> known_position(Composer& c, std::size_t index, std::int64_t count,
                                           std::int64_t last) {
  if (!c.optional(index)) return last;
  const std::optional<Dim> given = c.operand(index).known();
  if (!given || !given->is_static()) return std::nullopt;
  require(given->value() >= -count && given->value() <= last,
          {"a sequence of ", count, " has no position ", *given});
  return given->value() + (given->value() < 0 ? count : 0);
}

Term stack_of(const Terms& items, std::int64_t axis = 0) {
  require_supported(!items.empty(), {"an empty sequence has no shape to stand in a tensor"});
  Terms parts;
  for (const Term& item : items) {
    const Shape shape = item.type().shape;
    const Shape first = items.front().type().shape;
    require_supported(
        std::equal(shape.begin(), shape.end(), first.begin(), first.end(), kit::may_equal),
        {"a sequence with both ", first, " and ", shape, " cannot stand in one tensor"});
    parts.push_back(unsqueeze(item, {axis}));
  }
  return concat(parts, axis);
}

Term as_stack(Composer& c, const Term& sequence) {
  const std::optional<Terms> items = c.items(sequence);
  return items ? stack_of(*items) : sequence;
}

Terms all_operands(Composer& c) {
  Terms items;
  for (std::size_t index = 0; index < c.source().operands.size(); ++index) {
    items.push_back(c.operand(index));
  }
  c.attributes({"dtype"});
  return {c.sequence(items)};
}

Terms sequence_length(Composer& c) {
  const std::optional<Terms> items = c.items(c.operand(0));
  return {items ? c.index(std::ssize(*items)) : extent(c.operand(0), 0)};
}

Terms sequence_at(Composer& c) {
  const Term position = as_index(c.operand(1));
  if (const std::optional<Terms> items = c.items(c.operand(0))) {
    const auto at = known_position(c, 1, std::ssize(*items), std::ssize(*items) - 1);
    if (at) return {(*items)[*at]};
  }
  return {gather(as_stack(c, c.operand(0)), position)};
}

/// The elements of `stack` before `at`, then `between`, then those from `at + skipped` on.
Term spliced(const Term& stack, const Term& given, const Term& between, double skipped) {
  Composer& c = *stack.composer;
  const Term position = as_index(given);
  const Term at =
      unsqueeze(where(position < c.index(0), position + extent(stack, 0), position), {0});
  return concat({node("Slice", {stack, c.list({0}), at}), between,
                 node("Slice", {stack, at + skipped, c.list({INT64_MAX})})},
                0);
}

Terms sequence_insert(Composer& c) {
  const Term sequence = c.operand(0);
  const Term item = c.operand(1);
  if (!c.optional(2)) {
    if (const Term longer = c.appended(sequence, item)) return {longer};
    return {concat({sequence, unsqueeze(item, {0})}, 0)};
  }
  if (std::optional<Terms> items = c.items(sequence)) {
    if (const auto at = known_position(c, 2, std::ssize(*items), std::ssize(*items))) {
      items->insert(items->begin() + *at, item);
      return {c.sequence(*items)};
    }
  }
  return {spliced(as_stack(c, sequence), c.operand(2), unsqueeze(item, {0}), 0)};
}

Terms sequence_erase(Composer& c) {
  if (std::optional<Terms> items = c.items(c.operand(0))) {
    require(!items->empty(), {"the sequence is empty"});
    if (const auto at = known_position(c, 1, std::ssize(*items), std::ssize(*items) - 1)) {
      items->erase(items->begin() + *at);
      return {c.sequence(*items)};
    }
  }
  const Term stack = as_stack(c, c.operand(0));
  return {c.optional(1) ? spliced(stack, c.operand(1), {}, 1) : slice(stack, 0, 0, -1)};
}

Terms split_to_sequence(Composer& c) {
  const Term x = c.operand(0);
  const auto axis = static_cast<std::int64_t>(kit::resolve_axis(c.integer("axis", 0), x.rank()));
  const bool keeps_axis = c.integer("keepdims", 1) != 0;
  const Term sizes = c.optional(1);
  if (!sizes) return {move_axis(keeps_axis ? unsqueeze(x, {axis + 1}) : x, axis, 0)};
  const auto listed = [&](const Term& lengths) {
    const std::int64_t count = lengths.size(0);
    require_supported(count <= longest_list,
                      {"cannot split into ", count, " pieces that may differ"});
    return Terms{c.sequence(c.add("Split", {x, lengths}, {{"axis", axis}}, count))};
  };
  if (sizes.rank() == 1) return listed(cast(sizes, DType::int64));
  const std::optional<Dim> size = sizes.known();
  if (size && size->is_static() && x.dim(axis).is_static()) {
    require(size->value() > 0, {"cannot split into pieces of ", *size});
    const std::int64_t rest = x.size(axis) % size->value();
    if (rest != 0 && x.size(axis) / size->value() < longest_list) {
      Extents lengths(x.size(axis) / size->value(), size->value());
      lengths.push_back(rest);
      return listed(c.list(lengths));
    }
  }
  // The pieces must be equal, and Reshape checks that they are.
  Terms extents;
  for (std::int64_t other = 0; other < x.rank(); ++other) {
    if (other == axis) extents.push_back(extent(x, axis) / as_index(sizes));
    extents.push_back(other == axis ? as_index(sizes) : extent(x, other));
  }
  return {move_axis(node("Reshape", {x, vector_of(extents)}, {{"allowzero", 1}}), axis, 0)};
}

Terms concat_from_sequence(Composer& c) {
  const Term sequence = c.operand(0);
  const std::int64_t given = c.attributes({"axis"}).integer("axis");
  const bool stacks = c.flag("new_axis");
  if (const std::optional<Terms> items = c.items(sequence)) {
    require(!items->empty(), {"the sequence is empty"});
    return {stacks ? stack_of(*items, given) : concat(*items, given)};
  }
  if (stacks) return {move_axis(sequence, 0, given)};
  const auto axis = static_cast<std::int64_t>(
      kit::resolve_axis(given, std::max<std::int64_t>(sequence.rank() - 1, 0)));
  Terms extents;
  for (std::int64_t other = 1; other < sequence.rank(); ++other)
    extents.push_back(extent(sequence, other));
  extents[axis] = extents[axis] * extent(sequence, 0);
  return {node("Reshape", {move_axis(sequence, 0, axis), vector_of(extents)}, {{"allowzero", 1}})};
}

Terms has_element(Composer& c) {
  return {c.constant(Tensor(DType::boolean, {}, std::vector{c.optional(0) ? 1 : 0}))};
}

}  // namespace

Terms stacked_sequence(Composer& c) { return {as_stack(c, c.operand(0))}; }

Family sequence_operators() {
  static constexpr auto all =
      std::to_array<Named>({{"ConcatFromSequence", concat_from_sequence},
                            {"OptionalGetElement", [](Composer& c) { return Terms{c.operand(0)}; }},
                            {"OptionalHasElement", has_element},
                            {"SequenceAt", sequence_at},
                            {"SequenceConstruct", all_operands},
                            {"SequenceEmpty", all_operands},
                            {"SequenceErase", sequence_erase},
                            {"SequenceInsert", sequence_insert},
                            {"SequenceLength", sequence_length},
                            {"SplitToSequence", split_to_sequence}});
  return all;
}

}  // namespace fusile::detail::composed
