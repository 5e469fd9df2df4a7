// The order of kernels, and the variables that it lets them update in place.
#include <algorithm>
#include <iterator>
#include <map>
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
  std::multimap<std::string_view, std::size_t> outputs;
  for (const Port& port : schedule.outputs) outputs.emplace(port.name, outputs.size());
  std::vector<Variable> variables;
  for (std::size_t input = 0; input < schedule.inputs.size(); ++input) {
    const Port& old = schedule.inputs[input];
    for (auto [output, end] = outputs.equal_range("new_" + old.name); output != end; ++output) {
      const Port& updated = schedule.outputs[output->second];
      if (updated.dtype != old.dtype || updated.extents != old.extents) continue;
      variables.push_back({input, output->second});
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
        waiting_(dependencies.size()),
        unblocks_(dependencies.size()),
        users_left_(schedule.storages.size()),
        live_(schedule.storages.size()),
        replaces_(schedule.storages.size()) {
    for (std::size_t kernel = 0; kernel < schedule.kernels.size(); ++kernel) {
      auto& tensors = tensors_[kernel];
      for (const auto& place : schedule.kernels[kernel].places) tensors.push_back(place.tensor);
      std::sort(tensors.begin(), tensors.end());
      tensors.erase(std::unique(tensors.begin(), tensors.end()), tensors.end());
      for (const std::size_t tensor : tensors) ++users_left_[tensor];
    }
    for (std::size_t step = 0; step < dependencies.size(); ++step) {
      waiting_[step] = dependencies[step].size();
      for (const std::size_t earlier : dependencies[step]) unblocks_[earlier].push_back(step);
      if (waiting_[step] == 0) release(step);
    }
    pass_on();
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
      done_.push_back(kernel);
      pass_on();
    }
    return order;
  }

 private:
  /// A join is done as soon as it waits for nothing.
  void release(std::size_t step) {
    if (step < tensors_.size()) {
      ready_.insert(step);
    } else {
      done_.push_back(step);
    }
  }

  void pass_on() {
    while (!done_.empty()) {
      const std::size_t step = done_.back();
      done_.pop_back();
      for (const std::size_t later : unblocks_[step]) {
        if (--waiting_[later] == 0) release(later);
      }
    }
  }

  [[nodiscard]] bool uses(std::size_t kernel, std::size_t tensor) const {
    return std::binary_search(tensors_[kernel].begin(), tensors_[kernel].end(), tensor);
  }

  [[nodiscard]] std::pair<Bytes, Bytes> effect(std::size_t kernel) const {
    Bytes added = 0;
    Bytes freed = 0;
    for (const std::size_t tensor : tensors_[kernel]) {
      const Storage& storage = schedule_.storages[tensor];
      if (storage.region != MemoryRegion::data) continue;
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
  std::vector<SmallVector<std::size_t, 3>> tensors_;  ///< Of each kernel, sorted.
  std::vector<std::size_t> waiting_;
  std::vector<SmallVector<std::size_t, 1>> unblocks_;
  std::vector<std::size_t> users_left_;
  std::vector<bool> live_;
  std::vector<std::optional<std::size_t>> replaces_;
  std::set<std::size_t> ready_;
  std::vector<std::size_t> done_;  ///< Steps whose followers have yet to be told.
};

bool updates_tile_by_tile(const ScheduledKernel& kernel, std::size_t old, std::size_t updated) {
  const auto position = [&](std::size_t tensor) {
    const auto found = std::find_if(kernel.places.begin(), kernel.places.end(),
                                    [&](const auto& place) { return place.tensor == tensor; });
    return static_cast<std::size_t>(found - kernel.places.begin());
  };
  // Whether cores share a reduction, and so zero the result first, is not known yet.
  const KernelBody& body = kernel.body();
  return body.anchor != body.steps.size() - 1 &&
         can_write_over(body, kernel.arguments(), position(updated), position(old));
}

/// `users` lists the kernels that use each tensor, in order.
bool can_overwrite(const Schedule& schedule, std::span<const std::vector<std::size_t>> users,
                   std::size_t old, std::size_t updated) {
  std::vector<std::size_t> either;
  std::set_union(users[old].begin(), users[old].end(), users[updated].begin(), users[updated].end(),
                 std::back_inserter(either));
  bool overwritten = false;
  for (const std::size_t user : either) {
    const ScheduledKernel& kernel = schedule.kernels[user];
    bool reads = false;
    bool writes = false;
    for (std::size_t index = 0; index < kernel.places.size(); ++index) {
      const std::size_t tensor = kernel.places[index].tensor;
      reads = reads || tensor == old;
      writes = writes || (tensor == updated && (*kernel.views)[index].written);
    }
    if (reads && (overwritten || (writes && !updates_tile_by_tile(kernel, old, updated))))
      return false;
    overwritten = overwritten || writes;
  }
  return true;
}

void keep_variables(Schedule& schedule, std::span<const Variable> variables, KernelMaker& maker) {
  std::vector<std::vector<std::size_t>> users(schedule.storages.size());
  for (std::size_t kernel = 0; kernel < schedule.kernels.size(); ++kernel) {
    for (const auto& place : schedule.kernels[kernel].places) {
      std::vector<std::size_t>& list = users[place.tensor];
      if (list.empty() || list.back() != kernel) list.push_back(kernel);
    }
  }
  for (const Variable& variable : variables) {
    const Port& input = schedule.inputs[variable.input];
    Port& output = schedule.outputs[variable.output];
    const Storage updated{MemoryRegion::variable, 0, input.size(), std::nullopt, input.tensor};
    schedule.storages[input.tensor] = {MemoryRegion::variable, 0, input.size()};
    if (can_overwrite(schedule, users, input.tensor, output.tensor)) {
      schedule.storages[output.tensor] = updated;
      continue;
    }
    // The old value is needed for too long, so the new one waits in the arena until the end.
    schedule.storages[output.tensor] = {MemoryRegion::data, 0, input.size()};
    const Extents extents{element_count(output.extents)};
    const Argument from{output.tensor, {}, output.dtype, {{0}, extents}, {1}};
    Argument to = from;
    to.tensor = output.tensor = schedule.storages.size();
    schedule.storages.push_back(updated);
    schedule.kernels.push_back(maker.copy(from, to, NodeId::none));
  }
}

}  // namespace

void order_kernels(Schedule& schedule, std::span<const std::vector<std::size_t>> dependencies,
                   bool variables, KernelMaker& maker) {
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
  if (!found.empty()) keep_variables(schedule, found, maker);
}

}  // namespace fusile::detail
