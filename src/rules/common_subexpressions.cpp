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
      : graph_(&graph),
        known_(graph.value_limit(), ValueId::none),
        seen_(graph.node_count(), &arena) {}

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

}  // namespace

std::size_t merge_common_subexpressions(Graph& graph) {
  // Freeing a million entries one by one would slow every later allocation.
  std::pmr::monotonic_buffer_resource arena;
  Representatives representative(graph, arena);
  const auto operands_of = [&](NodeId node) {
    SmallVector<ValueId, 6> operands;
    for (const ValueId operand : graph.operands(node)) operands.push_back(representative(operand));
    if (graph.op(node).commutative && operands.size() > 1 && operands[1] < operands[0]) {
      std::swap(operands[0], operands[1]);
    }
    return operands;
  };
  const std::size_t before = graph.node_count();
  std::pmr::unordered_multimap<std::size_t, NodeId> seen(before, &arena);
  for (const NodeId node : graph.sorted_nodes()) {
    // What may not run at compile time may not give the same result twice.
    if (!graph.op(node).foldable) continue;
    const auto operands = operands_of(node);
    std::size_t hash = index_of(graph.op_id(node));
    for (const ValueId operand : operands) boost::hash_combine(hash, index_of(operand));
    for (const auto& entry : graph.attributes(node))
      boost::hash_combine(hash, hash_of(entry.second));
    const auto [first, end] = seen.equal_range(hash);
    const auto same = std::find_if(first, end, [&](const auto& entry) {
      const NodeId other = entry.second;
      return graph.op_id(other) == graph.op_id(node) &&
             graph.result_count(other) == graph.result_count(node) &&
             operands_of(other) == operands && graph.attributes(other) == graph.attributes(node);
    });
    if (same == end) {
      seen.emplace(hash, node);
      continue;
    }
    for (std::size_t index = 0; index < graph.result_count(node); ++index) {
      graph.replace_all_uses(graph.result(node, index), graph.result(same->second, index));
    }
    graph.inherit(same->second, node);
    graph.erase(node);
  }
  return before - graph.node_count();
}

}  // namespace fusile
