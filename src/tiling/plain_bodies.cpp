// The bodies that compose no index maps: a node run whole, and a copy.
#include "fusile/legalize/legalize.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/tiling/kernel_body.hpp"

namespace fusile::detail {
namespace {

std::string why_untiled(const Graph& graph, NodeId node, const Target& target) {
  if (std::string reason = why_unsupported(graph, node, target); !reason.empty()) return reason;
  if (fused_body(graph, {&node, 1}, target).body) return "its smallest tiles do not fit";
  return join_text(graph.op(node).key.name, " cannot be tiled with these operands and attributes");
}

}  // namespace

KernelBody untiled_body(const Graph& graph, NodeId node, const Target& target) {
  KernelBody body;
  const bool on_device = target.scalar_cpu && graph.op(node).op_class != OpClass::control;
  body.kind = on_device ? KernelKind::scalar : KernelKind::host;
  if (is_in_library(graph, node, target)) {
    body.kind = KernelKind::library;
  } else {
    body.fallback_reason = why_untiled(graph, node, target);
  }
  Step& step =
      body.steps.emplace_back(KernelBody::Member{{&graph.op(node), graph.attributes(node)}});
  const auto add = [&](std::size_t index, bool written) {
    const KernelBody::Transfer transfer{body.buffers.size(), written, 0, index};
    const ValueId value = transfer.value(graph, {&node, 1});
    if (value == ValueId::none) return no_buffer;
    const Extents extents = extents_of(graph, value);
    body.rooms.push_back(body.buffers.size());
    body.transfers.push_back(transfer);
    body.buffers.push_back(
        {graph.type(value).dtype, extents, Access(extents.size()), Memory::global});
    return body.buffers.size() - 1;
  };
  for (std::size_t index = 0; index < graph.operand_count(node); ++index)
    step.inputs.push_back(add(index, false));
  for (std::size_t index = 0; index < graph.result_count(node); ++index)
    step.outputs.push_back(add(index, true));
  return body;
}

KernelBody copy_body(DType dtype, const Extents& extents) {
  KernelBody body;
  Buffer& buffer = body.buffers.emplace_back(Buffer{dtype, extents});
  for (std::size_t axis = 0; axis < extents.size(); ++axis) {
    body.axes.push_back({.extent = extents[axis], .divisible = extents[axis] > 1});
    buffer.access.push_back(extents[axis] > 1 ? AxisAccess::same(axis) : AxisAccess::whole());
  }
  body.rooms = {0};
  body.transfers = {{0, false}, {0, true}};
  return body;
}

KernelBody untiled_copy_body(DType dtype, const Extents& extents, const Target& target) {
  KernelBody body;
  body.kind = target.scalar_cpu ? KernelKind::scalar : KernelKind::host;
  body.fallback_reason = join_text("the DMA of ", target.name, " moves atoms of ", target.dma.atom,
                                   " bytes, which this copy would split");
  body.buffers.assign(2, {dtype, extents, Access(extents.size()), Memory::global});
  body.rooms = {0, 1};
  body.transfers = {{0, false}, {1, true}};
  body.steps.push_back({{builtin_ops().find("", "Identity"), {}, {0}, {1}}});
  return body;
}

}  // namespace fusile::detail
