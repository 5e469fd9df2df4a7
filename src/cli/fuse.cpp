#include "fusile/compile/compile.hpp"
#include "fusile/onnx/save.hpp"
#include "fusile/rules/rewrite.hpp"
#include "inputs.hpp"
#include "json.hpp"
#include "usual_sizes.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

/// Binds only what the flags give, so that other symbols and overridable initializers survive.
Graph partly_bound(const onnx::Model& model, const Bindings& bindings, const OpSet& ops) {
  if (bindings.dims.empty() && bindings.shapes.empty()) return model.graph(ops);
  try {
    Graph graph = model.graph(ops);
    graph.substitute(solve_dims(graph, bindings));
    for (const NodeId node : graph.sorted_nodes()) graph.reinfer(node);
    return graph;
  } catch (const Error&) {
    // Some models have no ranks until their inputs have shapes. A real fault is thrown again.
    return model.graph(bindings, ops);
  }
}

}  // namespace

Exit fuse_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  const detail::Compilation& chosen = settings.compilation();
  const onnx::Model model = open_model(arguments.model, settings.ops);
  show_progress("fusing");
  const Optimized rewritten =
      optimize(partly_bound(model, read_bindings(arguments, model), settings.ops), chosen.patterns,
               {chosen.options.disabled});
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
