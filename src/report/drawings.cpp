// The graphs before and after, as vertices and edges.
#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <unordered_set>
#include <utility>

#include "findings.hpp"
#include "fusile/graph/dump.hpp"

namespace fusile::detail::reporting {
namespace {

/// Keeps the first of each.
void drop_repeated(Indices& indices) {
  std::unordered_set<std::size_t> seen;
  Indices once;
  for (const std::size_t index : indices) {
    if (seen.insert(index).second) once.push_back(index);
  }
  indices = std::move(once);
}

void add_listed(std::string& list, const std::string& item) {
  list += list.empty() ? item : ", " + item;
}

std::vector<std::string> details_of(const Graph& graph, NodeId node) {
  std::vector<std::string> details;
  for (const ValueId operand : graph.operands(node)) {
    const Constant* constant = operand == ValueId::none ? nullptr : graph.constant(operand);
    if (constant == nullptr) continue;
    details.push_back("constant " + (constant->tensor() != nullptr ? to_string(*constant->tensor())
                                                                   : to_string(constant->type())));
  }
  for (const auto& [name, value] : graph.attributes(node)) {
    details.push_back(name + " = " +
                      (value.kind() == AttributeKind::graph ? "a graph" : to_string(value)));
  }
  return details;
}

/// The argument's bytes within each run of `period` bytes, if they lie alike in all runs.
std::pair<Bytes, Bytes> within_period(const Argument& argument, Bytes period) {
  const std::pair<Bytes, Bytes> anywhere{0, period};
  if (!argument.blocks.empty()) return anywhere;
  const Bytes first = argument.address.offset % period;
  Bytes end = first + size_of(argument.dtype);
  for (std::size_t axis = 0; axis < argument.strides.size(); ++axis) {
    const Bytes stride = argument.strides[axis] * size_of(argument.dtype);
    if (stride < 0) return anywhere;
    end += (argument.box.extents[axis] - 1) * (stride % period);
  }
  return end <= period ? std::pair(first, end) : anywhere;
}

/// Spans alone would not do: the parts of a channels-last concatenation interleave.
bool may_share_bytes(Argument read, Argument written, Bytes tensor_start) {
  if (!read.span().overlaps(written.span())) return false;
  read.address.offset -= tensor_start;
  written.address.offset -= tensor_start;
  return std::none_of(written.strides.begin(), written.strides.end(), [&](std::int64_t stride) {
    const Bytes period = stride * size_of(written.dtype);
    if (period <= 0) return false;
    const auto [read_first, read_end] = within_period(read, period);
    const auto [written_first, written_end] = within_period(written, period);
    return read_end <= written_first || written_end <= read_first;
  });
}

/// The writes to one tensor, such that a read finds those near it without looking at them all.
class Writes {
 public:
  void add(const Argument& argument, std::size_t kernel) {
    // The period in which the write is narrowest tells it best from the others.
    Bytes period = 0;
    for (const std::int64_t stride : argument.strides) {
      const Bytes other = stride * size_of(argument.dtype);
      if (other > 0 && other < argument.span().size &&
          width_of(argument, other) < std::min(other, width_of(argument, period)))
        period = other;
    }
    const auto width = static_cast<std::uint64_t>(width_of(argument, period));
    by_start_[{period, static_cast<Bytes>(std::bit_ceil(width))}].emplace(
        range_of(argument, period).first, all_.size());
    all_.emplace_back(&argument, kernel);
    start_ = std::min(start_, argument.address.offset);
  }

  void add_kernels(Indices& kernels) const {
    for (const auto& write : all_) kernels.push_back(write.second);
  }

  /// Only those that wrote what `read` reads.
  void add_kernels(const Argument& read, Indices& kernels) const {
    Indices near;
    for (const auto& [kind, writes] : by_start_) {
      const auto [period, widest] = kind;
      const auto [first, end] = range_of(read, period);
      for (auto write = writes.upper_bound(first - widest);
           write != writes.end() && write->first < end; ++write)
        near.push_back(write->second);
    }
    std::sort(near.begin(), near.end());
    const Bytes start = std::min(start_, read.span().start.offset);
    for (const std::size_t index : near) {
      const auto& [written, kernel] = all_[index];
      if (!kernels.empty() && kernels.back() == kernel) continue;
      if (may_share_bytes(read, *written, start)) kernels.push_back(kernel);
    }
  }

 private:
  /// With a period of 0, its span.
  static std::pair<Bytes, Bytes> range_of(const Argument& argument, Bytes period) {
    if (period != 0) return within_period(argument, period);
    const ByteSpan span = argument.span();
    return {span.start.offset, span.end()};
  }

  static Bytes width_of(const Argument& argument, Bytes period) {
    const auto [first, end] = range_of(argument, period);
    return end - first;
  }

  std::vector<std::pair<const Argument*, std::size_t>> all_;
  /// By period and greatest width: positions in `all_`, by where they start.
  std::map<std::pair<Bytes, Bytes>, std::multimap<Bytes, std::size_t>> by_start_;
  Bytes start_ = INT64_MAX;
};

/// Follows the bytes from kernel to kernel. So views vanish, and the planner's copies show.
class Dataflow {
 public:
  void give(std::size_t tensor, std::size_t input) { tensors_[tensor].input = {input}; }

  void write(const Argument& argument, std::size_t kernel) {
    tensors_[argument.tensor].writes.add(argument, kernel);
  }

  /// Forgets what a result in place has replaced.
  void overwrite(std::size_t tensor) { tensors_.erase(tensor); }

  void add_sources(const Argument& read, Indices& sources) {
    const Contents& contents = tensors_[read.tensor];
    sources.insert(sources.end(), contents.input.begin(), contents.input.end());
    contents.writes.add_kernels(read, sources);
  }

  [[nodiscard]] Indices writers(std::size_t tensor) {
    Indices found = tensors_[tensor].input;
    tensors_[tensor].writes.add_kernels(found);
    drop_repeated(found);
    return found;
  }

 private:
  struct Contents {
    Indices input;
    Writes writes;
  };

  std::unordered_map<std::size_t, Contents> tensors_;
};

void connect(const Findings& findings, std::size_t kernel, Dataflow& flow, Indices& sources) {
  std::vector<const Argument*> reads;
  std::vector<const Argument*> writes;
  for (const std::size_t task : findings.kernels[kernel]) {
    for (const Argument& argument : findings.program.tasks()[task].arguments)
      (argument.written ? writes : reads).push_back(&argument);
  }
  for (const Argument* read : reads) flow.add_sources(*read, sources);
  drop_repeated(sources);
  for (const Argument* write : writes) {
    for (const Argument* read : reads) {
      if (read->tensor == write->tensor && read->address == write->address)
        flow.overwrite(write->tensor);
    }
  }
  for (const Argument* write : writes) flow.write(*write, kernel);
}

/// Each port of `after` with its namesake. An input that was compiled in has none.
void link_ports(Findings& findings) {
  std::unordered_map<std::string, std::size_t> ports;
  for (std::size_t port = findings.node_count; port < findings.before.size(); ++port)
    ports.emplace(findings.before[port].label + findings.before[port].name, port);
  for (std::size_t port = findings.kernels.size(); port < findings.after.size(); ++port) {
    const auto twin = ports.find(findings.after[port].label + findings.after[port].name);
    if (twin == ports.end()) continue;
    findings.after[port].twins = {twin->second};
    findings.before[twin->second].twins = {port};
  }
}

}  // namespace

Indices Findings::find_nodes(const std::vector<std::string>& names) const {
  Indices nodes;
  for (const std::string& name : names) {
    if (const auto found = node_by_name.find(name); found != node_by_name.end())
      nodes.push_back(found->second);
  }
  std::sort(nodes.begin(), nodes.end());
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  return nodes;
}

std::vector<Indices> tasks_by_kernel(const Program& program) {
  std::vector<Indices> kernels;
  std::unordered_map<std::string, Indices> unfinished;  // Decomposed parts share a name.
  for (std::size_t index = 0; index < program.tasks().size(); ++index) {
    const Task& task = program.tasks()[index];
    Indices& namesakes = unfinished[task.name];
    auto kernel = std::find_if(namesakes.begin(), namesakes.end(), [&](std::size_t open) {
      return std::ssize(kernels[open]) == task.slice;
    });
    if (kernel == namesakes.end()) {
      kernel = namesakes.insert(kernel, kernels.size());
      kernels.emplace_back();
    }
    kernels[*kernel].push_back(index);
    if (task.slice + 1 >= task.slices) namesakes.erase(kernel);
  }
  return kernels;
}

std::string operators_of(const Kernel& kernel) {
  std::string text;
  for (const Instruction& instruction : kernel.program.body) {
    const auto* step = std::get_if<Step>(&instruction);
    if (step != nullptr && step->makes_results())
      text.append(text.empty() ? "" : "+").append(step->op->key.name);
  }
  return text.empty() ? "Copy" : text;
}

void draw_model(const Graph& graph, Findings& findings) {
  const std::vector<NodeId> nodes = graph.sorted_nodes();
  std::vector<Vertex>& vertices = findings.before;
  findings.node_count = nodes.size();
  vertices.resize(nodes.size());
  constexpr std::size_t unseen = SIZE_MAX;
  Indices maker(graph.value_limit(), unseen);
  const auto read = [&](Vertex& reader, ValueId value) {
    if (value != ValueId::none && maker[index_of(value)] != unseen)
      reader.sources.push_back(maker[index_of(value)]);
  };
  for (const ValueId input : graph.inputs()) {
    maker[index_of(input)] = vertices.size();
    vertices.push_back({"input", std::string(graph.name(input)), to_string(graph.type(input))});
  }
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    const NodeId node = nodes[index];
    Vertex& vertex = vertices[index];
    vertex.label = graph.op(node).key.name;
    vertex.name = graph.name(node).empty() ? graph.label(node) : std::string(graph.name(node));
    vertex.details = details_of(graph, node);
    for (const ValueId operand : graph.operands(node)) read(vertex, operand);
    drop_repeated(vertex.sources);
    for (std::size_t result = 0; result < graph.result_count(node); ++result) {
      maker[index_of(graph.result(node, result))] = index;
      add_listed(vertex.type, to_string(graph.type(graph.result(node, result))));
    }
    // Rules know a node by its label, and tasks by the name that it had first.
    findings.node_by_name[vertex.name] = index;
    findings.node_by_name.emplace(graph.label(node), index);
    for (const std::string& origin : graph.origins(node))
      findings.node_by_name.emplace(origin, index);
  }
  for (std::size_t index = 0; index < graph.output_count(); ++index) {
    const ValueId value = graph.output(index);
    vertices.push_back({"output", graph.output_name(index), to_string(graph.type(value))});
    read(vertices.back(), value);
  }
}

void draw_kernels(Findings& findings) {
  std::vector<Vertex>& vertices = findings.after;
  vertices.resize(findings.kernels.size());
  Dataflow flow;
  for (const Port& port : findings.program.inputs()) {
    flow.give(port.tensor, vertices.size());
    vertices.push_back({"input", port.name, join_text(port.dtype, port.extents)});
  }
  for (std::size_t kernel = 0; kernel < findings.kernels.size(); ++kernel) {
    const Task& task = findings.task_of(kernel);
    Vertex& vertex = vertices[kernel];
    vertex.label = operators_of(*task.kernel);
    vertex.name = task.name;
    const TileProgram& code = task.kernel->program;
    for (const Instruction& instruction : code.body) {
      const auto* store = std::get_if<Store>(&instruction);
      if (store == nullptr) continue;
      const Buffer& stored = code.buffers[store->buffer];
      add_listed(vertex.type, join_text(stored.dtype, stored.whole));
    }
    connect(findings, kernel, flow, vertex.sources);
    vertex.twins =
        findings.find_nodes(task.origins.empty() ? std::vector{task.name} : task.origins);
    for (const std::size_t node : vertex.twins) findings.before[node].twins.push_back(kernel);
  }
  for (const Port& port : findings.program.outputs()) {
    vertices.push_back(
        {"output", port.name, join_text(port.dtype, port.extents), flow.writers(port.tensor)});
  }
  link_ports(findings);
}

std::string_view colour_of(const Findings& findings, std::size_t kernel) {
  constexpr std::array<std::string_view, 10> palette{"#8fbcf0", "#8fd6a8", "#f5c56b", "#c7a9f0",
                                                     "#7fd6d9", "#f0a9d3", "#cdd97a", "#f5b183",
                                                     "#a9b0f5", "#c9b59b"};
  const Task& task = findings.task_of(kernel);
  if (!task.fallback_reason.empty()) return "#f58f8a";
  std::size_t place = 0;
  for (const PatternStory& story : findings.patterns) {
    if (story.kind != "scope" || story.hits.empty()) continue;
    if (story.count.name == task.pattern) return palette[place % palette.size()];
    ++place;
  }
  return "#d3d9e2";
}

}  // namespace fusile::detail::reporting
