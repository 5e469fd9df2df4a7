// Which buffers share a room, and all that is particular to a core whose memory is a cache.
#include <algorithm>
#include <map>
#include <range/v3/algorithm/find_if.hpp>
#include <utility>

#include "fusile/program/views.hpp"
#include "fusile/tiling/kernel_body.hpp"
#include "fusile/tiling/policy.hpp"

namespace fusile::detail {
namespace {

bool are_alike(const Buffer& a, const Buffer& b) {
  return a.dtype == b.dtype && a.whole == b.whole && a.access == b.access && a.trims == b.trims &&
         a.memory == b.memory && a.blocks == b.blocks;
}

/// For each buffer, the last step that needs it, or the count of steps if its room is its own.
std::vector<std::size_t> last_uses(const KernelBody& body) {
  const std::size_t forever = body.steps.size();
  std::vector<std::size_t> last(body.buffers.size());
  for (std::size_t index = 0; index < body.steps.size(); ++index) {
    const KernelBody::Member& step = body.steps[index];
    const std::uint64_t loops = body.buffers[step.outputs.front()].loops();
    // Lowering puts first the steps that need no anchor, and a reader may lie in further loops.
    const bool in_turn = !body.anchor || step.follows_anchor || step.is_anchor();
    for (const std::size_t output : step.outputs)
      last[output] = in_turn && !step.fresh ? index : forever;
    for (const std::size_t input : step.inputs) {
      if (input != no_buffer)
        last[input] = body.buffers[input].loops() == loops ? std::max(last[input], index) : forever;
    }
  }
  for (const auto& transfer : body.transfers) last[transfer.buffer] = forever;
  return last;
}

}  // namespace

void share_rooms(KernelBody& body) {
  const std::vector<std::size_t> last = last_uses(body);
  std::vector<std::size_t> temporaries;
  for (std::size_t index = 0; index < body.steps.size(); ++index) {
    // An anchor's result may be in use from before its reduction, as a cache's partial sums are.
    if (body.steps[index].is_anchor() && !body.compound) continue;
    for (const std::size_t buffer : body.steps[index].outputs) {
      if (last[buffer] == body.steps.size() || body.rooms[buffer] != buffer) continue;
      const auto dead = ranges::find_if(temporaries, [&](std::size_t other) {
        return last[other] < index && are_alike(body.buffers[other], body.buffers[buffer]);
      });
      if (dead == temporaries.end()) {
        temporaries.push_back(buffer);
      } else {
        body.rooms[buffer] = body.rooms[std::exchange(*dead, buffer)];
      }
    }
  }
}

bool cache::fit(KernelBody& body, const Target& /*target*/) {
  for (const KernelBody::Member& step : body.steps) {
    // Packed weights are read from the start of a panel.
    const Buffer& result = body.buffers[step.outputs.front()];
    if (step.op->op_class != OpClass::contraction || result.whole.size() < 2) continue;
    const Reach columns = result.reach(step.op->properties.spatial ? 1 : result.whole.size() - 1);
    if (columns != Reach() && columns != Reach{AxisAccess::same(columns.access.axis)}) return false;
  }
  if (body.anchor) {
    // An anchor's result becomes the kernel's where it lies.
    const std::size_t made = body.steps[*body.anchor].outputs.front();
    const std::size_t stored = body.transfers.back().buffer;
    if (last_uses(body)[made] < body.steps.size() &&
        are_alike(body.buffers[made], body.buffers[stored]))
      body.rooms[made] = stored;
  }
  share_rooms(body);
  return true;
}

/// What is loaded or stored streams through, in what room there is, and a step looks after its own
/// scratch. Only the tiles that steps hand to each other have to stay.
Bytes cache::peak(const TileProgram& program, const Target& target) {
  std::map<Bytes, Bytes> rooms;  // By offset.
  for (const Step& step : instructions<Step>(program)) {
    for (const std::size_t output : step.outputs) {
      const Buffer& made = program.buffers[output];
      if (made.memory == Memory::ub) rooms[made.offset] = std::max(rooms[made.offset], made.size);
    }
  }
  for (const Store& store : instructions<Store>(program))
    rooms.erase(program.buffers[store.buffer].offset);
  Bytes temporaries = 0;
  for (const auto& [offset, size] : rooms) temporaries += size;
  return std::max(temporaries, std::min(program.bytes_used(Memory::ub), target.ub_size));
}

}  // namespace fusile::detail
