// From regions as graphs to a program.
#include "plan_flow.hpp"

#include <algorithm>
#include <map>
#include <range/v3/algorithm/any_of.hpp>
#include <range/v3/algorithm/find.hpp>
#include <utility>

#include "decoding.hpp"
#include "fusile/emit/tasks.hpp"
#include "fusile/ops/control.hpp"
#include "regions.hpp"

namespace fusile::detail {
namespace {

using RegionKind = Flow::Region::Kind;

bool has_static_inputs(const Graph& graph) {
  return !ranges::any_of(graph.inputs(),
                         [&](ValueId input) { return !is_static(graph.type(input).shape); });
}

/// A range for each symbol of the graph's inputs: the one that `known` has, or else any size.
std::vector<DimRange> ranges_of(const Graph& graph, std::span<const DimRange> known) {
  std::vector<DimRange> all;
  for (const ValueId input : graph.inputs()) {
    for (const Dim& dim : graph.type(input).shape) {
      for (const std::string& symbol : dim.symbols()) {
        if (ranges::find(all, symbol, &DimRange::name) != all.end()) continue;
        const auto found = ranges::find(known, symbol, &DimRange::name);
        all.push_back(found != known.end() ? *found : DimRange{symbol, 0});
      }
    }
  }
  return all;
}

/// Adds a region's figures to the program's. Each region counts once, however often it runs.
void add_figures(Summary& total, const Summary& part) {
  total.kernels += part.kernels;
  total.tasks += part.tasks;
  total.host_kernels += part.host_kernels;
  total.scalar_kernels += part.scalar_kernels;
  total.sliced_kernels += part.sliced_kernels;
  total.ub_peak_bytes = std::max(total.ub_peak_bytes, part.ub_peak_bytes);
  total.arena_bytes += part.arena_bytes;
  total.arena_bound_bytes += part.arena_bound_bytes;
  total.dram_bytes += part.dram_bytes;
  total.dram_floor_bytes += part.dram_floor_bytes;
  total.estimated_cycles += part.estimated_cycles;
  for (const PatternCount& count : part.patterns) {
    auto sum = ranges::find(total.patterns, count.name, &PatternCount::name);
    if (sum == total.patterns.end()) sum = total.patterns.insert(sum, {count.name});
    sum->matched += count.matched;
    sum->applied += count.applied;
  }
}

Port port_of(std::string_view name, const TensorType& type, const Address& address) {
  Port port{std::string(name), type.dtype, {}, address};
  for (const Dim& dim : type.shape) port.extents.push_back(dim.is_static() ? dim.value() : -1);
  return port;
}

class FlowPlanner {
 public:
  FlowPlanner(const Draft& draft, const Compilation& compilation, const ShapeRanges& shapes)
      : source_(shapes.carry.empty() ? draft.graph : with_grouped_heads(draft.graph)),
        compilation_(for_parts(compilation)),
        parts_{.target = compilation.target, .fixed_inputs = draft.fixed_inputs} {
    parts_.summary.nodes = draft.source_nodes;
    parts_.summary.patterns = draft.counts;
    flow_.ranges = shapes.dims;
    for (const auto& [output, input] : shapes.carry) carry(output, input);
    hidden_ = carried_.size();
    if (compilation.options.training) carry_new_values();
    for (const OptionInfo& option : option_table()) {
      std::string value = get_option(compilation_.options, option.name);
      if (is_kept_option(option.name) && value != get_option({}, option.name))
        flow_.options.push_back({std::string(option.name), std::move(value)});
    }
    for (const NodeId node : source_.sorted_nodes())
      origins_.emplace(source_.name(node), source_.origins(node));
  }

  Program plan() && {
    Growth growth = find_growth(source_, std::span(carried_).first(hidden_));
    CutGraph cut = cut_graph(source_, growth);
    std::optional<std::vector<FlowCut>> order = order_regions(cut, growth.symbols);
    if (!order) {
      growth = {};
      cut = cut_graph(source_, growth);
      order = order_regions(cut, {});
    }
    std::unordered_map<ValueId, std::size_t> numbers;
    for (const ValueId input : cut.graph.inputs().first(source_.inputs().size())) {
      const std::size_t number = numbers.size();
      numbers.emplace(input, number);
      flow_.input_types.push_back(cut.graph.type(input));
      parts_.inputs.push_back(
          port_of(cut.graph.name(input), cut.graph.type(input), {MemoryRegion::input, number}));
    }
    for (const FlowCut& part : order.value()) {
      Flow::Statement statement{.kind = part.kind,
                                .name = part.name,
                                .result_count = part.results.size(),
                                .carried = part.carried};
      for (const auto& graph : part.graphs) statement.regions.push_back(region_of(graph, part));
      for (const ValueId operand : part.operands) statement.operands.push_back(numbers.at(operand));
      for (const ValueId result : part.results) numbers.emplace(result, numbers.size());
      flow_.statements.push_back(std::move(statement));
    }
    std::vector<bool> is_hidden(source_.output_count());
    for (const auto& [output, input] : carried_) {
      is_hidden[output] = flow_.variables.size() < hidden_;
      const bool grows = growth.appends.contains(source_.producer(source_.output(output)));
      flow_.variables.push_back({input, numbers.at(cut.graph.output(output)),
                                 grows ? std::optional(Growth::axis) : std::nullopt});
      parts_.inputs[input].address = {MemoryRegion::variable};
    }
    for (std::size_t index = 0; index < source_.output_count(); ++index) {
      if (is_hidden[index]) continue;
      const ValueId output = cut.graph.output(index);
      parts_.outputs.push_back(port_of(source_.output_name(index), cut.graph.type(output),
                                       {MemoryRegion::output, flow_.outputs.size()}));
      flow_.output_types.push_back(cut.graph.type(output));
      flow_.outputs.push_back(numbers.at(output));
    }
    parts_.flow = std::make_shared<const Flow>(std::move(flow_));
    return Program(std::move(parts_));
  }

 private:
  [[nodiscard]] std::optional<std::size_t> find_output(std::string_view name) const {
    for (std::size_t index = 0; index < source_.output_count(); ++index) {
      if (source_.output_name(index) == name) return index;
    }
    return std::nullopt;
  }

  void carry(const std::string& output_name, const std::string& input_name) {
    const ValueId input = find_input(source_, input_name);
    const std::optional<std::size_t> output = find_output(output_name);
    if (!output)
      fail(ErrorKind::bad_argument, "there is no output ", printable(output_name), " to carry");
    const CarriedPort port{*output, static_cast<std::size_t>(ranges::find(source_.inputs(), input) -
                                                             source_.inputs().begin())};
    if (ranges::any_of(carried_, [&](const CarriedPort& other) {
          return other.input == port.input || other.output == port.output;
        })) {
      fail(ErrorKind::bad_argument, "output ", printable(output_name), " or input ",
           printable(input_name), " is carried twice");
    }
    const TensorType& made = source_.type(source_.output(*output));
    const TensorType& taken = source_.type(input);
    if (made.dtype != taken.dtype || made.rank() != taken.rank()) {
      fail(ErrorKind::bad_argument, "output ", printable(output_name), " is ", made,
           ", so it cannot be carried to input ", printable(input_name), ", which is ", taken);
    }
    carried_.push_back(port);
  }

  void carry_new_values() {
    for (const ValueId input : source_.inputs()) {
      const std::string name(source_.name(input));
      const std::optional<std::size_t> output = find_output("new_" + name);
      if (output && source_.type(source_.output(*output)) == source_.type(input))
        carry("new_" + name, name);
    }
  }

  std::size_t region_of(const std::shared_ptr<const Graph>& graph, const FlowCut& part) {
    const auto [known, is_new] = region_numbers_.try_emplace(graph.get(), flow_.regions.size());
    if (is_new) flow_.regions.push_back(planned_region(graph, part));
    const Flow::Region& region = flow_.regions[known->second];
    const std::size_t on_host = region.kind == RegionKind::host ? graph->node_count() : 0;
    add_figures(parts_.summary,
                region.program
                    ? region.program->summary()
                    : Summary{.kernels = on_host, .tasks = on_host, .host_kernels = on_host});
    return known->second;
  }

  [[nodiscard]] Flow::Region planned_region(const std::shared_ptr<const Graph>& shared,
                                            const FlowCut& part) const {
    if (part.on_host) return {.kind = RegionKind::host, .graph = shared};
    Graph graph = *shared;
    // The options may name an operator of the user's that only other regions have.
    for (const OpInfo* op : source_.operators()) graph.intern(*op);
    Compilation compilation = compilation_;
    compilation.options.debug_dir /= join_text("region_", flow_.regions.size());
    if (part.is_nested) return planned_body(std::move(graph), compilation);
    if (has_static_inputs(graph))
      return {.program = with_origins(detail::plan(graph, compilation))};

    Flow::Region region{.kind = RegionKind::open,
                        .graph = std::make_shared<const Graph>(std::move(graph))};
    give_planner(region, flow_.ranges, compilation);
    for (DimValues& sizes : usual_sizes(*shared, flow_.ranges)) {
      try {
        region.program = with_origins(region.plan({.dims = std::move(sizes)}));
        break;
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::unsupported) throw;
      }
    }
    return region;
  }

  [[nodiscard]] static Flow::Region planned_body(Graph body, const Compilation& compilation) {
    // A body's inputs are never variables, whatever their names.
    for (const ValueId input : body.inputs())
      body.rename(input, join_text(body.name(input), '#', index_of(input)));
    try {
      return {.program = has_static_inputs(body)
                             ? detail::plan(body, compilation)
                             : plan_ranges(body, {ranges_of(body, {})}, compilation)};
    } catch (const Error& error) {
      // A body need only suit the shapes with which it really runs, and fails again if it does.
      if (error.kind() != ErrorKind::bad_graph) throw;
      return {.kind = RegionKind::host, .graph = std::make_shared<const Graph>(body)};
    }
  }

  /// A region knows its nodes by the names that they had after rewriting.
  [[nodiscard]] Program with_origins(const Program& program) const {
    ProgramParts parts = program.parts();
    for (Task& task : parts.tasks) {
      for (const std::string& name : std::exchange(task.origins, {})) {
        const auto found = origins_.find(name);
        for (const std::string& origin :
             found != origins_.end() ? found->second : std::vector{name})
          task.origins.push_back(origin);
      }
      drop_repeats(task.origins);
    }
    return Program(std::move(parts));
  }

  Graph source_;
  Compilation compilation_;
  ProgramParts parts_;
  Flow flow_;
  std::vector<CarriedPort> carried_;
  std::size_t hidden_ = 0;  ///< How many of those, from the first, are not returned.
  std::unordered_map<std::string, std::vector<std::string>> origins_;
  std::map<const Graph*, std::size_t> region_numbers_;
};

}  // namespace

bool needs_flow(const Graph& graph, bool takes_settings) {
  const std::vector<bool> known = known_ahead(
      graph, [&](const TensorType& input) { return takes_settings && is_setting(input); });
  const bool awaits_settings = takes_settings && !shape_deciding_inputs(graph).empty();
  return ranges::any_of(graph.sorted_nodes(), [&](NodeId node) {
    return graph.is<op::If>(node) || graph.is<op::Loop>(node) ||
           (gives_size(graph, node, known) &&
            (!awaits_settings || data_decides_shape(graph, node, known)));
  });
}

Program plan_flow(const Draft& draft, const Compilation& compilation, const ShapeRanges& ranges) {
  const StandardFloatMode mode;
  return FlowPlanner(draft, compilation, ranges).plan();
}

void give_planner(Flow::Region& region, std::span<const DimRange> ranges,
                  const Compilation& compilation) {
  const GenericProgram generic(*region.graph, {ranges_of(*region.graph, ranges)}, compilation);
  region.plan = [generic](const Bindings& bindings) { return generic.specialize(bindings); };
}

Compilation for_parts(Compilation compilation) {
  compilation.options.bindings = {};
  compilation.options.on_warning = nullptr;
  return compilation;
}

bool is_kept_option(std::string_view name) {
  return !name.starts_with("cache_") && !name.starts_with("debug_") &&
         name != "fusion_switch_file" && name != "auto_tune";
}

}  // namespace fusile::detail
