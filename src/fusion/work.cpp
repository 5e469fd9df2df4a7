#include "fusile/fusion/work.hpp"

#include <algorithm>
#include <bit>
#include <range/v3/algorithm/find.hpp>
#include <range/v3/algorithm/sort.hpp>
#include <tuple>

namespace fusile::detail {

Work::Work(CutTable& table, std::size_t kernel, const Cutting& cutting, const LevelRoom& room,
           Bytes bundle_alignment)
    : kernel_(&table.schedule().kernels[kernel]) {
  choose_typical_slices(table, kernel, cutting);
  const auto& places = kernel_->places;
  const std::vector<Argument>& views = *kernel_->views;
  std::vector<Operand> constants;
  for (std::size_t index = 0; index < places.size(); ++index) {
    Operand operand = measure(index, room);
    const Storage& storage = table.schedule().storages[operand.tensor];
    const bool on_chip = can_lie_on_chip(kernel_->body(), index);
    all_ |= operand.bits;
    if (!on_chip) never_on_chip_ |= operand.bits;
    // A task finds all of a tensor in one place, so only arguments that are alike can be staged.
    bool alone = true;
    for (std::size_t other = 0; other < places.size(); ++other) {
      if (other == index || places[other].tensor != operand.tensor) continue;
      const auto access = [&](std::size_t at) {
        const Buffer& buffer = kernel_->body().buffers[kernel_->body().transfers[at].buffer];
        return std::tie(buffer.access, buffer.trims);
      };
      alone = alone && can_lie_on_chip(kernel_->body(), other) && !views[other].written &&
              places[other].offset == places[index].offset && access(other) == access(index) &&
              views[other].box == views[index].box &&
              views[other].strides == views[index].strides &&
              views[other].dtype == views[index].dtype;
    }
    if (!on_chip || !alone || operand.written) operand.staging = {};
    const bool is_weight = storage.constant && on_chip && alone;
    std::vector<Operand>& list = is_weight ? constants : operands_;
    const auto twin = ranges::find(list, operand.tensor, &Operand::tensor);
    if (operand.staging.slots != 0 && twin != list.end()) {
      twin->bits |= operand.bits;
      continue;
    }
    list.push_back(operand);
    if (is_weight) bundled_size_ += round_up(storage.size, bundle_alignment);
  }
  activation_count_ = operands_.size();
  for (const Operand& constant : constants) {
    operands_.push_back(constant);
    weights_.bits |= constant.bits;
    weights_.touched += constant.touched;
    weights_.spanned += constant.spanned;
    weights_.staging += constant.staging;
  }
  weight_reads_ = static_cast<double>(weights_.touched) /
                  static_cast<double>(std::max<Bytes>(bundled_size_, 1));
}

void Work::choose_typical_slices(CutTable& table, std::size_t kernel, const Cutting& cutting) {
  if (cutting.band == 0) {
    typical_.push_back({kernel_->body().all(), launches_ = 1});
    return;
  }
  const KernelCut& cut = table.along(cutting.axis)[kernel];
  const std::int64_t band = cut.band_for(cutting.band);
  const std::int64_t turns = ceil_div(cut.extent, band);
  const auto add = [&](std::int64_t turn, std::int64_t count) {
    if (count > 0)
      typical_.push_back(
          {table.slice(cutting.axis, kernel, turn * band, band), count * cut.samples});
  };
  // The first and the last may lose part of a halo, and the last may be short.
  add(0, 1);
  add(turns / 2, turns - 2);
  add(turns - 1, turns > 1 ? 1 : 0);
  launches_ = turns * cut.samples;
}

Work::Operand Work::measure(std::size_t index, const LevelRoom& room) const {
  const KernelBody& body = kernel_->body();
  const Buffer& buffer = body.buffers[body.transfers[index].buffer];
  const Argument& view = (*kernel_->views)[index];
  Operand operand{index, kernel_->places[index].tensor, view.written, argument_bit(index)};
  // Of a table that is read in place, only the tiler knows how much is touched.
  if (runs_on_cores(body.kind) && buffer.memory == Memory::global) return operand;
  for (const auto& [range, count] : typical_) {
    const Box box = buffer.box(range);
    const Bytes span = box == view.box ? view.span().size : view.narrowed(box).span().size;
    Extents read = box.extents;
    for (std::size_t axis = 0; axis < read.size(); ++axis) {
      // Small tiles skip what lies between windows that are far apart.
      const AxisAccess& along = buffer.access[axis];
      if (is_window(along))
        read[axis] = std::min(read[axis], range.extents[along.axis] * along.extent);
    }
    operand.touched += std::min(span, element_count(read) * size_of(view.dtype)) * count;
    operand.spanned += span * count;
    operand.staging = {std::max(operand.staging.units, room.units_for(span)), 1};
  }
  return operand;
}

const std::optional<LaunchCost>& Work::ask(std::uint64_t off_chip,
                                           const CostFunction& tiled) const {
  for (const auto& [bits, answer] : answers_) {
    if (bits == off_chip) return answer;
  }
  std::optional total = LaunchCost{std::vector<Bytes>(kernel_->places.size())};
  for (const auto& [range, count] : typical_) {
    const std::optional<LaunchCost> one = tiled(*kernel_, range, off_chip);
    if (!one) return answers_.emplace_back(off_chip, std::nullopt).second;
    total->loaded_first = one->loaded_first;
    total->cycles += one->cycles * static_cast<double>(count);
    for (std::size_t index = 0; index < one->traffic.size(); ++index)
      total->traffic[index] += one->traffic[index] * count;
  }
  return answers_.emplace_back(off_chip, std::move(total)).second;
}

std::optional<Work::Outcome> Work::cost(const Setting& setting, const Prices& prices,
                                        const CostFunction* tiled) const {
  if ((setting.on_chip & never_on_chip_) != 0) return std::nullopt;
  // If there is room to stage all that it reads from off chip, then each byte moves once.
  Bytes bytes = 0;
  Share staging;
  Outcome outcome{.exact = !prices.timed() && setting.loaded_first == 0};
  const auto add = [&](const Operand& operand) {
    if ((operand.bits & setting.on_chip) != 0) return;
    bytes += operand.touched;
    if (operand.written) return;
    staging += operand.staging;
    outcome.staged |= operand.bits;
    outcome.exact =
        outcome.exact && operand.staging.slots != 0 && operand.spanned == operand.touched;
  };
  for (const Operand& operand : activations()) add(operand);
  if (weights_.bits != 0) add(weights_);
  outcome.cost = prices.of(bytes, launches_);
  outcome.exact = outcome.exact && setting.spare.holds(staging);
  if (outcome.exact || tiled == nullptr) return outcome;
  return cheapest_staging(setting, outcome.cost, prices, *tiled);
}

/// Tries the two largest operands staged and not. Smaller ones take what room is left.
std::optional<Work::Outcome> Work::cheapest_staging(const Setting& setting, double least,
                                                    const Prices& prices,
                                                    const CostFunction& tiled) const {
  SmallVector<const Operand*, 12> stageable;
  for (const Operand& operand : operands_) {
    if ((operand.bits & setting.on_chip) == 0 && operand.staging.slots != 0)
      stageable.push_back(&operand);
  }
  ranges::sort(stageable, std::greater(),
               [](const Operand* operand) { return std::pair(operand->touched, operand->index); });
  std::optional<Outcome> best;
  const std::size_t choices = std::min<std::size_t>(stageable.size(), 2);
  for (unsigned skipped = 0; skipped < (1U << choices) && (!best || best->cost > least);
       ++skipped) {
    Outcome outcome;
    Share left = setting.spare;
    bool possible = true;
    for (std::size_t rank = 0; rank < stageable.size(); ++rank) {
      if (rank < choices && ((skipped >> rank) & 1U) != 0) continue;
      const bool fits = left.holds(stageable[rank]->staging);
      possible = possible && (fits || rank >= choices);
      if (!fits) continue;
      left = left - stageable[rank]->staging;
      outcome.staged |= stageable[rank]->bits;
    }
    if (!possible) continue;
    const std::optional<LaunchCost>& answer = ask(all_ & ~setting.on_chip & ~outcome.staged, tiled);
    if (!answer || (setting.loaded_first & ~answer->loaded_first) != 0) continue;
    Bytes bytes = 0;
    for (const Operand& operand : operands_) {
      if ((operand.bits & setting.on_chip) != 0) continue;
      Bytes streamed = answer->traffic[operand.index];
      for (std::uint64_t twins = operand.bits & (operand.bits - 1); twins != 0; twins &= twins - 1)
        streamed += answer->traffic[std::countr_zero(twins)];
      bytes +=
          (operand.bits & outcome.staged) != 0 ? std::min(streamed, operand.spanned) : streamed;
    }
    outcome.cost = prices.of(bytes, launches_, answer->cycles);
    if (!best || outcome.cost < best->cost) best = outcome;
  }
  return best;
}

}  // namespace fusile::detail
