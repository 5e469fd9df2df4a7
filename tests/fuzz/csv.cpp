#include "fusile/memory/buffer_csv.hpp"
#include "readers.hpp"

namespace fusile::fuzz {

void read_csv(std::string_view bytes) {
  const BufferCsv table(bytes);
  const auto buffers = table.allocations();
  const Packing packing = pack(buffers, {.steps = 200, .pins = table.pins(), .gaps = table.gaps()});
  expect(packing.size >= live_bytes_bound(buffers, table.gaps()));

  const BufferCsv again = surely([&] { return BufferCsv(table.with_offsets(packing.offsets)); });
  expect(again.allocations().size() == buffers.size());
  for (std::size_t row = 0; row < buffers.size(); ++row) {
    const auto& [lower, upper, size] = again.allocations()[row];
    expect(lower == buffers[row].lower && upper == buffers[row].upper && size == buffers[row].size);
    expect(again.name(row) == table.name(row));
  }
}

}  // namespace fusile::fuzz
