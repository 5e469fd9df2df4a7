#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "../support/unique_names.hpp"
#include "fusile/graph/builder.hpp"
#include "subgraph.hpp"

namespace fusile::detail::tflite {

/// The order of a tensor's axes. The file has channels last, and convolutions want them first, so a
/// picture stays as its writer left it until a reader wants the other.
enum class Form : std::uint8_t { as_filed, channels_first };

/// The codes of `fused_activation_function`.
enum class Activation : std::uint8_t { none, relu, unit, relu6 };

/// Adds a subgraph's operators to a graph. A quantised one becomes the float operator between
/// DequantizeLinear and QuantizeLinear, which the rules take from there.
class Importer : public NodeBuilder {
 public:
  /// The graph has the subgraph's inputs.
  Importer(const Subgraph& source, Graph& graph);

  using Conversion = void (*)(Importer&);
  void convert(const OperatorRecord& op, Conversion conversion);
  /// As it is stored: a quantised tensor as its integers.
  ValueId value_of(std::int64_t tensor, Form form = Form::as_filed);

  // The operator that is being converted. Its inputs and outputs go by position.

  [[nodiscard]] std::string_view name() const { return op_->name; }
  [[nodiscard]] const Table& options() const { return op_->options; }
  [[nodiscard]] std::size_t input_count() const { return op_->inputs.size(); }
  [[nodiscard]] std::size_t output_count() const { return op_->outputs.size(); }
  [[nodiscard]] bool has(std::size_t input) const {
    return input < input_count() && op_->inputs[input] >= 0;
  }
  [[nodiscard]] const TensorRecord& input(std::size_t index) const {
    return source_->tensors[tensor_at(index)];
  }
  [[nodiscard]] const TensorRecord& output(std::size_t index = 0) const;

  /// The one that costs no Transpose.
  [[nodiscard]] Form form_of(std::size_t input) const { return values_[tensor_at(input)].native; }
  /// In the file's order of axes.
  Shape shape_of(std::size_t input);
  ValueId stored(std::size_t input, Form form = Form::as_filed) {
    return value_of(tensor_at(input), form);
  }
  /// Dequantised.
  ValueId real(std::size_t index, Form form = Form::as_filed);
  /// As the output's integers, or its floats.
  ValueId as_output(std::size_t index, Form form = Form::as_filed);
  /// The elements of an input that must be known.
  Extents known(std::size_t input);

  void give_stored(ValueId value, Form form = Form::as_filed, std::size_t index = 0);
  /// Quantises it, if the output is quantised, and then clamps it.
  void give(ValueId real, Form form = Form::as_filed, Activation activation = Activation::none);
  [[nodiscard]] Activation activation(int field) const;

  // Building. Nodes are named after the operator, and folded if they can be.

  ValueId node(std::string_view op, const std::vector<ValueId>& operands,
               Attributes attributes = {});
  std::vector<ValueId> nodes(std::string_view op, const std::vector<ValueId>& operands,
                             Attributes attributes, std::size_t results);
  ValueId list(const Extents& numbers) { return integers(to_shape(numbers)); }
  ValueId transposed(ValueId value, const Extents& order);
  /// A scale and a zero point, as constants.
  std::array<ValueId, 2> parameters(const Grid& grid, DType dtype);
  std::array<ValueId, 2> parameters(const TensorRecord& activation);
  /// A constant that no integer product reads is worth `folding` into floats.
  ValueId dequantized(ValueId value, const Grid& grid, bool folding = false);
  ValueId quantized(ValueId real);
  /// A value like the output, between two reals.
  ValueId clamped(ValueId value, double low, double high);
  ValueId activated(ValueId value, Activation activation);

 private:
  struct Values {
    std::array<ValueId, 2> in_form{ValueId::none, ValueId::none};
    Form native = Form::as_filed;
  };

  [[nodiscard]] std::int64_t tensor_at(std::size_t input) const;
  /// The node's results, or the constants that take their place.
  std::vector<ValueId> folded(NodeId node, bool may_run);

  const Subgraph* source_;
  Graph* graph_;
  std::vector<Values> values_;
  const OperatorRecord* op_ = nullptr;
  std::string prefix_ = "output";
  UniqueNames names_;
};

/// Where an axis of the file lies in `form`. A negative one counts from the end.
[[nodiscard]] std::int64_t axis_in(Form form, std::int64_t axis, std::size_t rank);
/// The one scale and zero point of a quantised activation.
[[nodiscard]] std::pair<float, std::int64_t> sole_grid(const TensorRecord& tensor);

using Conversions = std::map<std::string_view, Importer::Conversion>;
[[nodiscard]] Conversions layer_conversions();
[[nodiscard]] Conversions elementwise_conversions();
[[nodiscard]] Conversions movement_conversions();

}  // namespace fusile::detail::tflite
