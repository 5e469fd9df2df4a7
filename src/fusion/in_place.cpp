#include <algorithm>
#include <numeric>

#include "fusile/fusion/schedule.hpp"

namespace fusile::detail {

bool can_write_over(const KernelBody& body, std::span<const Argument> arguments, std::size_t out,
                    std::size_t in) {
  const Argument& from = arguments[in];
  const Argument& to = arguments[out];
  const auto shares_tensor = [&](const Argument& other) {
    return other.tensor == from.tensor || other.tensor == to.tensor;
  };
  const Buffer& read = body.buffers[body.transfers[in].buffer];
  const Buffer& made = body.buffers[body.transfers[out].buffer];
  // A result that does not follow every axis is stored more than once, or by several cores.
  const auto divisible = std::count_if(body.axes.begin(), body.axes.end(), [](const auto& axis) {
    return axis.divisible && !axis.reduction;
  });
  return runs_on_cores(body.kind) && to.written && !from.written && !to.zeroed &&
         from.dtype == to.dtype && from.address.offset == to.address.offset && from.box == to.box &&
         from.strides == to.strides && from.blocks == to.blocks && read.access == made.access &&
         std::count_if(made.access.begin(), made.access.end(), is_window) == divisible &&
         std::count_if(arguments.begin(), arguments.end(), shares_tensor) == 2;
}

void reuse_in_place(Schedule& schedule) {
  const std::size_t count = schedule.storages.size();
  std::vector<std::size_t> first(count, schedule.launches.size());
  std::vector<std::size_t> last(count);
  for (std::size_t now = 0; now < schedule.launches.size(); ++now) {
    for (const Argument& argument : schedule.tasks[now].arguments) {
      first[argument.tensor] = std::min(first[argument.tensor], now);
      last[argument.tensor] = now;
    }
  }
  std::vector<std::size_t> renamed(count);
  std::iota(renamed.begin(), renamed.end(), 0);
  for (std::size_t now = 0; now < schedule.launches.size(); ++now) {
    std::vector<Argument>& arguments = schedule.tasks[now].arguments;
    const KernelBody& body = schedule.kernels[schedule.launches[now].kernel].body();
    for (Argument& argument : arguments) argument.tensor = renamed[argument.tensor];
    for (std::size_t out = 0; out < arguments.size(); ++out) {
      if (!arguments[out].written) continue;
      const std::size_t made = arguments[out].tensor;
      for (std::size_t in = 0; in < out && first[made] == now && renamed[made] == made; ++in) {
        const std::size_t dying = arguments[in].tensor;
        const Storage& old = schedule.storages[dying];
        const Storage& fresh = schedule.storages[made];
        if (last[dying] != now || old.region != MemoryRegion::data ||
            fresh.region != MemoryRegion::data || old.size != fresh.size ||
            !can_write_over(body, arguments, out, in)) {
          continue;
        }
        arguments[out].tensor = renamed[made] = dying;
        last[dying] = last[made];
      }
    }
  }
}

}  // namespace fusile::detail
