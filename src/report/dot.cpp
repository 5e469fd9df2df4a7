#include "findings.hpp"

namespace fusile {
namespace detail::reporting {
namespace {

/// A line for the inside of a quoted label, shortened if it is long.
std::string dot_line(std::string_view name) {
  // Graphviz refuses a string of more than 16 KiB, and a far shorter one already spoils the layout.
  constexpr std::size_t longest = 120;
  std::string text;
  std::size_t characters = 0;
  for (const char letter : printable(name)) {
    const bool continues = static_cast<unsigned char>(letter) >> 6U == 2;
    if (!continues && ++characters > longest) return text + "...";
    if (letter == '"' || letter == '\\') text += '\\';
    text += letter;
    if (letter == '&') text += "amp;";  // Graphviz decodes entities in plain labels too.
  }
  return text;
}

/// Identifiers are numbers, so a name only ever stands in a label.
std::string dot_vertex(const std::vector<Vertex>& vertices, std::size_t index,
                       const std::string& note, const std::string& style) {
  const Vertex& vertex = vertices[index];
  return join_text("  n", index, " [label=\"", dot_line(vertex.label), "\\n", dot_line(vertex.name),
                   "\\n", dot_line(vertex.type), note.empty() ? "" : "\\n", dot_line(note), '"',
                   style, "];\n");
}

std::string dot_fill(const Findings& findings, std::size_t kernel) {
  return join_text(", fillcolor=\"", colour_of(findings, kernel), '"');
}

/// The scope's pattern or why the kernel falls back, and its slices.
std::string dot_note(const Task& task) {
  const std::string note = task.fallback_reason.empty()
                               ? task.pattern
                               : join_text(task.kernel->kind, ": ", task.fallback_reason);
  return task.slices > 1 ? join_text(note, note.empty() ? "" : ", ", task.slices, " slices") : note;
}

/// A node that several kernels share is drawn in the first.
std::string dot_nodes(const Findings& findings) {
  std::string text;
  std::vector<Indices> members(findings.kernels.size());
  for (std::size_t node = 0; node < findings.node_count; ++node) {
    const Indices& kernels = findings.before[node].twins;
    if (kernels.empty()) {
      text += dot_vertex(findings.before, node, {}, ", style=\"rounded,dashed\"");
    } else {
      members[kernels.front()].push_back(node);
    }
  }
  for (std::size_t kernel = 0; kernel < members.size(); ++kernel) {
    const std::string note = dot_note(findings.task_of(kernel));
    const bool boxed = members[kernel].size() > 1;
    if (boxed)
      text += join_text("  subgraph cluster_", kernel, " {\n    label=\"", dot_line(note), "\";\n");
    for (const std::size_t node : members[kernel]) {
      text += boxed ? "  " : "";
      text += dot_vertex(findings.before, node, boxed ? "" : note, dot_fill(findings, kernel));
    }
    if (boxed) text += "  }\n";
  }
  return text;
}

std::string dot_kernels(const Findings& findings) {
  std::string text;
  for (std::size_t kernel = 0; kernel < findings.kernels.size(); ++kernel) {
    text += dot_vertex(findings.after, kernel, dot_note(findings.task_of(kernel)),
                       dot_fill(findings, kernel));
  }
  return text;
}

}  // namespace
}  // namespace detail::reporting

std::string to_dot(const Report& report, GraphView view) {
  using namespace detail::reporting;
  const Findings& findings = Findings::of(report);
  const bool before = view == GraphView::before;
  std::string text = detail::join_text(
      "digraph ", before ? "before" : "after",
      " {\n"
      "  graph [fontname=\"Helvetica\", fontsize=10, labeljust=l, style=rounded, color=gray60, "
      "newrank=true, ranksep=0.3];\n"
      "  node [fontname=\"Helvetica\", fontsize=10, shape=box, style=\"rounded,filled\", "
      "fillcolor=white];\n",
      before ? dot_nodes(findings) : dot_kernels(findings));
  const std::vector<Vertex>& vertices = before ? findings.before : findings.after;
  for (std::size_t port = before ? findings.node_count : findings.kernels.size();
       port < vertices.size(); ++port)
    text += dot_vertex(vertices, port, {}, ", style=bold");
  for (std::size_t index = 0; index < vertices.size(); ++index) {
    for (const std::size_t source : vertices[index].sources)
      text += detail::join_text("  n", source, " -> n", index, ";\n");
  }
  return text + "}\n";
}

}  // namespace fusile
