#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "fusile/graph/graph.hpp"

// A graph holds each of ONNX's operators in its newest form. These convert from and to the others.
namespace fusile::detail {

/// A node of ONNX's own domain, outside any graph but for its operands.
struct NodeForm {
  std::string_view op;
  std::vector<ValueId> operands;
  Attributes attributes;
  std::size_t result_count = 1;

  [[nodiscard]] ValueId operand(std::size_t index) const {
    return index < operands.size() ? operands[index] : ValueId::none;
  }
  void set_operand(std::size_t index, ValueId value) {
    if (index >= operands.size()) operands.resize(index + 1, ValueId::none);
    operands[index] = value;
  }
};

using AddNode = std::function<std::vector<ValueId>(NodeForm)>;

/// The operator that has taken over from `op`, which is mostly `op` itself.
std::string_view successor_of(std::string_view op);

/// Passes `add` the nodes that mean today what `node` meant in `opset`, and returns its results.
std::vector<ValueId> add_upgraded(Graph& graph, NodeForm node, int opset, const AddNode& add);

/// Puts in place of each symbolic extent of a Reshape what it means even if it is 0 or -1.
void resolve_reshape_extents(Graph& graph, NodeForm& node);

/// Respells `node` as `opset` has it, which may add constants to `graph`. False if it has no way.
bool downgrade(Graph& graph, NodeForm& node, int opset);

}  // namespace fusile::detail
