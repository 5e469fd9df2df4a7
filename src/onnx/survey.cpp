#include "survey.hpp"

#include <algorithm>
#include <memory_resource>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "fusile/onnx/load.hpp"
#include "opsets.hpp"

namespace fusile::detail {
namespace {

class Survey {
 public:
  Survey(const ModelMessage& model, const Callees& callees) : model_(model), callees_(callees) {}

  void run() {
    if (const Size size = visit(model_.graph, model_.opsets, 0);
        size.nodes > most_inlined_nodes + model_.graph.nodes.size()) {
      fail(ErrorKind::bad_file, "its functions expand to more than ", most_inlined_nodes, " nodes");
    }
    if (const std::string list = lacks(); !list.empty()) fail(ErrorKind::unsupported, list);
  }

  /// `ports` are the graph's inputs and outputs that the node touches.
  std::string run(const NodeMessage& node, std::span<const ValueMessage* const> ports,
                  std::span<const std::int64_t> constant_types) {
    visit({&node, 1}, model_.opsets, 0);
    for (const ValueMessage* port : ports) note_port(*port, 0);
    for (const std::int64_t code : constant_types) note_type(code);
    return lacks();
  }

 private:
  struct Size {
    std::size_t nodes = 0;
    int depth = 0;
  };

  [[nodiscard]] std::string lacks() const {
    std::string list;
    const auto add = [&](std::string_view kind, const std::set<std::string>& names) {
      if (names.empty()) return;
      list += join_text(list.empty() ? "" : "; ", kind, names.size() > 1 ? "s " : " ");
      for (const std::string& name : names) list += (name == *names.begin() ? "" : ", ") + name;
    };
    add("operator", operators_);
    add("element type", element_types_);
    for (const std::string& other : others_) list += (list.empty() ? "" : "; ") + other;
    return list.empty() ? list : "unsupported: " + printable(list);
  }

  void note_type(std::int64_t code) {
    if (code != 0 && dtype_of_code(code) == DType::none) {
      element_types_.insert(element_type_name(code));
    }
  }

  void note_port(const ValueMessage& value, int depth) {
    const bool lowered = value.container == "sequences" || value.container == "optional values";
    if (!value.container.empty() && (depth == 0 || !lowered))
      others_.insert(join_text(value.container, lowered ? " as inputs or outputs" : ""));
    note_type(value.element_type);
  }

  Size visit(const GraphMessage& graph, const OpsetImports& opsets, int depth) {
    if (graph.has_sparse_initializers) others_.emplace("sparse tensors");
    for (const TensorMessage& tensor : graph.initializers) note_type(tensor.element_type);
    for (const auto* values : {&graph.inputs, &graph.outputs}) {
      for (const ValueMessage& value : *values) note_port(value, depth);
    }
    return visit(graph.nodes, opsets, depth);
  }

  Size visit(std::span<const NodeMessage> nodes, const OpsetImports& opsets, int depth) {
    require_shallow(depth);
    Size total;
    const auto include = [&](Size inner) {
      total.nodes = std::min(total.nodes + inner.nodes, most_inlined_nodes << 16U);
      total.depth = std::max(total.depth, inner.depth + 1);
    };
    for (const NodeMessage& node : nodes) {
      const FunctionMessage* function = callees_.function(node);
      ++total.nodes;
      if (function != nullptr) {
        include(visit(*function, depth + 1));
      } else {
        note_operator(node, opsets);
      }
      for (const AttributeMessage& attribute : node.attributes) {
        if (attribute.tensor) note_type(attribute.tensor->element_type);
        if (attribute.graph) include(visit(*attribute.graph, opsets, depth + 1));
        if (attribute.graph && function != nullptr) others_.emplace(graph_arguments);
      }
    }
    require_shallow(depth + total.depth);
    return total;
  }

  Size visit(const FunctionMessage& function, int depth) {
    const auto [entry, is_new] = sizes_.try_emplace(&function);
    if (is_new) {
      for (const AttributeMessage& attribute : function.defaults) {
        if (attribute.graph) others_.emplace(graph_arguments);
      }
      entry->second = visit(function.nodes, function.opsets, depth);
    }
    if (!entry->second) {
      fail(ErrorKind::bad_file, "function ", printable(function.name), " calls itself");
    }
    return *entry->second;
  }

  static void require_shallow(int depth) {
    if (depth <= deepest_nesting) return;
    fail(ErrorKind::bad_file, "graphs and functions nest more than ", deepest_nesting, " deep");
  }

  void note_operator(const NodeMessage& node, const OpsetImports& opsets) {
    if (node.op.empty()) fail(ErrorKind::bad_graph, "a node has no operator");
    if (!node.domain.empty()) {
      if (callees_.op(node.domain, node.op) != nullptr || callees_.composition(node) != nullptr)
        return;
      operators_.insert(join_text(node.domain, '.', node.op));
      return;
    }
    auto opset = version_of(opsets, "");
    if (!opset) opset = version_of(model_.opsets, "");
    if (!opset) fail(ErrorKind::bad_file, "it uses ONNX's operators but imports no opset of them");
    if (*opset < onnx::oldest_opset || *opset > onnx::newest_opset) {
      others_.insert(join_text("opset ", *opset, " (", onnx::oldest_opset, " to ",
                               onnx::newest_opset, " are read)"));
    }
    if (node.op != "Constant" && node.op != "Optional" &&
        callees_.op("", successor_of(node.op)) == nullptr &&
        callees_.composition(node) == nullptr) {
      operators_.emplace(node.op);
    }
    for (const AttributeMessage& attribute : node.attributes) {
      const std::string_view name = attribute.name;
      if (name == "to" || name == "dtype" || name == "output_dtype") note_type(attribute.integer);
      if (name == "sparse_value") others_.emplace("sparse tensors");
      if (name.starts_with("value_string")) element_types_.emplace("string");
    }
  }

  static constexpr std::string_view graph_arguments = "graphs as attributes of functions";

  const ModelMessage& model_;
  const Callees& callees_;
  std::map<const FunctionMessage*, std::optional<Size>> sizes_;  ///< Nothing while it is visited.
  std::set<std::string> operators_;
  std::set<std::string> element_types_;
  std::set<std::string> others_;
};

}  // namespace

Callees::Callees(const ModelMessage& model, const OpSet& ops) {
  for (const OpInfo* op : ops.all()) ops_[{op->key.domain, op->key.name, {}}] = op;
  for (const FunctionMessage& function : model.functions) {
    // A caller's own operator is what they want of a function of its name. The writer's functions
    // differ from the fused operators, since their attributes are part of their bodies.
    if (function.domain != own_domain && op(function.domain, function.name) != nullptr) continue;
    functions_[{function.domain, function.name, function.overload}] = &function;
  }
}

const FunctionMessage* Callees::function(const NodeMessage& node) const {
  const auto found = functions_.find({node.domain, node.op, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

composed::Composer::Composition Callees::composition(const NodeMessage& node) const {
  const bool is_callers = !node.domain.empty() && op(node.domain, node.op) != nullptr;
  return is_callers ? nullptr : composed::composition_of(node.domain, node.op);
}

const OpInfo* Callees::op(std::string_view domain, std::string_view name) const {
  const auto found = ops_.find({domain, name, {}});
  return found == ops_.end() ? nullptr : found->second;
}

void require_supported(const ModelMessage& model, const Callees& callees) {
  Survey(model, callees).run();
}

std::vector<std::string> refusals_of(const ModelMessage& model, const Callees& callees) {
  const GraphMessage& graph = model.graph;
  std::unordered_map<std::string_view, const ValueMessage*> all_ports;
  for (const auto* values : {&graph.inputs, &graph.outputs}) {
    for (const ValueMessage& value : *values) all_ports.emplace(value.name, &value);
  }
  std::unordered_map<std::string_view, std::int64_t> constants;
  for (const TensorMessage& tensor : graph.initializers)
    constants.emplace(tensor.name, tensor.element_type);
  std::vector<std::string> refusals;
  for (const NodeMessage& node : graph.nodes) {
    std::vector<std::string_view> names = names_read_by(node);
    names.insert(names.end(), node.outputs.begin(), node.outputs.end());
    std::vector<const ValueMessage*> ports;
    std::vector<std::int64_t> types;
    for (const std::string_view name : names) {
      if (all_ports.contains(name)) ports.push_back(all_ports.at(name));
      if (constants.contains(name)) types.push_back(constants.at(name));
    }
    refusals.push_back(Survey(model, callees).run(node, ports, types));
  }
  return refusals;
}

std::vector<std::string_view> names_read_by(const NodeMessage& node) {
  std::vector<std::string_view> names = captured_names(node);
  names.insert(names.begin(), node.inputs.begin(), node.inputs.end());
  return names;
}

std::vector<std::string_view> captured_names(const NodeMessage& node) {
  std::vector<std::string_view> captured;
  std::unordered_set<std::string_view> seen;
  for (const AttributeMessage& attribute : node.attributes) {
    if (!attribute.graph) continue;
    const GraphMessage& body = *attribute.graph;
    std::unordered_set<std::string_view> own{""};
    for (const ValueMessage& input : body.inputs) own.insert(input.name);
    for (const TensorMessage& tensor : body.initializers) own.insert(tensor.name);
    for (const NodeMessage& inner : body.nodes) {
      for (const std::string_view name : inner.outputs) own.insert(name);
    }
    const auto read = [&](std::string_view name) {
      if (!own.contains(name) && seen.insert(name).second) captured.push_back(name);
    };
    for (const NodeMessage& inner : body.nodes) {
      for (const std::string_view name : names_read_by(inner)) read(name);
    }
    for (const ValueMessage& output : body.outputs) read(output.name);
  }
  return captured;
}

std::vector<const NodeMessage*> in_dependency_order(std::span<const NodeMessage> nodes) {
  std::pmr::monotonic_buffer_resource arena;
  std::pmr::unordered_map<std::string_view, std::size_t> producers(nodes.size(), &arena);
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    for (const std::string_view name : nodes[index].outputs) {
      if (!name.empty()) producers.emplace(name, index);
    }
  }
  enum class Mark : std::uint8_t { unseen, open, done };
  struct Visit {
    std::size_t node;
    std::vector<std::string_view> reads;
    std::size_t next = 0;
  };
  std::vector<Mark> marks(nodes.size(), Mark::unseen);
  std::vector<const NodeMessage*> order;
  std::vector<Visit> path;
  const auto enter = [&](std::size_t node) {
    if (marks[node] != Mark::unseen) return;
    marks[node] = Mark::open;
    path.push_back({node, names_read_by(nodes[node])});
  };
  for (std::size_t root = 0; root < nodes.size(); ++root) {
    for (enter(root); !path.empty();) {
      Visit& top = path.back();
      if (top.next == top.reads.size()) {
        marks[top.node] = Mark::done;
        order.push_back(&nodes[top.node]);
        path.pop_back();
      } else if (const auto found = producers.find(top.reads[top.next++]);
                 found != producers.end()) {
        if (marks[found->second] == Mark::open) {
          fail(ErrorKind::bad_graph, "the graph has a cycle: value ", printable(found->first),
               " depends on itself");
        }
        enter(found->second);
      }
    }
  }
  return order;
}

}  // namespace fusile::detail
