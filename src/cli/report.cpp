#include "fusile/compile/report.hpp"

#include <algorithm>
#include <filesystem>
#include <list>
#include <optional>

#include "../support/file.hpp"
#include "engine.hpp"
#include "fusile/runtime/program_file.hpp"
#include "inputs.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

struct Export {
  std::string_view flag;
  std::string path;
  std::string text;
};

/// Those that are asked for. None may replace another.
std::vector<Export> exports_of(const Arguments& arguments) {
  std::vector<Export> exports{{"-o", arguments.output},
                              {"--dot", arguments.dot},
                              {"--dot-before", arguments.dot_before},
                              {"--trace", arguments.trace}};
  std::erase_if(exports, [](const Export& file) { return file.path.empty(); });
  if (exports.empty())
    detail::fail(ErrorKind::bad_argument, "give -o PAGE.html, --dot, --dot-before or --trace");
  const auto resolved = [](const std::string& path) {
    std::error_code error;
    const auto found =
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, error), error);
    return error ? std::filesystem::path(path) : found;
  };
  for (auto file = exports.begin(); file != exports.end(); ++file) {
    for (auto other = exports.begin(); other != file; ++other) {
      if (resolved(file->path) != resolved(other->path)) continue;
      detail::fail(ErrorKind::bad_argument, other->flag, " and ", file->flag, " are both ",
                   file->path);
    }
  }
  return exports;
}

/// Each task's median over warm runs.
std::vector<double> measure_tasks(const Program& program, std::vector<NamedTensor> inputs,
                                  const Settings& settings, int runs) {
  if (!runner_for(program.target()).times_tasks)
    detail::fail(ErrorKind::bad_argument, "--profile times kernels only on the cpu target");
  show_progress("timing");
  if (inputs.empty()) inputs = seeded_inputs(program);
  Session session(program, settings.executor);
  session.run(inputs);
  std::vector<std::vector<double>> samples(program.tasks().size());
  for (int run = 0; run < runs; ++run) {
    session.run(inputs);
    for (std::size_t task = 0; task < samples.size(); ++task)
      samples[task].push_back(session.runner().task_seconds()[task]);
  }
  std::vector<double> medians;
  for (std::vector<double>& times : samples) {
    std::sort(times.begin(), times.end());
    medians.push_back(times[times.size() / 2]);
  }
  return medians;
}

/// All are complete before any takes its place.
void write_exports(const std::vector<Export>& exports) {
  std::list<detail::OutputFile> files;
  for (const Export& file : exports) {
    files.emplace_back(file.path).write(file.text);
    files.back().close();
  }
  for (detail::OutputFile& file : files) file.commit();
}

}  // namespace

Exit report_verb(const Arguments& arguments) {
  const Settings settings(arguments);
  std::vector<Export> exports = exports_of(arguments);
  if (arguments.runs && !arguments.profile)
    detail::fail(ErrorKind::bad_argument, "--runs needs --profile");
  std::optional<Report> report;
  std::optional<Program> program;
  std::vector<NamedTensor> inputs;
  if (is_program_file(arguments.model)) {
    if (exports.front().flag != "--trace") {
      detail::fail(ErrorKind::bad_argument, arguments.model,
                   " is a program, which has no graph; give its model, or only --trace");
    }
    detail::keep_outputs_as_private_as(arguments.model);
    program = load_program(arguments.model, settings.ops);
    check_program_flags(arguments, settings, *program);
    inputs = read_inputs(arguments, *program);
  } else {
    LoadedModel model = load_model(arguments, settings);
    require_bound_inputs(model.graph);
    show_progress("planning");
    program = report.emplace(model.graph, compilation_for(settings, model)).program();
    // Regions that are shown side by side have more inputs than the model.
    if (program->inputs().size() <= model.graph.inputs().size())
      inputs = std::move(model.bindings.inputs);
  }

  constexpr int usual_runs = 9;
  const std::vector<double> seconds = arguments.profile
                                          ? measure_tasks(*program, std::move(inputs), settings,
                                                          arguments.runs.value_or(usual_runs))
                                          : std::vector<double>();
  const ReportOptions options{title_of(arguments.model), seconds};
  std::vector<std::string> paths;
  for (Export& file : exports) {
    file.text = file.flag == "-o"        ? to_html(*report, options)
                : file.flag == "--trace" ? to_trace(*program, options)
                : file.flag == "--dot"   ? to_dot(*report, GraphView::after)
                                         : to_dot(*report, GraphView::before);
    paths.push_back(file.path);
  }
  write_exports(exports);

  const Summary& summary = program->summary();
  if (arguments.json) {
    print(to_text(Json::Object{{"nodes", summary.nodes},
                               {"kernels", summary.kernels},
                               {"tasks", summary.tasks},
                               {"files", Json::list_of(paths)}}));
  } else {
    print(counted(summary.nodes, "node"), " became ", counted(summary.kernels, "kernel"), " in ",
          counted(summary.tasks, "task"), "; wrote ", with_commas(paths));
  }
  return Exit::done;
}

}  // namespace fusile::cli
