#include "fusile/memory/packing.hpp"

#include "fusile/support/error.hpp"
#include "greedy.hpp"
#include "timeline.hpp"

namespace fusile {

Bytes live_bytes_bound(std::span<const Allocation> allocations) {
  return detail::Timeline(allocations).bound;
}

Packing pack(std::span<const Allocation> allocations, const PackingOptions& /*options*/) {
  const detail::Timeline timeline(allocations);
  const Packing greedy = detail::FirstFit(timeline.buffers).pack();
  Packing packing{std::vector<Bytes>(allocations.size()), greedy.size};
  for (std::size_t buffer = 0; buffer < greedy.offsets.size(); ++buffer) {
    packing.offsets[timeline.origins[buffer]] = greedy.offsets[buffer];
  }
  return packing;
}

Packing pack_within(std::span<const Allocation> allocations, Bytes capacity,
                    const PackingOptions& options) {
  Packing packing = pack(allocations, options);
  if (packing.size > capacity) {
    detail::fail(ErrorKind::does_not_fit, "found no packing within ", capacity, " bytes; ",
                 packing.size, " would do");
  }
  return packing;
}

}  // namespace fusile
