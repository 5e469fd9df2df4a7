#include "fusile/program/detail/demands.hpp"

#include <algorithm>
#include <cctype>

#include "fusile/program/detail/layout_names.hpp"

namespace fusile::detail {
namespace {

/// The axes, from `first` up to `end`, that one of `letters` stands for.
std::pair<std::size_t, std::size_t> axes_named(char capital, std::string_view letters,
                                               std::size_t rank) {
  const std::size_t place = letters.find(capital);
  if (letters == matrix_letters) return {rank - 2 + place, rank - 1 + place};
  if (place < 2) return {place, place + 1};
  return capital == 'H' ? std::pair<std::size_t, std::size_t>(2, rank - 1)
                        : std::pair(rank - 1, rank);
}

LayoutDemand demand_for(std::size_t buffer, std::size_t rank, const LayoutName& name,
                        std::string_view letters) {
  LayoutDemand demand{buffer, row_major(letters == matrix_letters ? rank - 2 : 0)};
  for (const char capital : name.order) {
    for (auto [axis, end] = axes_named(capital, letters, rank); axis < end; ++axis)
      demand.layout.push_back(axis);
  }
  for (const LayoutName::Block& block : std::span(name.blocks).first(name.block_count))
    demand.blocks.push_back({axes_named(block.capital, letters, rank).first, block.size});
  demand.fewest_blocks = demand.blocks;
  return demand;
}

}  // namespace

SmallVector<int, 6> result_axes(const Step& step, std::size_t operand,
                                std::span<const Buffer> buffers) {
  if (!step.alignment.empty()) return step.alignment[operand].result_axes;
  SmallVector<int, 6> axes;
  const Access& result = buffers[step.outputs.front()].access;
  for (const AxisAccess& along : buffers[step.inputs[operand]].access) {
    const auto found = std::ranges::find_if(result, [&](const AxisAccess& made) {
      return along.kind == AxisAccess::Kind::window && made.kind == along.kind &&
             made.axis == along.axis;
    });
    axes.push_back(found == result.end() ? -1 : static_cast<int>(found - result.begin()));
  }
  return axes;
}

std::vector<Step::Alignment> alignment_of(const IndexMap& map) {
  std::vector<Step::Alignment> alignment;
  for (const Access& access : map.inputs) {
    auto& axes = alignment.emplace_back().result_axes;
    for (const AxisAccess& along : access)
      axes.push_back(along.kind == AxisAccess::Kind::window ? along.axis : -1);
  }
  return alignment;
}

DType sum_dtype(DType result, const Target& target) {
  const DType narrowest = is_float(result) ? result : DType::none;
  const DType widest = is_float(result) ? DType::float64 : DType::int64;
  // A few hundred products of 16-bit integers overflow 32 bits.
  if (is_integer(result) && size_of(result) == 2 && target.accumulator_dtypes.contains(widest))
    return widest;
  for (const DType dtype : {accumulator_dtype(result), widest, narrowest}) {
    if (target.accumulator_dtypes.contains(dtype)) return dtype;
  }
  return DType::none;
}

bool is_listed(std::span<const SupportedOperator> list, const OpKey& op, const DataTypes& dtypes) {
  return std::any_of(list.begin(), list.end(), [&](const SupportedOperator& entry) {
    return entry.names(op) && std::all_of(dtypes.begin(), dtypes.end(), [&](DType dtype) {
             return entry.dtypes.contains(dtype);
           });
  });
}

std::string missing_capability(const OpSchema& op, const DataTypes& dtypes, const Target& target) {
  const auto lists = [&](const DataTypes& some) {
    return target.operators.empty() || is_listed(target.operators, op.key, some);
  };
  const auto lacks = [&](const auto&... what) {
    return join_text(target.name, " has no ", op.key.name, what...);
  };
  if (!lists({})) {
    const auto same_letter = [](unsigned char a, unsigned char b) {
      return std::tolower(a) == std::tolower(b);
    };
    for (const SupportedOperator& listed : target.operators) {
      const std::string_view name = op.key.name;
      if (listed.name != name &&
          std::equal(name.begin(), name.end(), listed.name.begin(), listed.name.end(), same_letter))
        return lacks(", but lists ", listed.name);
    }
    return lacks();
  }
  for (const DType dtype : dtypes) {
    if (!target.dtypes.contains(dtype) || !lists({dtype})) return lacks(" for ", dtype);
  }
  if (!lists(dtypes)) return lacks(" for that mix of types");
  if (op.op_class == OpClass::contraction && sum_dtype(dtypes.front(), target) == DType::none)
    return join_text(target.name, " has no accumulator for ", accumulator_dtype(dtypes.front()));
  return {};
}

std::optional<LayoutDemand> feature_map_demand(std::size_t rank, const Layouts& layouts) {
  const std::optional<LayoutName> name =
      parse_layout_name(layouts.feature_maps, feature_map_letters);
  if (!name || rank < 3) return std::nullopt;
  return demand_for(no_buffer, rank, *name, feature_map_letters);
}

std::vector<LayoutDemand> layout_demands(const Step& step, std::span<const Buffer> buffers,
                                         const Layouts& layouts) {
  std::vector<LayoutDemand> demands;
  const auto add = [&](std::span<const std::size_t> list, std::size_t index, std::string_view text,
                       std::string_view letters) {
    if (text.empty() || index >= list.size() || list[index] == no_buffer) return;
    const Buffer& buffer = buffers[list[index]];
    const std::optional<LayoutName> name = parse_layout_name(text, letters);
    const auto is_its = [&](const LayoutDemand& other) { return other.buffer == list[index]; };
    if (name && buffer.memory != Memory::global &&
        buffer.whole.size() >= (letters == matrix_letters ? 2U : 3U) &&
        std::none_of(demands.begin(), demands.end(), is_its)) {
      demands.push_back(demand_for(list[index], buffer.whole.size(), *name, letters));
    }
  };
  const bool spatial = step.op->properties.spatial;
  const bool contracts = step.op->op_class == OpClass::contraction;
  if (!spatial && !contracts) return demands;
  for (const auto* list : {&step.outputs, &step.inputs}) {
    add(*list, 0, spatial ? layouts.feature_maps : layouts.matrices,
        spatial ? feature_map_letters : matrix_letters);
  }
  if (!contracts) return demands;
  // A transposed convolution's filters have their input channels first.
  const std::string_view filters = step.op->properties.transposed_filters ? "IOHW" : filter_letters;
  const std::size_t others = demands.size();
  const std::size_t second = step.op->second_factor();
  const bool depthwise = spatial && step.attributes.contains("group") &&
                         step.attributes.integer("group") > 1 &&
                         buffers[step.inputs.at(second)].whole.at(1) == 1;
  if (depthwise) add(step.inputs, second, layouts.depthwise_filters, filters);
  add(step.inputs, second, spatial ? layouts.filters : layouts.right_matrices,
      spatial ? filters : matrix_letters);
  if (depthwise && demands.size() > others && layouts.depthwise_filters.empty()) {
    AxisBlocks& blocks = demands.back().fewest_blocks;
    const auto pads_one_channel = [](const AxisBlock& block) { return block.axis == 1; };
    blocks.erase(std::remove_if(blocks.begin(), blocks.end(), pads_one_channel), blocks.end());
  }
  return demands;
}

bool lies_as(const Argument& argument, const Layout& layout, const AxisBlocks& blocks) {
  if (argument.blocks != blocks) return false;
  std::int64_t reach = 1;
  for (const AxisBlock& block : blocks) reach *= block.size;
  for (auto axis = layout.rbegin(); axis != layout.rend(); ++axis) {
    const std::int64_t count = ceil_div(argument.box.extents[*axis], block_size(blocks, *axis));
    if (count <= 1) continue;
    const std::int64_t stride = argument.strides[*axis];
    if (axis == layout.rbegin() ? stride != reach : stride < reach) return false;
    reach = stride * count;
  }
  return true;
}

}  // namespace fusile::detail
