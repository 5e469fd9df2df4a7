#include "../driver/explain.hpp"

#include <algorithm>

#include "fusile/pattern/print.hpp"
#include "inputs.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

void print_assumed(const std::vector<std::string>& assumed) {
  if (!assumed.empty()) print("taking ", with_commas(assumed), "; --dim changes that");
}

void print_story(const driver::PlanStory& story) {
  print_assumed(story.assumed);
  for (const auto& [pattern, node, reason] : story.why.refusals)
    print(pattern, " is refused at ", node, ": ", reason);
  for (const auto& [task, bound, tiles] : story.why.kernels) {
    print(task, " is bound by ", bound);
    print("  ", tiles);
  }
}

void print_story(const driver::PatternStory& story) {
  constexpr std::size_t most_misses = 10;
  print(story.pattern.name, ": ", to_string(story.pattern));
  print();
  print_assumed(story.assumed);
  print("applied ", counted(story.applied.size(), "time"));
  for (const auto& names : story.applied) print("  ", with_commas(names));
  if (story.misses.empty()) return;
  Table misses = story.misses;
  const std::size_t count = misses.size();
  misses.resize(std::min(count, most_misses));
  for (auto& row : misses) row.front().insert(0, "  ");
  print();
  print("missed at ", counted(count, "node"), count > most_misses ? "; the nearest are" : "");
  print_table(misses);
}

Exit tell(const Arguments& arguments, const auto& story) {
  if (arguments.json) {
    print(to_text(Json(to_json(story))));
  } else {
    print_story(story);
  }
  return Exit::done;
}

}  // namespace

Exit explain_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  if (arguments.pattern.empty()) {
    (void)settings.compilation();  // A target without a plan is refused before the model is read.
    return tell(arguments,
                explain_whole_plan(settings, load_model(arguments, settings), arguments.node));
  }
  const pattern::PatternInfo& info = find_pattern(settings, arguments.pattern);
  return tell(arguments,
              explain_pattern(settings, load_model(arguments, settings), info, arguments.node));
}

}  // namespace fusile::cli
