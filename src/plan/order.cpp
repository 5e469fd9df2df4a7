// The order of kernels, and the variables that it lets them update in place.
#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "fusile/fusion/schedule.hpp"

namespace fusile::detail {
namespace {

struct Variable {
  std::size_t input;
  std::size_t output;
};

std::vector<Variable> find_variables(const Schedule& schedule) {
  std::vector<Variable> variables;
  for (std::size_t input = 0; input < schedule.inputs.size(); ++input) {
    const Port& old = schedule.inputs[input];
    for (std::size_t output = 0; output < schedule.outputs.size(); ++output) {
      const Port& updated = schedule.outputs[output];
      if (updated.name != "new_" + old.name || updated.dtype != old.dtype ||
          updated.extents != old.extents)
        continue;
      variables.push_back({input, output});
      break;
    }
  }
  return variables;
}

struct KernelOrder {
  std::vector<std::size_t> kernels;
  Bytes peak = 0;
};

/// List scheduling: of the kernels that are ready, the earliest, or if `frugal` the one that adds
/// the fewest live bytes.
class ListScheduler {
 public:
  ListScheduler(const Schedule& schedule, std::span<const std::vector<std::size_t>> dependencies,
                std::span<const Variable> variables)
      : schedule_(schedule),
        tensors_(schedule.kernels.size()),
        waiting_(schedule.kernels.size()),
        unblocks_(schedule.kernels.size()),
        users_left_(schedule.storages.size()),
        live_(schedule.storages.size()),
        replaces_(schedule.storages.size()) {
    for (std::size_t kernel = 0; kernel < schedule.kernels.size(); ++kernel) {
      for (const Argument& argument : schedule.kernels[kernel].arguments) {
        if (uses(kernel, argument.tensor)) continue;
        tensors_[kernel].push_back(argument.tensor);
        ++users_left_[argument.tensor];
      }
      waiting_[kernel] = dependencies[kernel].size();
      for (const std::size_t earlier : dependencies[kernel]) unblocks_[earlier].push_back(kernel);
      if (waiting_[kernel] == 0) ready_.insert(kernel);
    }
    for (const Variable& variable : variables) {
      replaces_[schedule.outputs[variable.output].tensor] = schedule.inputs[variable.input].tensor;
    }
  }

  KernelOrder run(bool frugal) {
    KernelOrder order;
    for (Bytes bytes = 0; !ready_.empty();) {
      const std::size_t kernel = pick(frugal);
      ready_.erase(kernel);
      order.kernels.push_back(kernel);
      const auto [added, freed] = effect(kernel);
      order.peak = std::max(order.peak, bytes + added);
      bytes += added - freed;
      for (const std::size_t tensor : tensors_[kernel]) {
        live_[tensor] = true;
        --users_left_[tensor];
      }
      for (const std::size_t later : unblocks_[kernel]) {
        if (--waiting_[later] == 0) ready_.insert(later);
      }
    }
    return order;
  }

 private:
  [[nodiscard]] bool uses(std::size_t kernel, std::size_t tensor) const {
    return std::find(tensors_[kernel].begin(), tensors_[kernel].end(), tensor) !=
           tensors_[kernel].end();
  }

  [[nodiscard]] std::pair<Bytes, Bytes> effect(std::size_t kernel) const {
    Bytes added = 0;
    Bytes freed = 0;
    for (const std::size_t tensor : tensors_[kernel]) {
      const Storage& storage = schedule_.storages[tensor];
      if (storage.region != Region::data) continue;
      added += live_[tensor] ? 0 : storage.size;
      freed += users_left_[tensor] == 1 ? storage.size : 0;
    }
    return {added, freed};
  }

  /// Whether the kernel updates a variable whose old value another kernel has yet to read.
  [[nodiscard]] bool is_premature(std::size_t kernel) const {
    return std::any_of(tensors_[kernel].begin(), tensors_[kernel].end(), [&](std::size_t tensor) {
      const std::optional<std::size_t> old = replaces_[tensor];
      return old && users_left_[*old] > (uses(kernel, *old) ? 1U : 0U);
    });
  }

  [[nodiscard]] std::size_t pick(bool frugal) const {
    // Looking further would make wide graphs quadratic.
    constexpr int most_candidates = 64;
    std::tuple best{true, INT64_MAX, *ready_.begin()};
    int candidates = 0;
    for (auto kernel = ready_.begin(); kernel != ready_.end() && candidates++ < most_candidates;
         ++kernel) {
      const auto [added, freed] = effect(*kernel);
      best = std::min(best, std::tuple{is_premature(*kernel), frugal ? added - freed : 0, *kernel});
    }
    return std::get<2>(best);
  }

  const Schedule& schedule_;
  std::vector<std::vector<std::size_t>> tensors_;
  std::vector<std::size_t> waiting_;
  std::vector<std::vector<std::size_t>> unblocks_;
  std::vector<std::size_t> users_left_;
  std::vector<bool> live_;
  std::vector<std::optional<std::size_t>> replaces_;
  std::set<std::size_t> ready_;
};

bool updates_tile_by_tile(const ScheduledKernel& kernel, std::size_t old, std::size_t updated) {
  const auto position = [&](std::size_t tensor) {
    const auto found =
        std::find_if(kernel.arguments.begin(), kernel.arguments.end(),
                     [&](const Argument& argument) { return argument.tensor == tensor; });
    return static_cast<std::size_t>(found - kernel.arguments.begin());
  };
  // Whether cores share a reduction, and so zero the result first, is not known yet.
  const KernelBody& body = kernel.group.body;
  return body.anchor != body.steps.size() - 1 &&
         can_write_over(body, kernel.arguments, position(updated), position(old));
}

bool can_overwrite(const Schedule& schedule, std::size_t old, std::size_t updated) {
  bool overwritten = false;
  for (const ScheduledKernel& kernel : schedule.kernels) {
    bool reads = false;
    bool writes = false;
    for (const Argument& argument : kernel.arguments) {
      reads = reads || argument.tensor == old;
      writes = writes || (argument.tensor == updated && argument.written);
    }
    if (reads && (overwritten || (writes && !updates_tile_by_tile(kernel, old, updated))))
      return false;
    overwritten = overwritten || writes;
  }
  return true;
}

void keep_variables(Schedule& schedule, std::span<const Variable> variables) {
  std::vector<ScheduledKernel> copies;
  for (const Variable& variable : variables) {
    const Port& input = schedule.inputs[variable.input];
    Port& output = schedule.outputs[variable.output];
    const Storage updated{Region::variable, 0, input.size(), std::nullopt, input.tensor};
    schedule.storages[input.tensor] = {Region::variable, 0, input.size()};
    if (can_overwrite(schedule, input.tensor, output.tensor)) {
      schedule.storages[output.tensor] = updated;
      continue;
    }
    // The old value is needed for too long, so the new one waits in the arena until the end.
    schedule.storages[output.tensor] = {Region::data, 0, input.size()};
    const Extents extents{element_count(output.extents)};
    const Argument from{output.tensor, {}, output.dtype, {{0}, extents}, {1}};
    Argument to = from;
    to.tensor = output.tensor = schedule.storages.size();
    to.written = true;
    schedule.storages.push_back(updated);
    copies.push_back({{{}, {}, copy_body(output.dtype, extents)}, {from, to}});
  }
  for (ScheduledKernel& copy : copies) schedule.kernels.push_back(std::move(copy));
}

}  // namespace

void order_kernels(Schedule& schedule, std::span<const std::vector<std::size_t>> dependencies,
                   bool variables) {
  const std::vector<Variable> found =
      variables ? find_variables(schedule) : std::vector<Variable>();
  ListScheduler scheduler(schedule, dependencies, found);
  const KernelOrder frugal = ListScheduler(scheduler).run(true);
  const KernelOrder plain = scheduler.run(false);
  std::vector<ScheduledKernel> kernels;
  kernels.reserve(schedule.kernels.size());
  for (const std::size_t kernel : (frugal.peak < plain.peak ? frugal : plain).kernels) {
    kernels.push_back(std::move(schedule.kernels[kernel]));
  }
  schedule.kernels = std::move(kernels);
  keep_variables(schedule, found);
}

}  // namespace fusile::detail
