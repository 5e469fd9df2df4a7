#include <array>
#include <cstdio>
#include <string_view>
#include <utility>

#include "../support/file.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

Exit dispatch(const Arguments& arguments) {
  constexpr auto verbs = std::to_array<std::pair<std::string_view, Exit (*)(const Arguments&)>>({
      {"run", run_verb},
      {"check", check_verb},
      {"bench", bench_verb},
      {"compile", compile_verb},
      {"explain", explain_verb},
      {"report", report_verb},
      {"sweep", sweep_verb},
      {"fit", fit_verb},
      {"fuse", fuse_verb},
      {"allocate", allocate_verb},
      {"targets", targets_verb},
      {"patterns", patterns_verb},
      {"ops", ops_verb},
  });
  for (const auto& [name, verb] : verbs) {
    if (name == arguments.verb) return verb(arguments);
  }
  return Exit::bad_input;
}

Exit run_command(int count, const char* const* words) {
  try {
    const std::optional<Arguments> arguments = parse_arguments(count, words);
    const Exit exit = arguments ? dispatch(*arguments) : Exit::done;
    if (std::ferror(stdout) == 0) return exit;
    print_message("standard output cannot be written");
    return Exit::bad_input;
  } catch (const std::exception& error) {
    print_message(cause_of(error));
    return exit_for(error);
  }
}

}  // namespace
}  // namespace fusile::cli

int main(int count, char** words) {
  fusile::detail::guard_inputs();
  fusile::detail::clean_up_on_signals();
  return static_cast<int>(fusile::cli::run_command(count, words));
}
