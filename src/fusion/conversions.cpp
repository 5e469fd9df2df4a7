#include "fusile/fusion/conversions.hpp"

#include <algorithm>

#include "fusile/legalize/legalize.hpp"
#include "fusile/program/dma.hpp"

namespace fusile::detail {

bool suits(const Argument& place, const Buffer& buffer) {
  // What is not moved in tiles is read through strides alone.
  if (buffer.memory == Memory::global) return place.blocks.empty();
  return buffer.layout.empty() || lies_as(place, buffer.layout, buffer.blocks);
}

std::vector<const Buffer*> liked_layouts(const Graph& graph, std::span<const Group> groups) {
  std::vector<const Buffer*> liked(graph.value_limit());
  bool any = false;
  for (const Group& group : groups) {
    for (const KernelBody::Transfer& transfer : group.body->transfers) {
      const Buffer& buffer = group.body->buffers[transfer.buffer];
      const Buffer*& choice = liked[index_of(transfer.value(graph, group.members))];
      if (!buffer.layout.empty() && (transfer.written || choice == nullptr)) choice = &buffer;
      any = any || choice != nullptr;
    }
  }
  for (const NodeId node : any ? graph.sorted_nodes() : std::vector<NodeId>()) {
    if (graph.op(node).properties.aliasing != Aliasing::joins) continue;
    const Buffer*& choice = liked[index_of(graph.result(node))];
    for (const ValueId piece : graph.operands(node)) {
      if (choice == nullptr) choice = liked[index_of(piece)];
    }
    if (choice != nullptr && !joins_whole_blocks(graph, node, choice->blocks)) choice = nullptr;
  }
  return liked;
}

bool joins_whole_blocks(const Graph& graph, NodeId concat, const AxisBlocks& blocks) {
  const auto axis = static_cast<std::size_t>(graph.attributes(concat).integer("axis"));
  const auto pieces = graph.operands(concat);
  return std::all_of(pieces.begin(), pieces.end() - 1, [&](ValueId piece) {
    return graph.type(piece).shape[axis].value() % block_size(blocks, axis) == 0;
  });
}

Constant laid_out(const Constant& constant, const Buffer& buffer) {
  const Extents flat{padded_count(constant.extents(), buffer.blocks)};
  const auto convert = [=] {
    Tensor converted(constant.dtype(), flat);
    pack_tile(constant.evaluate().view(), buffer, converted.mutable_view().data);
    return converted;
  };
  return Constant::lazy(constant.dtype(), flat, convert, constant.steps() + 1);
}

}  // namespace fusile::detail
