#include "placements.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "fusile/compile/generic.hpp"

namespace fusile::driver {
namespace {

class Placer {
 public:
  Placer(const onnx::Model& model, Compilation compilation, const OpSet& ops,
         const std::vector<bool>& refused)
      : model_(model),
        compilation_(std::move(compilation)),
        ops_(ops),
        bindings_(std::exchange(compilation_.options.bindings, {})) {
    // Only the verdicts are wanted of this plan.
    CompileOptions& options = compilation_.options;
    options.on_warning = nullptr;
    options.cache_dir.clear();
    options.debug_level = 0;
    options.auto_tune = false;
    options.planning = Planning::quick;
    options.bindings = {.shapes = bindings_.shapes, .inputs = bindings_.inputs};
    for (auto& [name, op, refusal] : model.nodes(ops)) {
      const bool unread = !refusal.empty() || (!refused.empty() && refused[nodes_.size()]);
      nodes_.push_back({std::move(name), std::move(op),
                        unread ? Placement::nowhere : Placement::device, std::move(refusal)});
    }
  }

  std::vector<PlacedNode> run() && {
    // Each attempt finds one fault, so a model that is full of them is given up.
    constexpr int most_attempts = 256;
    for (int attempt = 1;; ++attempt) {
      std::vector<bool> left_out;
      left_out.reserve(nodes_.size());
      for (const PlacedNode& node : nodes_) left_out.push_back(node.placement != Placement::device);
      const onnx::Model part = model_.without(left_out, bindings_);
      for (std::size_t index = 0; index < nodes_.size(); ++index) {
        if (left_out[index])
          demote(nodes_[index], Placement::unknown, "the model states no rank for an operand");
      }
      if (std::ranges::count(left_out, false) == 0) break;
      bool is_read = false;
      try {
        const Graph graph = part.graph(bindings_, ops_);
        is_read = true;
        if (!is_cpu(compilation_.target)) note_host_work(plan(graph));
        break;
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::bad_file ||
            (!is_read && error.kind() == ErrorKind::bad_argument && error.node().empty()))
          throw;
        if (!blame(error, is_read, attempt == most_attempts)) break;
      }
    }
    return std::move(nodes_);
  }

 private:
  static void demote(PlacedNode& node, Placement placement, std::string_view reason) {
    if (node.placement != Placement::device) return;
    node.placement = placement;
    node.reason = reason;
  }

  /// The node that a name in the part comes from.
  PlacedNode* source_of(std::string_view name) {
    std::size_t index = nodes_.size();
    if (name.starts_with('#')) std::from_chars(name.data() + 1, name.data() + name.size(), index);
    return index < nodes_.size() ? &nodes_[index] : nullptr;
  }

  /// Whether one node was at fault, so that the rest are worth another attempt.
  bool blame(const Error& error, bool is_read, bool is_last) {
    std::string_view cause = error.what();
    if (!error.node().empty()) cause.remove_prefix(cause.find(": ") + 2);
    PlacedNode* node = source_of(error.node());
    if (node != nullptr && node->placement == Placement::device && !is_last) {
      // A shape that breaks a rule only while planning is one of those that were made up.
      const bool is_guess = is_read && error.kind() == ErrorKind::bad_graph;
      demote(*node, is_guess ? Placement::unknown : Placement::nowhere, cause);
      return true;
    }
    for (PlacedNode& any : nodes_) demote(any, Placement::nowhere, cause);
    return false;
  }

  [[nodiscard]] Program plan(const Graph& graph) const {
    const std::optional<Graph> sized = detail::at_usual_sizes(graph);
    return sized ? detail::plan(*sized, compilation_)
                 : detail::plan_ranges(graph, {}, compilation_);
  }

  void note_host_work(std::span<const std::string> origins, std::string_view reason) {
    for (const std::string& name : origins) {
      if (PlacedNode* node = source_of(name)) demote(*node, Placement::host, reason);
    }
  }

  void note_host_work(const Program& program) {
    if (program.flow() == nullptr) {
      for (const Task& task : program.tasks()) {
        if (task.kernel->kind == KernelKind::host)
          note_host_work(task.origins, task.fallback_reason);
      }
      return;
    }
    for (const Flow::Region& region : program.flow()->regions) {
      if (region.program) note_host_work(*region.program);
      if (region.kind != Flow::Region::Kind::host) continue;
      for (const NodeId node : region.graph->sorted_nodes())
        note_host_work(region.graph->origins(node), "it gives a size");
    }
  }

  const onnx::Model& model_;
  Compilation compilation_;
  const OpSet& ops_;
  Bindings bindings_;
  std::vector<PlacedNode> nodes_;
};

}  // namespace

std::vector<PlacedNode> place_nodes(const onnx::Model& model, Compilation compilation,
                                    const OpSet& ops, const std::vector<bool>& refused) {
  return Placer(model, std::move(compilation), ops, refused).run();
}

}  // namespace fusile::driver
