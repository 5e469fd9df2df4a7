// Where a kernel's buffers meet a scratchpad chip's memories, transfers and layouts.
#include <algorithm>
#include <map>
#include <range/v3/algorithm/all_of.hpp>
#include <range/v3/algorithm/count.hpp>
#include <range/v3/algorithm/find_if.hpp>
#include <tuple>

#include "fusile/program/detail/routes.hpp"
#include "fusile/tiling/kernel_body.hpp"
#include "fusile/tiling/policy.hpp"
#include "rolled_layout.hpp"

namespace fusile::detail {
namespace {

class ChipFitter {
 public:
  ChipFitter(KernelBody& body, const Target& target) : body_(body), target_(target) {}

  bool fit() {
    if (!ranges::all_of(body_.steps, [&](const Member& step) { return demand_layouts(step); }))
      return false;
    for (const Member& step : body_.steps) lay_followers_like(step);
    if (!lay_in_atoms(body_, target_)) return false;
    for (const Member& step : body_.steps) {
      if (!can_take_parts(step) || (step.fresh && !lay_rolled(body_, step))) return false;
    }
    for (Member& step : body_.steps) {
      if (step.op->op_class != OpClass::contraction) continue;
      const bool sums = step.scratch != no_buffer;
      // A stream cannot hold a factor, even of a product that has no axis to sum along.
      if ((sums || target_.streaming) &&
          !(place_factor(step, 0) && place_factor(step, step.op->second_factor())))
        return false;
      if (sums && !place_sums(step)) return false;
    }
    for (KernelBody::Transfer& transfer : body_.transfers) route(transfer);
    share_rooms(body_, false);
    return meet_limits(body_, target_);
  }

 private:
  using Member = KernelBody::Member;

  [[nodiscard]] std::size_t reads_of(std::size_t buffer) const {
    std::size_t reads = ranges::count(body_.moves, buffer, &Move::from);
    for (const Step& step : body_.steps) reads += ranges::count(step.inputs, buffer);
    return reads;
  }

  std::size_t twin_of(std::size_t buffer, Memory memory) {
    Buffer twin = body_.buffers[buffer];
    twin.memory = memory;
    body_.rooms.push_back(body_.buffers.size());
    body_.buffers.push_back(std::move(twin));
    return body_.buffers.size() - 1;
  }

  /// Moves a buffer's tiles on towards `memory`, and gives the last buffer on the core.
  /// @pre there is a way
  std::size_t send(std::size_t buffer, Memory memory) {
    while (body_.buffers[buffer].memory != memory) {
      const Memory next = *next_hop(target_, body_.buffers[buffer].memory, memory);
      if (next == Memory::global) break;
      const auto known = ranges::find_if(body_.moves, [&](const Move& move) {
        return move.from == buffer && body_.buffers[move.to].memory == next;
      });
      buffer = known != body_.moves.end() && memory != Memory::global
                   ? known->to
                   : body_.moves.emplace_back(Move{buffer, twin_of(buffer, next)}).to;
    }
    return buffer;
  }

  /// False if two steps demand different layouts of one buffer, or one does of a view.
  bool demand_layouts(const Member& step) {
    for (const LayoutDemand& demand : layout_demands(step, body_.buffers, target_.layouts)) {
      Buffer& buffer = body_.buffers[demand.buffer];
      if (!buffer.layout.empty() &&
          (buffer.layout != demand.layout || buffer.blocks != demand.fewest_blocks))
        return false;
      buffer.layout = demand.layout;
      buffer.blocks = demand.fewest_blocks;
    }
    const Layouts& named = target_.layouts;
    const bool demands = step.op->properties.spatial
                             ? !named.feature_maps.empty() || !named.filters.empty() ||
                                   !named.depthwise_filters.empty()
                             : step.op->op_class == OpClass::contraction &&
                                   (!named.matrices.empty() || !named.right_matrices.empty());
    return !demands || ranges::all_of(step.parts, [&](const KernelBody::Part& part) {
      return keeps_axes(step, part);
    });
  }

  [[nodiscard]] bool keeps_axes(const Member& step, const KernelBody::Part& part) const {
    for (std::size_t axis = 0; axis < part.axes.size(); ++axis) {
      if (part.axes[axis] != AxisAccess::same(axis)) return false;
    }
    return part.seen.whole == body_.buffers[step.inputs[part.operand]].whole;
  }

  /// An epilogue works on its anchor's result as it lies, and so do the partial sums.
  void lay_followers_like(const Member& anchor) {
    const Buffer result = body_.buffers[anchor.outputs.front()];
    if (!anchor.is_anchor() || result.layout.empty()) return;
    const auto lay = [&](std::size_t index) {
      if (index == no_buffer) return;
      Buffer& buffer = body_.buffers[index];
      if (!buffer.layout.empty() || buffer.whole != result.whole || buffer.access != result.access)
        return;
      buffer.layout = result.layout;
      buffer.blocks = result.blocks;
    };
    lay(anchor.scratch);
    for (const Member& step : body_.steps) {
      if (!step.follows_anchor || step.is_anchor()) continue;
      std::ranges::for_each(step.inputs, lay);
      std::ranges::for_each(step.outputs, lay);
    }
  }

  /// Blocks start at a tile's origin, so a part must start where its buffer's tile does.
  [[nodiscard]] bool can_take_parts(const Member& step) const {
    return ranges::all_of(step.parts, [&](const KernelBody::Part& part) {
      const Buffer& held = body_.buffers[step.inputs[part.operand]];
      return ranges::all_of(held.blocks, [&](const AxisBlock& block) {
        return keeps_axes(step, part) && part.seen.reach(block.axis) == held.reach(block.axis);
      });
    });
  }

  bool place_factor(Step& product, std::size_t operand) {
    const Memory memory = factor_memory(target_, operand != 0);
    if (memory == Memory::ub || operand >= product.inputs.size()) return true;
    std::size_t& buffer = product.inputs[operand];
    if (buffer == no_buffer || body_.buffers[buffer].memory == Memory::global) return true;
    const auto load = ranges::find_if(body_.transfers, [&](const KernelBody::Transfer& transfer) {
      return !transfer.written && transfer.buffer == buffer;
    });
    if (load != body_.transfers.end() && reads_of(buffer) == 1) {
      body_.buffers[buffer].memory = memory;
    } else if (next_hop(target_, Memory::ub, memory)) {
      buffer = send(buffer, memory);
    } else if (load != body_.transfers.end()) {
      buffer = twin_of(buffer, memory);
      body_.transfers.insert(load, {buffer, false, load->member, load->index});
    } else {
      return false;
    }
    return true;
  }

  /// Where results cannot pass from the accumulator to UB, they can only be stored.
  bool place_sums(const Step& product) {
    if (target_.l0c_size == 0) return true;
    body_.buffers[product.scratch].memory = Memory::l0c;
    if (target_.transfers.has(Memory::l0c, Memory::ub)) return true;
    body_.buffers[product.outputs.front()].memory = Memory::l0c;
    return reads_of(product.outputs.front()) == 0;
  }

  void route(KernelBody::Transfer& transfer) {
    const std::size_t home = transfer.buffer;
    const Memory memory = body_.buffers[home].memory;
    if (memory == Memory::global) return;
    if (transfer.written) {
      transfer.buffer = send(home, Memory::global);
      return;
    }
    Memory at = *next_hop(target_, Memory::global, memory);
    if (at == memory) return;
    std::size_t from = transfer.buffer = twin_of(home, at);
    while ((at = *next_hop(target_, at, memory)) != memory) {
      body_.moves.push_back({from, twin_of(home, at)});
      from = body_.moves.back().to;
    }
    body_.moves.push_back({from, home});
  }

  KernelBody& body_;
  const Target& target_;
};

}  // namespace

bool scratchpad::fit(KernelBody& body, const Target& target) {
  return ChipFitter(body, target).fit();
}

}  // namespace fusile::detail
