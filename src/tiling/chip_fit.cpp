// Where a kernel's buffers meet the chip's memories, transfers and layouts.
#include <algorithm>

#include "fusile/program/detail/routes.hpp"
#include "fusile/tiling/kernel_body.hpp"

namespace fusile::detail {
namespace {

class ChipFitter {
 public:
  ChipFitter(KernelBody& body, const Target& target) : body_(body), target_(target) {}

  bool fit() {
    if (body_.anchor) {
      Step& anchor = body_.steps[*body_.anchor];
      demand_layouts(anchor);
      const bool sums = anchor.op->op_class == OpClass::contraction && anchor.scratch != no_buffer;
      if (sums && !(place_factor(anchor, 0) && place_factor(anchor, anchor.op->second_factor()) &&
                    place_sums(anchor)))
        return false;
    }
    for (KernelBody::Transfer& transfer : body_.transfers) route(transfer);
    return true;
  }

 private:
  [[nodiscard]] std::size_t reads_of(std::size_t buffer) const {
    std::size_t reads = 0;
    for (const Step& step : body_.steps)
      reads += std::count(step.inputs.begin(), step.inputs.end(), buffer);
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
      body_.moves.push_back({buffer, twin_of(buffer, next)});
      buffer = body_.moves.back().to;
    }
    return buffer;
  }

  void demand_layouts(const Step& anchor) {
    const auto demands = layout_demands(anchor, body_.buffers, target_.layouts);
    for (const LayoutDemand& demand : demands) {
      body_.buffers[demand.buffer].layout = demand.layout;
      body_.buffers[demand.buffer].blocks = demand.fewest_blocks;
    }
    // An epilogue works on the result as it lies, and so do the partial sums.
    const Buffer result = body_.buffers[anchor.outputs.front()];
    const auto lay_like_result = [&](std::size_t index) {
      if (index == no_buffer) return;
      Buffer& buffer = body_.buffers[index];
      if (!buffer.layout.empty() || buffer.whole != result.whole || buffer.access != result.access)
        return;
      buffer.layout = result.layout;
      buffer.blocks = result.blocks;
    };
    if (result.layout.empty()) return;
    lay_like_result(anchor.scratch);
    const std::vector<bool> follows = body_.follows_anchor();
    for (std::size_t index = 0; index < follows.size(); ++index) {
      if (!follows[index]) continue;
      for (const std::size_t buffer : body_.steps[index].inputs) lay_like_result(buffer);
      for (const std::size_t buffer : body_.steps[index].outputs) lay_like_result(buffer);
    }
  }

  bool place_factor(Step& product, std::size_t operand) {
    const Memory memory = factor_memory(target_, operand != 0);
    if (memory == Memory::ub || operand >= product.inputs.size()) return true;
    std::size_t& buffer = product.inputs[operand];
    if (buffer == no_buffer || body_.buffers[buffer].memory == Memory::global) return true;
    const auto load = std::find_if(body_.transfers.begin(), body_.transfers.end(),
                                   [&](const KernelBody::Transfer& transfer) {
                                     return !transfer.written && transfer.buffer == buffer;
                                   });
    if (load == body_.transfers.end()) {
      if (!next_hop(target_, Memory::ub, memory)) return false;
      buffer = send(buffer, memory);
    } else if (reads_of(buffer) == 1) {
      body_.buffers[buffer].memory = memory;
    } else {
      buffer = twin_of(buffer, memory);
      body_.transfers.insert(load, {buffer, false, load->member, load->index});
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

bool fit_to_chip(KernelBody& body, const Target& target) {
  return target.cached || ChipFitter(body, target).fit();
}

}  // namespace fusile::detail
