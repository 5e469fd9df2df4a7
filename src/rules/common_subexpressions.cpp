#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <functional>
#include <memory_resource>
#include <string_view>
#include <unordered_map>

#include "fusile/rules/rewrite.hpp"

namespace fusile {
namespace {

std::size_t hash_of(std::span<const std::byte> bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::size_t hash_of(const Attribute& attribute) {
  const auto of_value = []<class T>(const T& value) {
    if constexpr (std::is_same_v<T, Tensor>) {
      return hash_of(value.bytes());
    } else if constexpr (requires { value.data(); }) {
      return hash_of(std::as_bytes(std::span(value.data(), value.size())));
    } else {
      return std::hash<T>()(value);
    }
  };
  return std::visit(of_value, attribute.value());
}

/// Gives equal constants, and equal lists of dimensions, one representative. Exporters write a
/// fresh constant for each use, and comparing weights would mean reading them.
class Representatives {
 public:
  Representatives(const Graph& graph, std::pmr::memory_resource& arena)
      : graph_(&graph), known_(graph.value_limit(), ValueId::none), seen_(&arena) {}

  ValueId operator()(ValueId value) {
    if (value == ValueId::none || graph_->producer(value) != NodeId::none) return value;
    ValueId& known = known_[index_of(value)];
    if (known == ValueId::none) known = find(value);
    return known;
  }

 private:
  static constexpr std::int64_t most_compared = 64;

  [[nodiscard]] const Tensor* few_elements(ValueId value) const {
    const Constant* constant = graph_->constant(value);
    return constant != nullptr && constant->size() <= most_compared ? constant->tensor() : nullptr;
  }

  [[nodiscard]] bool equal(ValueId a, ValueId b) const {
    if (graph_->type(a) != graph_->type(b)) return false;
    if (graph_->dims(a) != nullptr && graph_->dims(b) != nullptr) {
      return *graph_->dims(a) == *graph_->dims(b);
    }
    if (few_elements(a) != nullptr && few_elements(b) != nullptr) {
      return *few_elements(a) == *few_elements(b);
    }
    return graph_->constant(a) != nullptr && graph_->constant(b) != nullptr &&
           graph_->constant(a)->identity() == graph_->constant(b)->identity();
  }

  ValueId find(ValueId value) {
    std::size_t hash = 0;
    if (const Dims* dims = graph_->dims(value)) {
      for (const Dim& dim : *dims) boost::hash_combine(hash, to_string(dim));
    } else if (const Tensor* tensor = few_elements(value)) {
      hash = hash_of(tensor->bytes());
      for (const std::int64_t extent : tensor->extents()) boost::hash_combine(hash, extent);
    } else if (const Constant* constant = graph_->constant(value)) {
      hash = std::hash<const void*>()(constant->identity());
    } else {
      return value;
    }
    for (auto [seen, end] = seen_.equal_range(hash); seen != end; ++seen) {
      if (equal(seen->second, value)) return seen->second;
    }
    seen_.emplace(hash, value);
    return value;
  }

  const Graph* graph_;
  std::vector<ValueId> known_;
  std::pmr::unordered_multimap<std::size_t, ValueId> seen_;
};

class Merger {
 public:
  explicit Merger(Graph& graph)
      : graph_(&graph),
        representative_(graph, arena_),
        seen_(&arena_),
        passed_over_(graph.node_limit()) {}

  /// @pre its producers have been visited
  void visit(NodeId node) {
    // What may not run at compile time may not give the same result twice.
    if (!graph_->op(node).foldable) return;
    if (reads_alone(node)) {
      passed_over_[index_of(node)] = true;
    } else if (const NodeId first = first_like(node); first != node) {
      merge(node, first);
    }
  }

 private:
  /// Most nodes are the only reader of some value, so that no other can be like them.
  [[nodiscard]] bool reads_alone(NodeId node) const {
    const auto operands = graph_->operands(node);
    return std::any_of(operands.begin(), operands.end(), [&](ValueId operand) {
      return operand != ValueId::none && graph_->has_one_use(operand) &&
             graph_->producer(operand) != NodeId::none;
    });
  }

  SmallVector<ValueId, 6> operands_of(NodeId node) {
    SmallVector<ValueId, 6> operands;
    for (const ValueId operand : graph_->operands(node))
      operands.push_back(representative_(operand));
    if (graph_->op(node).commutative && operands.size() > 1 && operands[1] < operands[0]) {
      std::swap(operands[0], operands[1]);
    }
    return operands;
  }

  /// The first node seen that does the same, which may be this one.
  NodeId first_like(NodeId node) {
    const Graph& graph = *graph_;
    const auto operands = operands_of(node);
    std::size_t hash = index_of(graph.op_id(node));
    for (const ValueId operand : operands) boost::hash_combine(hash, index_of(operand));
    for (const auto& entry : graph.attributes(node))
      boost::hash_combine(hash, hash_of(entry.second));
    for (auto [seen, end] = seen_.equal_range(hash); seen != end; ++seen) {
      const NodeId other = seen->second;
      if (graph.op_id(other) == graph.op_id(node) &&
          graph.result_count(other) == graph.result_count(node) && operands_of(other) == operands &&
          graph.attributes(other) == graph.attributes(node)) {
        return other;
      }
    }
    seen_.emplace(hash, node);
    return node;
  }

  void merge(NodeId node, NodeId into) {
    for (std::size_t index = 0; index < graph_->result_count(node); ++index) {
      const ValueId kept = graph_->result(into, index);
      if (graph_->has_one_use(kept)) reconsider((*graph_->uses(kept).begin()).node);
      graph_->replace_all_uses(graph_->result(node, index), kept);
    }
    graph_->inherit(into, node);
    graph_->erase(node);
  }

  /// A node that read a value alone is about to have company.
  void reconsider(NodeId node) {
    if (node == NodeId::none || !passed_over_[index_of(node)]) return;
    passed_over_[index_of(node)] = false;
    first_like(node);
  }

  Graph* graph_;
  // Freeing a million entries one by one would slow every later allocation.
  std::pmr::monotonic_buffer_resource arena_;
  Representatives representative_;
  std::pmr::unordered_multimap<std::size_t, NodeId> seen_;
  std::vector<bool> passed_over_;
};

}  // namespace

std::size_t merge_common_subexpressions(Graph& graph) {
  const std::size_t before = graph.node_count();
  Merger merger(graph);
  for (const NodeId node : graph.sorted_nodes()) merger.visit(node);
  return before - graph.node_count();
}

}  // namespace fusile
