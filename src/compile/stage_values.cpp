// What can be done with the values that pass between stages.
#include <algorithm>
#include <utility>

#include "fusile/compile/stages.hpp"
#include "fusile/graph/dump.hpp"

namespace fusile {
namespace {

using detail::join_text;
using detail::printable;

std::string members_text(const Graph& graph, std::span<const NodeId> members) {
  std::string text;
  for (const NodeId node : members) {
    text += join_text("  ", graph.op(node).key.name, " : ", graph.type(graph.result(node)), "  # ",
                      graph.label(node), '\n');
  }
  return text;
}

std::string by_pattern(std::string_view pattern) {
  return pattern.empty() ? "" : " by " + printable(pattern);
}

}  // namespace

std::vector<std::span<const NodeId>> Timetable::kernels() const {
  std::vector<std::span<const NodeId>> all;
  all.reserve(schedule.kernels.size());
  for (const detail::ScheduledKernel& kernel : schedule.kernels)
    all.emplace_back(kernel.group.members);
  return all;
}

void Timetable::swap_with_next(std::size_t kernel) {
  if (tiled || kernel + 1 >= schedule.kernels.size())
    detail::fail(ErrorKind::bad_argument, "kernel ", kernel,
                 " is tiled already, or has none after it");
  // A variable's new value lies where its old one does.
  const auto place = [&](const Argument& argument) {
    return schedule.storages[argument.tensor].overwrites.value_or(argument.tensor);
  };
  const std::vector<Argument> later = schedule.kernels[kernel + 1].arguments();
  for (const Argument& first : schedule.kernels[kernel].arguments()) {
    const auto clashes = [&](const Argument& second) {
      return (first.written || second.written) && place(first) == place(second);
    };
    if (std::ranges::any_of(later, clashes))
      detail::fail(ErrorKind::bad_argument, "kernels ", kernel, " and ", kernel + 1,
                   " cannot change places: one writes what the other uses");
  }
  std::swap(schedule.kernels[kernel], schedule.kernels[kernel + 1]);
}

std::string to_string(const Draft& draft) { return to_string(draft.graph); }

std::string to_string(const Grouping& grouping) {
  const Graph& graph = grouping.draft->graph;
  std::string text;
  for (const FusedScope& scope : grouping.scopes)
    text += join_text("scope", by_pattern(scope.pattern), '\n', members_text(graph, scope.nodes));
  for (const RefusedScope& scope : grouping.refused)
    text += join_text("no scope", by_pattern(scope.pattern), " at ", graph.label(scope.anchor),
                      ": ", scope.reason, '\n');
  return text;
}

std::string to_string(const Timetable& timetable) {
  const detail::Schedule& schedule = timetable.schedule;
  std::string text;
  for (std::size_t index = 0; const detail::ScheduledKernel& kernel : schedule.kernels) {
    text += join_text(index++, ": ", kernel.body().kind,
                      kernel.group.members.empty() ? " copy" : " kernel",
                      by_pattern(kernel.group.pattern), '\n',
                      members_text(timetable.draft->graph, kernel.group.members));
  }
  for (std::size_t index = 0; const Task& task : schedule.tasks) {
    text +=
        join_text("task of kernel ", schedule.launches[index++].kernel, " at ", task.origin, ": ",
                  task.kernel->signature, ", ", detail::size_text(task.dram_bytes), " off chip\n");
  }
  return text;
}

}  // namespace fusile
