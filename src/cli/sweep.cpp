#include "fusile/compile/sweep.hpp"

#include "../driver/figures.hpp"
#include "../support/file.hpp"
#include "fusile/compile/detail/spelling.hpp"
#include "inputs.hpp"
#include "verbs.hpp"

namespace fusile::cli {

Exit sweep_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  std::vector<Variation> variations;
  variations.reserve(arguments.varied.size());
  for (const auto& [trait, values] : arguments.varied)
    variations.push_back({trait, detail::split_list(values)});
  const LoadedModel model = load_model(arguments, settings);
  require_bound_inputs(model.graph);
  show_progress("planning");
  const Sweep found = driver::sweep(settings, model, variations);
  if (!arguments.output.empty()) {
    detail::OutputFile page(arguments.output);
    page.write(sweep_page(settings, found, title_of(arguments.model)));
    page.commit();
  }
  if (arguments.json) {
    print(to_text(Json::Object{{"points", driver::points_of(found)}}));
  } else {
    print_table(detail::table_of(found), std::string(variations.size() + 4, '>'));
  }
  return Exit::done;
}

}  // namespace fusile::cli
