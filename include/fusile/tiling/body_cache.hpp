#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "fusile/tiling/kernel_body.hpp"

namespace fusile::detail {

/// Makes the bodies of one graph's kernels, each just once however often the graph repeats it. The
/// graph may be edited between calls.
class BodyCache {
 public:
  /// `target` must outlive it.
  explicit BodyCache(const Target& target) : target_(&target) {}

  /// As `fused_body`.
  const BodyOrRefusal& fused(const Graph& graph, std::span<const NodeId> members,
                             bool rolling = false);
  SharedBody untiled(const Graph& graph, NodeId node);

  /// Whether the smallest tiles of one of its bodies fit.
  bool fits(const KernelBody& body);

 private:
  /// What the scope that was last described does with a value.
  struct Mention {
    std::size_t scope = 0;
    std::size_t number = 0;
    std::size_t reads = 0;
  };

  /// All that a body depends on: the nodes, how they are joined, and which results others read.
  const std::string& describe(const Graph& graph, std::span<const NodeId> members);

  const Target* target_;
  std::unordered_map<std::string, BodyOrRefusal> fused_;
  std::unordered_map<std::string, SharedBody> untiled_;
  std::unordered_map<const KernelBody*, bool> fits_;
  std::vector<Mention> mentions_;  ///< By value.
  std::size_t scopes_ = 0;
  std::string key_;
};

}  // namespace fusile::detail
