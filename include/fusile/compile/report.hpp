#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "fusile/compile/compile.hpp"

// Plans for people to look at. Names may be any bytes: in each format they stay text, with control
// characters and invalid UTF-8 shown as `\xNN`.
namespace fusile {

namespace detail::reporting {
struct Findings;
}  // namespace detail::reporting

/// A program, with the graph that it came from and what each pattern did. It is immutable, cheap to
/// copy, and keeps no reference to the graph.
class Report {
 public:
  /// Use `make_report`.
  Report(const Graph& graph, const Compilation& compilation);

  /// What `compile` gives for the same arguments.
  [[nodiscard]] const Program& program() const;

 private:
  friend struct detail::reporting::Findings;
  std::shared_ptr<const detail::reporting::Findings> findings_;
};

/// These take the arguments of `compile`, and throw what it throws.
template <Hardware Chip>
[[nodiscard]] Report make_report(const Graph& graph, const pattern::PatternList<Graph>& patterns,
                                 const CompileOptions& options = {}) {
  return {graph, compilation_for<Chip>(patterns, options)};
}

template <Hardware Chip, pattern::SetOfPatterns Set>
[[nodiscard]] Report make_report(const Graph& graph, const CompileOptions& options = {}) {
  return make_report<Chip>(graph, pattern::PatternList<Graph>(Set{}), options);
}

template <Hardware Chip>
[[nodiscard]] Report make_report(const Graph& graph, const CompileOptions& options = {}) {
  return make_report<Chip>(graph, detail::default_patterns(options), options);
}

[[nodiscard]] Report make_report(const Target& target, const Graph& graph,
                                 const pattern::PatternList<Graph>& patterns,
                                 const CompileOptions& options = {});

[[nodiscard]] inline Report make_report(std::string_view target, const Graph& graph,
                                        const pattern::PatternList<Graph>& patterns,
                                        const CompileOptions& options = {}) {
  return {graph, detail::builtin_compilation(target, patterns, options)};
}

[[nodiscard]] Report make_report(std::string_view target, const Graph& graph,
                                 const CompileOptions& options = {});

struct ReportOptions {
  std::string title;  ///< Such as the model's name.
  /// A measured time for each of the program's tasks, as `cpu::Executor::task_seconds` gives them.
  /// If empty, times are the cost model's estimates.
  std::span<const double> task_seconds;
};

enum class GraphView : std::uint8_t {
  before,  ///< The model's nodes, boxed by kernel.
  after,   ///< The kernels.
};

/// One page that loads nothing else.
[[nodiscard]] std::string to_html(const Report& report, const ReportOptions& options = {});

/// Graphviz source, coloured by scope.
[[nodiscard]] std::string to_dot(const Report& report, GraphView view = GraphView::after);

/// The tasks in the Chrome trace format, which Perfetto opens, with a track for each stream.
[[nodiscard]] std::string to_trace(const Program& program, const ReportOptions& options = {});

/// These replace the file only once all of it is written.
void save_html(const std::filesystem::path& path, const Report& report,
               const ReportOptions& options = {});
void save_dot(const std::filesystem::path& path, const Report& report,
              GraphView view = GraphView::after);
void save_trace(const std::filesystem::path& path, const Program& program,
                const ReportOptions& options = {});

}  // namespace fusile
