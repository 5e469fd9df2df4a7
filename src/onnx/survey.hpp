#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "composed/composer.hpp"
#include "fusile/graph/op_set.hpp"
#include "messages.hpp"

// What can be learnt of a model from its messages alone, before any type is known.
namespace fusile::detail {

/// The domain of fused operators, and of the functions that the writer makes.
inline constexpr std::string_view own_domain = "fusile";

/// The most nodes that calls of model-local functions may add up to.
inline constexpr std::size_t most_inlined_nodes = 1 << 22;

/// Finds what a node calls: an operator, or a function of the model.
class Callees {
 public:
  Callees(const ModelMessage& model, const OpSet& ops);

  /// Null unless the node is to be inlined.
  [[nodiscard]] const FunctionMessage* function(const NodeMessage& node) const;
  /// Null unless the node is to be composed of other operators. A caller's own operator comes
  /// first.
  [[nodiscard]] composed::Composer::Composition composition(const NodeMessage& node) const;
  [[nodiscard]] const OpInfo* op(std::string_view domain, std::string_view name) const;

 private:
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;

  std::map<Key, const FunctionMessage*> functions_;
  std::map<Key, const OpInfo*> ops_;
};

/// Throws `unsupported` with all that the model needs and fusile lacks, or `bad_file` if its
/// functions recur or grow beyond the limits.
void require_supported(const ModelMessage& model, const Callees& callees);

/// What that has against each node of the main graph, or else an empty text.
std::vector<std::string> refusals_of(const ModelMessage& model, const Callees& callees);

/// The node's inputs, and then its `captured_names`.
std::vector<std::string_view> names_read_by(const NodeMessage& node);

/// The names that the graphs nested in `node` read from outside, each once.
std::vector<std::string_view> captured_names(const NodeMessage& node);

/// The nodes with producers before their readers, and otherwise as they are. Throws on a cycle.
std::vector<const NodeMessage*> in_dependency_order(std::span<const NodeMessage> nodes);

}  // namespace fusile::detail
