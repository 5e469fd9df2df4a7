#include <map>
#include <set>

#include "fusile/compile/compile.hpp"
#include "fusile/onnx/save.hpp"
#include "fusile/rules/rewrite.hpp"
#include "inputs.hpp"
#include "json.hpp"
#include "usual_sizes.hpp"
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

/// Axes of one name that some extent depends on together, as when a mask is added to scores.
EqualAxes axes_that_meet(const Graph& graph) {
  EqualAxes equal;
  for (const NodeId node : graph.sorted_nodes()) {
    for (const Dim& dim : graph.type(graph.result(node)).shape) {
      const std::vector<std::string> mentioned = dim.symbols();
      std::map<std::string, std::string> first_by_name;
      for (const std::string& symbol : std::set(mentioned.begin(), mentioned.end())) {
        const std::string& first =
            first_by_name.emplace(name_in_file(graph, symbol), symbol).first->second;
        if (first != symbol) equal.emplace(symbol, equal.contains(first) ? equal[first] : first);
      }
    }
  }
  return equal;
}

std::size_t attentions_in(const Optimized& rewritten) {
  for (const auto& [name, matched, applied] : rewritten.statistics) {
    if (name == "attention") return applied;
  }
  return 0;
}

/// ONNX says that axes of one name are equal, but runtimes accept models that break the promise. So
/// it is relied on only where an attention needs it, and only for axes that meet.
Optimized rewrite_model(const Arguments& arguments, const Settings& settings) {
  const detail::Compilation& chosen = settings.compilation();
  const onnx::Model model = open_model(arguments.model, settings.ops);
  const Bindings bindings = read_bindings(arguments, model);
  const auto rewrite_with = [&](const EqualAxes& equal) {
    return optimize(partly_bound(model, bindings, settings.ops, equal), chosen.patterns,
                    {chosen.options.disabled});
  };
  Optimized apart = rewrite_with({});
  const EqualAxes equal = axes_that_meet(apart.graph);
  if (equal.empty()) return apart;
  Optimized joined = rewrite_with(equal);
  return std::move(attentions_in(joined) > attentions_in(apart) ? joined : apart);
}

}  // namespace

Exit fuse_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  const detail::Compilation& chosen = settings.compilation();
  show_progress("fusing");
  const Optimized rewritten = rewrite_model(arguments, settings);
  std::vector<onnx::NodeGroup> groups;
  const std::optional<Graph> sized = at_usual_sizes(rewritten.graph);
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
