#include <algorithm>
#include <utility>

#include "../support/memo_key.hpp"
#include "atoms.hpp"
#include "fusile/fusion/schedule.hpp"
#include "fusile/tiling/tilers.hpp"

namespace fusile::detail {

Argument ScheduledKernel::argument(std::size_t index) const {
  Argument placed = (*views)[index];
  placed.tensor = places[index].tensor;
  placed.address.offset = places[index].offset;
  return placed;
}

std::vector<Argument> ScheduledKernel::arguments() const {
  std::vector<Argument> placed;
  placed.reserve(places.size());
  for (std::size_t index = 0; index < places.size(); ++index) placed.push_back(argument(index));
  return placed;
}

ScheduledKernel KernelMaker::make(Group group, std::span<const Argument> arguments, NodeId node) {
  ScheduledKernel kernel{.group = std::move(group), .node = node};
  key_.clear();
  for (const Argument& argument : arguments) {
    kernel.places.push_back({argument.tensor, argument.address.offset});
    add_to_key(key_, argument.dtype, argument.written);
    add_list_to_key(key_, argument.box.origin);
    add_list_to_key(key_, argument.box.extents);
    add_list_to_key(key_, argument.strides);
    add_list_to_key(key_, argument.blocks);
  }
  auto& shared = views_[key_];
  if (!shared) {
    std::vector views(arguments.begin(), arguments.end());
    for (Argument& view : views) {
      view.tensor = 0;
      view.address = {};
    }
    shared = std::make_shared<const std::vector<Argument>>(std::move(views));
  }
  kernel.views = shared;
  return kernel;
}

ScheduledKernel KernelMaker::copy(const Argument& from, const Argument& to, NodeId node) {
  key_.clear();
  const std::optional<AtomRows> rows = atom_rows(from, to, *target_);
  add_to_key(key_, to.dtype, rows ? rows->multiple : 0, rows ? rows->axis.value_or(SIZE_MAX) : 0);
  add_list_to_key(key_, to.box.extents);
  SharedBody& shared = copies_[key_];
  if (!shared && !rows)
    shared =
        std::make_shared<const KernelBody>(untiled_copy_body(to.dtype, to.box.extents, *target_));
  if (!shared) {
    KernelBody body = copy_body(to.dtype, to.box.extents);
    if (rows->axis) {
      Layout& layout = body.buffers.front().layout = row_major(to.strides.size());
      const auto innermost = layout.begin() + static_cast<std::ptrdiff_t>(*rows->axis);
      std::rotate(innermost, innermost + 1, layout.end());
      require_multiples(body.axes[*rows->axis], rows->multiple);
    }
    // Any chip has a way through UB.
    core_policy(*target_).fit(body, *target_);
    shared = std::make_shared<const KernelBody>(std::move(body));
  }
  std::array arguments{from, to};
  arguments.back().written = true;
  return make({.body = shared}, arguments, node);
}

}  // namespace fusile::detail
