#include "importer.hpp"

#include <algorithm>
#include <cmath>

#include "fusile/graph/fold.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/ops/detail/folding.hpp"

namespace fusile::detail::tflite {

std::int64_t axis_in(Form form, std::int64_t axis, std::size_t rank) {
  constexpr std::array<std::int64_t, 4> places{0, 2, 3, 1};
  const std::size_t resolved = kit::resolve_axis(axis, rank);
  return form == Form::channels_first ? places.at(resolved) : static_cast<std::int64_t>(resolved);
}

std::pair<float, std::int64_t> sole_grid(const TensorRecord& tensor) {
  kit::require(tensor.grid && tensor.grid->scales.size() == 1 && tensor.grid->scales[0] > 0,
               {"tensor ", printable(tensor.name), " must have one scale, above zero"});
  return {static_cast<float>(tensor.grid->scales[0]), tensor.grid->zeros[0]};
}

Importer::Importer(const Subgraph& source, Graph& graph)
    : NodeBuilder(graph), source_(&source), graph_(&graph), values_(source.tensors.size()) {
  for (std::size_t index = 0; index < source.inputs.size(); ++index)
    values_[source.inputs[index]].in_form[0] = graph.inputs()[index];
}

void Importer::convert(const OperatorRecord& op, Conversion conversion) {
  op_ = &op;
  prefix_ = join_text(op.name, '_', &op - source_->operators.data());
  blaming([&] { return prefix_; }, [&] { conversion(*this); });
  prefix_ = "output";
}

std::int64_t Importer::tensor_at(std::size_t input) const {
  kit::require(has(input), {"it lacks input ", input});
  return op_->inputs[input];
}

const TensorRecord& Importer::output(std::size_t index) const {
  kit::require(index < output_count(), {"it lacks output ", index});
  return source_->tensors[op_->outputs[index]];
}

ValueId Importer::value_of(std::int64_t tensor, Form form) {
  auto& [filed, turned] = values_[tensor].in_form;
  const TensorRecord& record = source_->tensors[tensor];
  if (filed == ValueId::none && turned == ValueId::none) {
    const bool is_empty = element_count(record.extents) == 0;
    if (!record.elements && !is_empty)
      fail(ErrorKind::bad_graph, "tensor ", printable(record.name),
           " is read before anything makes it");
    filed = constant(record.elements ? *record.elements : Tensor(record.dtype, record.extents));
  }
  if (form == Form::as_filed)
    return filed != ValueId::none ? filed : filed = transposed(turned, {0, 2, 3, 1});
  if (turned != ValueId::none) return turned;
  // What broadcasts against a picture may have fewer axes.
  Extents added;
  while (added.size() + type(filed).rank() < 4) added.push_back(std::ssize(added));
  return turned = transposed(added.empty() ? filed : node("Unsqueeze", {filed, list(added)}),
                             {0, 3, 1, 2});
}

Shape Importer::shape_of(std::size_t input) {
  const Form form = form_of(input);
  const Shape& shape = type(stored(input, form)).shape;
  return form == Form::as_filed ? shape : Shape{shape[0], shape[2], shape[3], shape[1]};
}

ValueId Importer::real(std::size_t index, Form form) {
  const TensorRecord& tensor = input(index);
  const ValueId value = stored(index, form);
  if (!tensor.grid) return value;
  Grid grid = *tensor.grid;
  const std::size_t rank = type(value).rank();
  if (grid.scales.size() > 1)
    grid.axis = axis_in(form, grid.axis - std::ssize(tensor.extents), rank);
  return dequantized(value, grid, !output().grid);
}

ValueId Importer::as_output(std::size_t index, Form form) {
  const bool is_alike =
      !input(index).grid || !output().grid ||
      (input(index).grid == output().grid && input(index).dtype == output().dtype);
  return is_alike ? stored(index, form) : quantized(real(index, form));
}

Extents Importer::known(std::size_t input) {
  const Constant* value = graph_->constant(stored(input));
  kit::require_supported(value != nullptr && value->size() <= Constant::small_size,
                         {"its input ", input, " must be a small constant"});
  const Numbers numbers = value->evaluate().values<std::int64_t>();
  for (const std::int64_t number : numbers)
    kit::require_supported(number >= INT32_MIN && number <= INT32_MAX,
                           {"its input ", input, " cannot hold ", number});
  return {numbers.begin(), numbers.end()};
}

void Importer::give_stored(ValueId value, Form form, std::size_t index) {
  const TensorRecord& tensor = output(index);
  Values& slot = values_[op_->outputs[index]];
  kit::require(slot.in_form == Values().in_form,
               {"tensor ", printable(tensor.name), " is made twice"});
  kit::require(type(value).dtype == tensor.dtype, {"it gives ", type(value).dtype, ", but tensor ",
                                                   printable(tensor.name), " is ", tensor.dtype});
  kit::require(form == Form::as_filed || type(value).rank() == 4, {"its result must have 4 axes"});
  slot.in_form[static_cast<std::size_t>(form)] = value;
  slot.native = form;
}

void Importer::give(ValueId real, Form form, Activation activation) {
  give_stored(activated(output().grid ? quantized(real) : real, activation), form);
}

Activation Importer::activation(int field) const {
  const int code = options().number<std::uint8_t>(field);
  kit::require_supported(code <= static_cast<int>(Activation::relu6),
                         {"its fused activation, of code ", code, ", is not supported"});
  return static_cast<Activation>(code);
}

std::vector<ValueId> Importer::nodes(std::string_view op, const std::vector<ValueId>& operands,
                                     Attributes attributes, std::size_t results) {
  const OpInfo* info = builtin_ops().find("", op);
  const NodeId made =
      graph_->add_node(info != nullptr ? *info : *builtin_ops().find("fusile", op), operands,
                       std::move(attributes), results, names_.take(join_text(prefix_, '/', op)));
  return folded(made, graph_->op(made).foldable);
}

std::vector<ValueId> Importer::folded(NodeId node, bool may_run) {
  // Folding hands the results to their readers, so they need some.
  std::vector<NodeId> readers;
  for (std::size_t index = 0; index < graph_->result_count(node); ++index) {
    const ValueId result = graph_->result(node, index);
    readers.push_back(graph_->add_node(*builtin_ops().find("", "Identity"), {&result, 1}));
  }
  fold_node(*graph_, node, may_run);
  std::vector<ValueId> results;
  for (const NodeId reader : readers) {
    results.push_back(graph_->operand(reader, 0));
    graph_->erase(reader);
  }
  return results;
}

ValueId Importer::node(std::string_view op, const std::vector<ValueId>& operands,
                       Attributes attributes) {
  return nodes(op, operands, std::move(attributes), 1).front();
}

ValueId Importer::transposed(ValueId value, const Extents& order) {
  return node("Transpose", {value}, {{"perm", order}});
}

std::array<ValueId, 2> Importer::parameters(const Grid& grid, DType dtype) {
  const Extents extents = grid.scales.size() == 1 ? Extents{} : Extents{std::ssize(grid.scales)};
  return {constant(Tensor(DType::float32, extents, grid.scales)),
          constant(Tensor(dtype, extents, grid.zeros))};
}

ValueId Importer::dequantized(ValueId value, const Grid& grid, bool folding) {
  const auto [scale, zero] = parameters(grid, type(value).dtype);
  const ValueId real =
      node("DequantizeLinear", {value, scale, zero},
           grid.scales.size() == 1 ? Attributes() : Attributes{{"axis", grid.axis}});
  return folding ? folded(graph_->producer(real), true).front() : real;
}

std::array<ValueId, 2> Importer::parameters(const TensorRecord& activation) {
  const auto [scale, zero] = sole_grid(activation);
  return parameters({{scale}, {zero}}, activation.dtype);
}

ValueId Importer::quantized(ValueId real) {
  const auto [scale, zero] = parameters(output());
  return node("QuantizeLinear", {real, scale, zero});
}

ValueId Importer::clamped(ValueId value, double low, double high) {
  const DType dtype = type(value).dtype;
  if (output().grid) {
    const auto [scale, zero] = sole_grid(output());
    const auto [least, most] = kit::limits_of<std::int64_t>(dtype);
    for (double* bound : {&low, &high}) {
      const double level =
          static_cast<double>(zero) + std::round(static_cast<float>(*bound) / scale);
      *bound = std::clamp(level, static_cast<double>(least), static_cast<double>(most));
    }
    if (low == static_cast<double>(least) && high == static_cast<double>(most)) return value;
  }
  if (low == 0 && std::isinf(high)) return node("Relu", {value});
  return node("Clip", {value, scalar(low, dtype), scalar(high, dtype)});
}

ValueId Importer::activated(ValueId value, Activation activation) {
  if (activation == Activation::none) return value;
  if (activation == Activation::unit) return clamped(value, -1, 1);
  return clamped(value, 0, activation == Activation::relu ? HUGE_VAL : 6);
}

}  // namespace fusile::detail::tflite
