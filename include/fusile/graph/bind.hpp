#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "fusile/graph/graph.hpp"

namespace fusile {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// The inputs of one call: a vector, an array or a span of them, or a list in braces.
struct NamedTensors : std::span<const NamedTensor> {
  using span::span;
  NamedTensors(std::span<const NamedTensor> tensors) : span(tensors) {}
  NamedTensors(std::initializer_list<NamedTensor> tensors)
      : span(tensors.begin(), tensors.size()) {}
};

/// What the caller knows of a graph's inputs.
struct Bindings {
  DimValues dims;
  /// Shapes, by input name.
  std::vector<std::pair<std::string, Extents>> shapes;
  /// Inputs as they will be given. They bind dimensions, override fallbacks, and become constants
  /// where their values decide a shape.
  std::vector<NamedTensor> inputs;
};

[[nodiscard]] inline const Tensor* find_tensor(std::span<const NamedTensor> tensors,
                                               std::string_view name) {
  for (const NamedTensor& named : tensors) {
    if (named.name == name) return &named.tensor;
  }
  return nullptr;
}

/// The input called `name`. Throws, listing the inputs, if there is none.
[[nodiscard]] inline ValueId find_input(const Graph& graph, std::string_view name) {
  for (const ValueId input : graph.inputs()) {
    if (graph.name(input) == name) return input;
  }
  std::vector<std::string> names;
  for (const ValueId input : graph.inputs()) {
    if (graph.fallback(input) == nullptr) names.push_back(detail::printable(graph.name(input)));
  }
  detail::fail(ErrorKind::bad_argument, "there is no input ", detail::printable(name),
               "; the inputs are ", names);
}

namespace detail {

/// Whether the node's results follow from the `known` values, and from shapes.
inline bool results_are_known(const Graph& graph, NodeId node, const std::vector<bool>& known) {
  const OpInfo& op = graph.op(node);
  bool follows = op.foldable && op.op_class != OpClass::control;
  for (const ValueId operand : graph.operands(node))
    follows = follows && (operand == ValueId::none || known[index_of(operand)]);
  return follows || op.properties.measures;
}

/// By value, whether it follows from constants, shapes and the inputs that `is_known` picks.
inline std::vector<bool> known_ahead(const Graph& graph, const auto& is_known) {
  std::vector<bool> known(graph.value_limit(), true);
  for (const ValueId input : graph.inputs()) known[index_of(input)] = is_known(graph.type(input));
  for (const NodeId node : graph.sorted_nodes()) {
    const bool follows = results_are_known(graph, node, known);
    for (std::size_t index = 0; index < graph.result_count(node); ++index)
      known[index_of(graph.result(node, index))] = follows;
  }
  return known;
}

/// Whether an input is of the kind that states a shape, axes or scales, and is not data.
inline bool is_setting(const TensorType& type) {
  constexpr std::int64_t longest = 16;
  return type.dtype != DType::boolean && type.rank() <= 1 && is_static(type.shape) &&
         element_count(type.shape).value() <= longest;
}

/// Whether an operand that decides the node's shape is not among the `known` values.
inline bool data_decides_shape(const Graph& graph, NodeId node, const std::vector<bool>& known) {
  const auto operands = graph.operands(node);
  for (std::size_t index = 0; index < operands.size(); ++index) {
    if (operands[index] != ValueId::none && graph.op(node).operand(index).decides_shape &&
        !known[index_of(operands[index])])
      return true;
  }
  return false;
}

}  // namespace detail

/// The inputs that are a few numbers, and that decide some shape with no help from other data.
[[nodiscard]] inline std::vector<ValueId> shape_deciding_inputs(const Graph& graph) {
  const std::vector<bool> known = detail::known_ahead(graph, detail::is_setting);
  std::vector<bool> decides(graph.value_limit());
  const std::vector<NodeId> order = graph.sorted_nodes();
  for (auto node = order.rbegin(); node != order.rend(); ++node) {
    const OpInfo& op = graph.op(*node);
    if (op.op_class == OpClass::control || op.properties.measures) continue;
    const bool settled = !detail::data_decides_shape(graph, *node, known);
    bool results_decide = false;
    for (std::size_t index = 0; index < graph.result_count(*node); ++index)
      results_decide = results_decide || decides[index_of(graph.result(*node, index))];
    const auto operands = graph.operands(*node);
    for (std::size_t index = 0; index < operands.size(); ++index) {
      if (operands[index] != ValueId::none &&
          ((settled && op.operand(index).decides_shape) || results_decide))
        decides[index_of(operands[index])] = true;
    }
  }
  std::vector<ValueId> found;
  for (const ValueId input : graph.inputs()) {
    if (decides[index_of(input)]) found.push_back(input);
  }
  return found;
}

namespace detail {

/// `find_tensor` for many names. It points into the tensors.
class TensorsByName {
 public:
  explicit TensorsByName(std::span<const NamedTensor> tensors) {
    for (const auto& [name, tensor] : tensors) tensors_.emplace(name, &tensor);
  }

  [[nodiscard]] const Tensor* find(std::string_view name) const {
    const auto found = tensors_.find(name);
    return found != tensors_.end() ? found->second : nullptr;
  }

 private:
  std::unordered_map<std::string_view, const Tensor*> tensors_;
};

/// `find_input` for many names, of a graph that does not change meanwhile.
class InputsByName {
 public:
  explicit InputsByName(const Graph& graph) : graph_(&graph) {
    for (const ValueId input : graph.inputs()) inputs_.emplace(graph.name(input), input);
  }

  [[nodiscard]] ValueId at(std::string_view name) const {
    const auto found = inputs_.find(name);
    return found != inputs_.end() ? found->second : find_input(*graph_, name);
  }

 private:
  const Graph* graph_;
  std::unordered_map<std::string_view, ValueId> inputs_;
};

inline void bind_shape(std::string_view input, const Shape& declared, const Extents& extents,
                       DimValues& dims) {
  bool agrees = declared.size() == extents.size();
  for (std::size_t axis = 0; agrees && axis < extents.size(); ++axis) {
    const Dim known = substitute(declared[axis], dims);
    if (const auto symbol = known.symbol_name()) dims.emplace_back(*symbol, extents[axis]);
    agrees = extents[axis] >= 0 && (!known.is_static() || known == extents[axis]);
  }
  if (agrees) return;
  Shape expected;
  for (const Dim& dim : declared)
    expected.push_back(is_static(declared) ? dim : substitute(dim, dims));
  fail(ErrorKind::bad_argument, "input ", printable(input), " must have shape ", declared,
       expected == declared ? "" : join_text(", here ", expected), ", not ", extents);
}

inline void bind_shape(const Graph& graph, ValueId input, const Extents& extents, DimValues& dims) {
  bind_shape(graph.name(input), graph.type(input).shape, extents, dims);
}

inline void check_dim_names(const Graph& graph, const DimValues& dims) {
  if (dims.empty()) return;
  std::vector<std::string> symbols;
  std::unordered_set<std::string> seen;
  for (const ValueId input : graph.inputs()) {
    for (const Dim& dim : graph.type(input).shape) {
      for (std::string& symbol : dim.symbols()) {
        if (seen.insert(symbol).second) symbols.push_back(std::move(symbol));
      }
    }
  }
  for (const auto& [name, value] : dims) {
    if (!seen.contains(name)) {
      fail(ErrorKind::bad_argument, "no input has a dimension ", printable(name),
           symbols.empty() ? "; all are fixed" : printable(join_text("; they have ", symbols)));
    }
    if (value < 0)
      fail(ErrorKind::bad_argument, "dimension ", printable(name), " cannot be ", value);
  }
}

}  // namespace detail

/// The numbers that `bindings` gives the graph's symbols. Throws if it does not suit the inputs.
[[nodiscard]] inline DimValues solve_dims(const Graph& graph, const Bindings& bindings) {
  detail::check_dim_names(graph, bindings.dims);
  DimValues dims = bindings.dims;
  std::unordered_map<std::string, std::int64_t> known(dims.begin(), dims.end());
  // Each input is shown only its own symbols, as there may be as many as there are inputs.
  const auto bind = [&](ValueId input, const Extents& extents) {
    DimValues own;
    for (const Dim& dim : graph.type(input).shape) {
      for (const std::string& symbol : dim.symbols()) {
        if (const auto found = known.find(symbol); found != known.end()) own.emplace_back(*found);
      }
    }
    detail::bind_shape(graph, input, extents, own);
    for (const auto& solved : own) {
      if (known.insert(solved).second) dims.push_back(solved);
    }
  };
  const detail::InputsByName inputs(graph);
  for (const auto& [name, extents] : bindings.shapes) bind(inputs.at(name), extents);
  for (const auto& [name, tensor] : bindings.inputs) {
    const ValueId input = inputs.at(name);
    if (tensor.dtype() != graph.type(input).dtype) {
      detail::fail(ErrorKind::bad_argument, "input ", detail::printable(name), " must be ",
                   graph.type(input).dtype, ", not ", tensor.dtype());
    }
    bind(input, tensor.extents());
  }
  return dims;
}

/// Specialises a graph for `bindings`, and infers its types again. An input with a fallback
/// becomes that constant, unless `bindings` gives its value or its shape.
[[nodiscard]] inline Graph bind_inputs(Graph graph, const Bindings& bindings) {
  graph.substitute(solve_dims(graph, bindings));
  const detail::TensorsByName given(bindings.inputs);
  std::unordered_set<std::string_view> shaped;
  for (const auto& [name, extents] : bindings.shapes) shaped.insert(name);
  for (const ValueId input : shape_deciding_inputs(graph)) {
    if (const Tensor* tensor = given.find(graph.name(input))) graph.freeze_input(input, *tensor);
  }
  // Backwards, since the last input is the quickest to take off the list.
  for (const ValueId input : std::vector(graph.inputs().rbegin(), graph.inputs().rend())) {
    const std::string_view name = graph.name(input);
    if (graph.fallback(input) != nullptr && given.find(name) == nullptr && !shaped.contains(name))
      graph.freeze_input(input, *graph.fallback(input));
  }
  for (const NodeId node : graph.sorted_nodes()) graph.reinfer(node);
  return graph;
}

/// Throws, saying what to bind, unless every input's shape is static.
inline void require_static_inputs(const Graph& graph) {
  for (const ValueId input : graph.inputs()) {
    for (const Dim& dim : graph.type(input).shape) {
      if (dim.is_static()) continue;
      detail::fail(ErrorKind::bad_argument, "dimension ", detail::printable(dim.symbols().front()),
                   " of input ", detail::printable(graph.name(input)),
                   " is not bound; give its size, the input's shape or the input");
    }
  }
}

/// Likewise for every shape.
inline void require_static_shapes(const Graph& graph) {
  require_static_inputs(graph);
  for (const NodeId node : graph.sorted_nodes()) {
    for (std::size_t index = 0; index < graph.result_count(node); ++index) {
      if (is_static(graph.type(graph.result(node, index)).shape)) continue;
      if (const auto deciding = shape_deciding_inputs(graph); !deciding.empty()) {
        detail::fail(ErrorKind::bad_argument, "the values of input ",
                     detail::printable(graph.name(deciding.front())),
                     " decide a shape; give that input");
      }
      throw Error(
          ErrorKind::unsupported,
          detail::join_text("the shape of this ", graph.op(node).key.name, " depends on the data"),
          graph.label(node));
    }
  }
}

}  // namespace fusile
