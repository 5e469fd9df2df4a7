#include "fusion.hpp"

#include "fusile/compile/options.hpp"

namespace fusile::cli {

pattern::PatternList<Graph> chosen_patterns(const Arguments& arguments) {
  const pattern::PatternList<Graph> all = builtin_patterns(arguments.training);
  pattern::PatternList<Graph> chosen = all;
  for (const std::string& name : arguments.disabled) {
    if (all.find(name) != nullptr) chosen.disable(name);
  }
  for (const pattern::PatternInfo& info : all.patterns()) {
    const bool is_stride = info.kind == pattern::PatternKind::stride;
    if (is_stride ? arguments.no_l2 : arguments.no_fusion) chosen.disable(info.name);
  }
  return chosen;
}

RewriteSettings chosen_settings(const Arguments& arguments) {
  RewriteSettings settings{arguments.disabled};
  if (arguments.no_fusion) settings.disabled.emplace_back(common_subexpressions_pass);
  return settings;
}

std::optional<Graph> at_usual_sizes(const Graph& graph) {
  // A sequence, an image's side, a stretch of audio, and then anything.
  for (const std::int64_t size : {64, 224, 16'000, 8, 1}) {
    Bindings bindings;
    for (const ValueId input : graph.inputs()) {
      const Shape& shape = graph.type(input).shape;
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const auto symbol = shape[axis].symbol_name();
        if (symbol) bindings.dims.emplace_back(*symbol, axis == 0 ? 1 : size);
      }
    }
    try {
      Graph bound = bind_inputs(graph, bindings);
      require_static_shapes(bound);
      return bound;
    } catch (const Error&) {
      if (bindings.dims.empty()) break;
    }
  }
  return std::nullopt;
}

}  // namespace fusile::cli
