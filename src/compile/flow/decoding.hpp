#pragma once

#include <map>
#include <span>
#include <string>

#include "cuts.hpp"

// A cache that attention reads is appended to in place. Attention then reads a window of it, which
// is its length rounded up, under masks that hide the rest. So no shape changes with each token but
// those of the masks before they are padded, and these are left to the host.
namespace fusile::detail {

/// A carried output, and the input that it becomes, by their positions.
struct CarriedPort {
  std::size_t output = 0;
  std::size_t input = 0;
};

/// Makes attention read its keys and values from before their heads are repeated, since only there
/// can they be a variable. `grouped_query_attention` misses some whose length is symbolic.
[[nodiscard]] Graph with_grouped_heads(Graph graph);

/// Empty unless some of the `carried` outputs are caches of that kind.
[[nodiscard]] Growth find_growth(const Graph& graph, std::span<const CarriedPort> carried);

class AttentionWindows {
 public:
  explicit AttentionWindows(Graph& graph) : graph_(graph) {}

  /// Makes `cut`, whose keys and values are whole variables, attend to their first `length` rows.
  /// Layers of one shape get one graph, and so one plan.
  void attend(FlowCut& cut, const OpInfo& op, const Attributes& attributes, const Dim& length);

 private:
  /// With no `mask`, one that hides only what lies after the length.
  [[nodiscard]] ValueId padded(ValueId mask, DType dtype, const Dim& length);

  Graph& graph_;
  std::map<std::string, ValueId> masks_;
  std::map<std::string, std::shared_ptr<const Graph>> windows_;
};

}  // namespace fusile::detail
