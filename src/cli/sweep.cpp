#include "fusile/compile/sweep.hpp"

#include "../support/file.hpp"
#include "fusile/compile/detail/spelling.hpp"
#include "inputs.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

Json point_json(const Sweep& found, const SweepPoint& point) {
  Json::Object traits;
  for (auto value = point.values.begin(); const std::string& trait : found.traits)
    traits.emplace_back(trait, *value++);
  if (!point.plan) return Json::Object{{"traits", traits}, {"failure", point.failure}};
  return Json::Object{{"traits", traits},
                      {"sram_bytes", point.sram_bytes},
                      {"dram_bytes", point.plan->dram_bytes},
                      {"estimated_cycles", point.plan->estimated_cycles},
                      {"estimated_ms", point.seconds * 1e3},
                      {"host_kernels", point.plan->host_kernels},
                      {"pareto", point.pareto}};
}

}  // namespace

Exit sweep_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  std::vector<Variation> variations;
  variations.reserve(arguments.varied.size());
  for (const auto& [trait, values] : arguments.varied)
    variations.push_back({trait, detail::split_list(values)});
  const LoadedModel model = load_model(arguments, settings);
  require_bound_inputs(model.graph);
  show_progress("planning");
  const Sweep found = detail::sweep(model.graph, compilation_for(settings, model), variations);
  if (std::none_of(found.points.begin(), found.points.end(), std::mem_fn(&SweepPoint::pareto)))
    detail::fail(ErrorKind::does_not_fit, "no point has a plan: ", found.points.back().failure);
  if (!arguments.output.empty()) {
    detail::OutputFile page(arguments.output);
    page.write(to_html(
        found, join_text(title_of(arguments.model), " on ", settings.compilation().target.name)));
    page.commit();
  }
  if (arguments.json) {
    Json::Array points;
    for (const SweepPoint& point : found.points) points.push_back(point_json(found, point));
    print(to_text(Json::Object{{"points", std::move(points)}}));
  } else {
    print_table(detail::table_of(found), std::string(variations.size() + 4, '>'));
  }
  return Exit::done;
}

}  // namespace fusile::cli
