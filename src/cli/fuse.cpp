#include <algorithm>
#include <map>

#include "fusile/compile/compile.hpp"
#include "fusile/compile/generic.hpp"
#include "fusile/onnx/save.hpp"
#include "fusile/rules/rewrite.hpp"
#include "inputs.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

using EqualAxes = std::map<std::string, std::string>;

/// The name that the file gives the axis of this symbol.
std::string name_in_file(const Graph& graph, const std::string& symbol) {
  const std::string fact = "dim_name." + symbol;
  return graph.metadata().contains(fact) ? graph.metadata().text(fact) : symbol;
}

/// A size that the flags give one axis is meant for the others of its name too.
DimValues solve_namesakes(const Graph& graph, const Bindings& bindings) {
  DimValues dims = solve_dims(graph, bindings);
  std::map<std::string, std::int64_t> by_name;
  for (const auto& [symbol, size] : dims) by_name.emplace(name_in_file(graph, symbol), size);
  for (const ValueId input : graph.inputs()) {
    for (const Dim& dim : graph.type(input).shape) {
      for (const std::string& symbol : dim.symbols()) {
        const auto size = by_name.find(name_in_file(graph, symbol));
        if (size != by_name.end()) dims.emplace_back(symbol, size->second);
      }
    }
  }
  return dims;
}

/// Binds only what the flags give, so that other symbols and overridable initializers survive.
Graph partly_bound(const onnx::Model& model, const Bindings& bindings, const OpSet& ops,
                   const EqualAxes& equal) {
  if (bindings.dims.empty() && bindings.shapes.empty())
    return model.graph_with_axes_apart(ops, equal);
  try {
    Graph graph = model.graph_with_axes_apart(ops, equal);
    graph.substitute(solve_namesakes(graph, bindings));
    for (const NodeId node : graph.sorted_nodes()) graph.reinfer(node);
    return graph;
  } catch (const Error&) {
    // Some models have no ranks until their inputs have shapes. A real fault is thrown again.
    return model.graph(bindings, ops);
  }
}

/// Finds the axes of one name that the model combines: in one extent, as when a mask is added to
/// scores, or in extents that a node needs to be equal.
class MeetingAxes {
 public:
  explicit MeetingAxes(const Graph& graph) : graph_(graph) {
    for (const NodeId node : graph.sorted_nodes()) {
      const Shape& result = graph.type(graph.result(node)).shape;
      for (const Dim& dim : result) join(dim, dim);
      const std::string_view op = graph.op(node).key.name;
      if (op == "MatMul") {
        const Shape& right = graph.type(graph.operand(node, 1)).shape;
        join(graph.type(graph.operand(node, 0)).shape.back(),
             right[right.size() > 1 ? right.size() - 2 : 0]);
      }
      if (op != "Concat") continue;
      for (const ValueId operand : graph.operands(node)) {
        for (std::size_t axis = 0; axis < result.size(); ++axis)
          join(result[axis], graph.type(operand).shape[axis]);
      }
    }
    for (auto& [symbol, twin] : equal) twin = first_of(twin);
  }

  EqualAxes equal;

 private:
  [[nodiscard]] std::string first_of(std::string symbol) const {
    while (equal.contains(symbol)) symbol = equal.at(symbol);
    return symbol;
  }

  void join(const Dim& a, const Dim& b) {
    std::map<std::string, std::string> seen;
    for (const Dim* dim : {&a, &b}) {
      for (const std::string& symbol : dim->symbols()) {
        const std::string one = first_of(symbol);
        const std::string other =
            first_of(seen.emplace(name_in_file(graph_, symbol), one).first->second);
        // The file's own name is the least, and so stands for all.
        if (one != other) equal[std::max(one, other)] = std::min(one, other);
      }
    }
  }

  const Graph& graph_;
};

std::size_t attentions_in(const Optimized& rewritten) {
  for (const auto& [name, matched, applied] : rewritten.statistics) {
    if (name == "attention") return applied;
  }
  return 0;
}

/// ONNX says that axes of one name are equal, but runtimes accept models that break the promise. So
/// it is relied on only where an attention needs it, and only for axes that meet.
Optimized rewrite_model(const Arguments& arguments, const Settings& settings) {
  const Compilation& chosen = settings.compilation();
  const onnx::Model model = open_model(arguments.model, settings.ops);
  const Bindings bindings = read_bindings(arguments, model);
  const auto rewrite_with = [&](const EqualAxes& equal) {
    return optimize(partly_bound(model, bindings, settings.ops, equal), chosen.patterns,
                    {chosen.options.disabled});
  };
  Optimized apart = rewrite_with({});
  const EqualAxes equal = MeetingAxes(apart.graph).equal;
  if (equal.empty()) return apart;
  Optimized joined = rewrite_with(equal);
  return std::move(attentions_in(joined) > attentions_in(apart) ? joined : apart);
}

}  // namespace

Exit fuse_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  const Compilation& chosen = settings.compilation();
  show_progress("fusing");
  const Optimized rewritten = rewrite_model(arguments, settings);
  std::vector<onnx::NodeGroup> groups;
  const std::optional<Graph> sized = detail::at_usual_sizes(rewritten.graph);
  if (sized) {
    for (FusedScope& scope : find_scopes(*sized, chosen.patterns, chosen.target)) {
      groups.push_back({std::move(scope.pattern), std::move(scope.nodes)});
    }
  }
  show_progress(join_text("writing ", arguments.output));
  const onnx::Saved saved = onnx::save(arguments.output, rewritten.graph, groups);

  const Attributes& facts = rewritten.graph.metadata();
  if (!sized) print_message("scopes were left out, because some shapes are not known");
  if (facts.contains("opset") && facts.integer("opset") != saved.opset) {
    print_message(
        join_text("the result needs opset ", saved.opset, ", not ", facts.integer("opset")));
  }
  if (arguments.json) {
    Json::Object counts;
    for (const auto& [name, matched, applied] : rewritten.statistics) {
      counts.emplace_back(name, Json::Object{{"matched", matched}, {"applied", applied}});
    }
    print(to_text(Json::Object{{"nodes", facts.integer("nodes")},
                               {"fused_nodes", saved.nodes},
                               {"scopes", groups.size()},
                               {"functions", saved.functions},
                               {"opset", saved.opset},
                               {"patterns", std::move(counts)}}));
  } else {
    print(counted(facts.integer("nodes"), "node"), " became ", saved.nodes, ", with ",
          counted(saved.functions, "function"), "; wrote ", arguments.output,
          saved.data_file.empty() ? "" : " and " + saved.data_file.native());
  }
  return Exit::done;
}

}  // namespace fusile::cli
