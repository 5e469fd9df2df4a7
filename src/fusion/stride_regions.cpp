#include <algorithm>

#include "fusile/fusion/stride.hpp"
#include "fusile/pattern/scopes.hpp"

namespace fusile::detail {
namespace {

bool names_axis(const matching::Syntax& syntax, pattern::Axis axis) {
  return (syntax.head->kind == matching::Kind::node_test && syntax.head->high == axis_mark(axis)) ||
         std::any_of(syntax.children, syntax.children + syntax.child_count,
                     [&](const matching::Syntax* child) { return names_axis(*child, axis); });
}

std::vector<pattern::Axis> named_axes(const pattern::PatternInfo& stride) {
  using enum pattern::Axis;
  const auto names = [&](pattern::Axis axis) {
    return names_axis(*stride.description->match, axis);
  };
  const bool by_samples = names(batch) || !(names(rows) || names(channels) || names(sequence));
  std::vector<pattern::Axis> axes;
  if (by_samples) axes.push_back(batch);
  if (by_samples || names(rows)) axes.push_back(rows);
  if (names(sequence)) axes.push_back(sequence);
  if (names(channels)) axes.push_back(channels);
  return axes;
}

}  // namespace

StrideRegions find_stride_regions(const Schedule& schedule, const Graph& graph,
                                  const pattern::PatternList<Graph>& patterns,
                                  const pattern::PatternInfo& stride) {
  std::vector<NodeId> nodes;
  // Where each kernel's members start among them. A copy has none, and goes with its neighbours.
  std::vector<std::size_t> starts{0};
  for (const ScheduledKernel& kernel : schedule.kernels) {
    nodes.insert(nodes.end(), kernel.group.members.begin(), kernel.group.members.end());
    starts.push_back(nodes.size());
  }
  StrideRegions regions{.match_of = std::vector<std::size_t>(schedule.kernels.size()),
                        .axes = named_axes(stride)};
  for (const std::span<const NodeId> run :
       pattern::ScopeFinder(graph, patterns).runs(stride, nodes)) {
    const auto first = static_cast<std::size_t>(run.data() - nodes.data());
    ++regions.matches;
    for (std::size_t kernel =
             std::lower_bound(starts.begin(), starts.end(), first) - starts.begin();
         kernel < schedule.kernels.size() && starts[kernel + 1] <= first + run.size(); ++kernel) {
      if (regions.match_of[kernel] == 0) regions.match_of[kernel] = regions.matches;
    }
  }
  return regions;
}

}  // namespace fusile::detail
