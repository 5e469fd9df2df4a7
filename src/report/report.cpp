#include "fusile/compile/report.hpp"

#include <utility>

#include "../support/file.hpp"
#include "findings.hpp"
#include "fusile/compile/generic.hpp"
#include "fusile/graph/fold.hpp"

namespace fusile {
namespace {

void save_text(const std::filesystem::path& path, const std::string& text) {
  detail::OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace

Report::Report(const Graph& graph, const Compilation& compilation) {
  using namespace detail::reporting;
  const Graph bound = fold_constants(bind_inputs(graph, compilation.options.bindings));
  require_static_inputs(bound);
  if (const std::optional<Graph> parts = detail::side_by_side(bound, compilation)) {
    const std::optional<Graph> sized = detail::at_usual_sizes(*parts);
    if (!sized) detail::fail(ErrorKind::unsupported, "no usual size suits all of its regions");
    Compilation unbound = compilation;
    unbound.options.bindings = {};
    findings_ = Report(*sized, unbound).findings_;
    return;
  }
  const detail::Observed observed(graph, compilation);
  Findings findings{observed.program()};
  findings.kernels = tasks_by_kernel(findings.program);
  draw_model(bound, findings);
  draw_kernels(findings);
  follow_patterns(bound, compilation, observed, findings);
  for (std::size_t kernel = 0; kernel < findings.kernels.size(); ++kernel)
    findings.choices.push_back(
        observed.choice_for(findings.task_of(kernel)).value_or(PlanExplanation::Choice()));
  findings_ = std::make_shared<const Findings>(std::move(findings));
}

const Program& Report::program() const { return findings_->program; }

Report make_report(const Target& target, const Graph& graph,
                   const pattern::PatternList<Graph>& patterns, const CompileOptions& options) {
  return {graph, {target, patterns, options}};
}

Report make_report(std::string_view target, const Graph& graph, const CompileOptions& options) {
  return {graph, detail::builtin_compilation(target, options)};
}

void save_html(const std::filesystem::path& path, const Report& report,
               const ReportOptions& options) {
  save_text(path, to_html(report, options));
}

void save_dot(const std::filesystem::path& path, const Report& report, GraphView view) {
  save_text(path, to_dot(report, view));
}

void save_trace(const std::filesystem::path& path, const Program& program,
                const ReportOptions& options) {
  save_text(path, to_trace(program, options));
}

}  // namespace fusile
