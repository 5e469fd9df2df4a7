#include "written_graph.hpp"

#include <map>
#include <memory>
#include <unordered_set>

#include "../driver/model.hpp"
#include "../onnx/messages.hpp"

namespace fusile::provider {
namespace {

namespace field = detail::field;
using detail::Encoder;

Encoder shape_message(const Ort::ConstTensorTypeAndShapeInfo& type) {
  const std::vector<const char*> symbols = type.GetSymbolicDimensions();
  Encoder shape;
  for (std::size_t axis = 0; const std::int64_t extent : type.GetShape()) {
    const char* symbol = symbols[axis++];
    Encoder dim;
    if (extent >= 0) {
      dim.integer(field::shape::dim_value, extent);
    } else if (symbol != nullptr) {
      dim.text(field::shape::dim_param, symbol);
    }
    shape.message(field::shape::dim, dim);
  }
  return shape;
}

Encoder value_message(const Ort::ConstValueInfo& value, bool with_shape = true) {
  Encoder message;
  message.text(field::value_info::name, value.GetName());
  const ONNXTensorElementDataType element_type = element_type_of(value);
  if (element_type == ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED) return message;
  const auto type = value.TypeInfo().GetTensorTypeAndShapeInfo();
  Encoder tensor;
  tensor.integer(field::tensor_type::elem_type, element_type);
  if (with_shape && type.HasShape()) tensor.message(field::tensor_type::shape, shape_message(type));
  return message.message(field::value_info::type,
                         Encoder().message(field::type::tensor_type, tensor));
}

/// Texts have none, and fusile refuses them by their type.
std::string_view bytes_of(const Ort::ConstValue& tensor) {
  if (tensor.GetTensorTypeAndShapeInfo().GetElementType() == ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING)
    return {};
  return {static_cast<const char*>(tensor.GetTensorRawData()), tensor.GetTensorSizeInBytes()};
}

Encoder tensor_outline(const Ort::ConstValue& tensor) {
  const Ort::TensorTypeAndShapeInfo type = tensor.GetTensorTypeAndShapeInfo();
  Encoder message;
  for (const std::int64_t extent : type.GetShape()) message.integer(field::tensor::dims, extent);
  return message.integer(field::tensor::data_type, type.GetElementType());
}

template <class T>
std::vector<T> values_of(const Ort::ConstOpAttr& attribute, bool is_list) {
  std::vector<T> values(is_list ? 0 : 1);
  Ort::ThrowOnError(
      (is_list ? attribute.GetValueArray(values) : attribute.GetValue(values.front())).release());
  return values;
}

Encoder attribute_start(std::string_view name, detail::AttributeMessage::Type type) {
  return Encoder()
      .text(field::attribute::name, name)
      .integer(field::attribute::type, static_cast<std::int64_t>(type));
}

Encoder attribute_message(const Ort::ConstOpAttr& attribute) {
  namespace f = field::attribute;
  using enum detail::AttributeMessage::Type;
  const OrtOpAttrType type = attribute.GetType();
  const bool is_list =
      type == ORT_OP_ATTR_INTS || type == ORT_OP_ATTR_FLOATS || type == ORT_OP_ATTR_STRINGS;
  const std::string name = attribute.GetName();
  Encoder message;
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    message = attribute_start(name, is_list ? integers : integer);
    for (const std::int64_t value : values_of<std::int64_t>(attribute, is_list))
      message.integer(is_list ? f::ints : f::i, value);
  } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    message = attribute_start(name, is_list ? reals : real);
    for (const float value : values_of<float>(attribute, is_list))
      message.real(is_list ? f::floats : f::f, value);
  } else if (type == ORT_OP_ATTR_STRING || type == ORT_OP_ATTR_STRINGS) {
    message = attribute_start(name, is_list ? texts : text);
    for (const std::string& value : values_of<std::string>(attribute, is_list))
      message.text(is_list ? f::strings : f::s, value);
  } else if (type == ORT_OP_ATTR_TENSOR) {
    Ort::Value value;
    Ort::ThrowOnError(attribute.GetTensorAttributeAsOrtValue(value).release());
    message = attribute_start(name, tensor)
                  .message(f::t, tensor_outline(value.GetConst())
                                     .text(field::tensor::raw_data, bytes_of(value.GetConst())));
  } else {
    message = attribute_start(name, undefined);
  }
  return message;
}

/// What the graph's nodes read and none of them makes, each once.
std::vector<Ort::ConstValueInfo> free_values(const Ort::ConstGraph& graph) {
  const std::vector<Ort::ConstNode> nodes = graph.GetNodes();
  std::unordered_set<std::string> seen;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& value : values_made_by(node)) seen.insert(value.GetName());
  }
  std::vector<Ort::ConstValueInfo> values;
  for (const Ort::ConstNode& node : nodes) {
    for (const Ort::ConstValueInfo& value : values_read_by(node)) {
      if (seen.insert(value.GetName()).second) values.push_back(value);
    }
  }
  return values;
}

}  // namespace

WrittenGraph::WrittenGraph(const Ort::ConstGraph& graph) {
  std::vector<Ort::ConstValueInfo> inputs = free_values(graph);
  std::erase_if(inputs, [](const auto& value) { return value.IsConstantInitializer(); });
  write(graph, inputs, graph.GetOutputs());
  for (const Ort::ConstNode& maker : graph.GetNodes()) {
    for (const Ort::ConstValueInfo& value : values_made_by(maker))
      graph_.message(field::graph::value_info, value_message(value));
  }
}

WrittenGraph::WrittenGraph(const Ort::ConstGraph& graph, const Ort::ConstNode& fused)
    : copies_weights_(true) {
  write(graph, fused.GetInputs(), fused.GetOutputs());
}

void WrittenGraph::write(const Ort::ConstGraph& graph, Values inputs, Values outputs) {
  header_.integer(field::model::ir_version, graph.GetOnnxIRVersion());
  for (const auto& [domain, version] : graph.GetOperatorSets()) {
    header_.message(
        field::model::opset_import,
        Encoder().text(field::opset::domain, domain).integer(field::opset::version, version));
  }
  std::unordered_set<std::string> given;
  for (const Ort::ConstValueInfo& input : inputs) {
    given.insert(input.GetName());
    declared_inputs_.message(field::graph::input, value_message(input));
    open_inputs_.message(field::graph::input, value_message(input, false));
  }
  for (const Ort::ConstValueInfo& value : free_values(graph)) {
    if (!given.contains(value.GetName()))
      graph_.message(field::graph::initializer, initializer(value));
  }
  for (const Ort::ConstNode& each : graph.GetNodes())
    graph_.message(field::graph::node, node(each));
  for (const Ort::ConstValueInfo& output : outputs)
    graph_.message(field::graph::output, value_message(output, false));
}

Encoder WrittenGraph::initializer(const Ort::ConstValueInfo& value) {
  Ort::ConstValue tensor{nullptr};
  Ort::ThrowOnError(value.GetInitializer(tensor).release());
  if (static_cast<const OrtValue*>(tensor) == nullptr)
    detail::fail(ErrorKind::unsupported, "ONNX Runtime gives no value for ", value.GetName());
  const auto bytes = std::as_bytes(std::span(bytes_of(tensor).data(), bytes_of(tensor).size()));
  const std::string location = detail::join_text(weights_.size());
  const onnx::MemoryFile file =
      copies_weights_
          ? driver::copied_file(location, bytes)
          : onnx::MemoryFile{location, {std::shared_ptr<void>(), bytes.data()}, std::ssize(bytes)};
  weights_.push_back(file);
  return tensor_outline(tensor)
      .text(field::tensor::name, value.GetName())
      .entry(field::tensor::external_data, "location", file.name)
      .integer(field::tensor::data_location, 1);
}

Encoder WrittenGraph::node(const Ort::ConstNode& written) {
  const auto name_of = [](const Ort::ConstValueInfo& value) {
    return static_cast<const OrtValueInfo*>(value) != nullptr ? value.GetName() : std::string();
  };
  Encoder message;
  for (const auto& value : written.GetInputs()) message.text(field::node::input, name_of(value));
  for (const auto& value : written.GetOutputs()) message.text(field::node::output, name_of(value));
  message.text(field::node::name, written.GetName())
      .text(field::node::op_type, written.GetOperatorType())
      .text(field::node::domain, written.GetDomain());
  // The runtime lists them in no fixed order, and the cache goes by what is written.
  std::map<std::string, Encoder> attributes;
  for (const Ort::ConstOpAttr& attribute : written.GetAttributes()) {
    if (attribute.GetType() != ORT_OP_ATTR_GRAPH)
      attributes[attribute.GetName()] = attribute_message(attribute);
  }
  for (const auto& [name, graph] : written.GetSubgraphs()) {
    attributes[name] = attribute_start(name, detail::AttributeMessage::Type::graph)
                           .message(field::attribute::g, body(graph));
  }
  for (const auto& [name, attribute] : attributes)
    message.message(field::node::attribute, attribute);
  return message;
}

Encoder WrittenGraph::body(const Ort::ConstGraph& graph) {
  Encoder message;
  for (const auto& input : graph.GetInputs())
    message.message(field::graph::input, value_message(input));
  for (const auto& value : graph.GetInitializers()) {
    if (!value.IsFromOuterScope()) message.message(field::graph::initializer, initializer(value));
  }
  for (const auto& each : graph.GetNodes()) message.message(field::graph::node, node(each));
  for (const auto& output : graph.GetOutputs())
    message.message(field::graph::output, value_message(output));
  return message;
}

onnx::Model WrittenGraph::model(Shapes shapes) const {
  Encoder graph = graph_;
  graph.append(shapes == Shapes::declared ? declared_inputs_ : open_inputs_);
  const std::string text = Encoder(header_).message(field::model::graph, graph).bytes();
  return onnx::Model(driver::copied_file("ONNX Runtime's graph", std::as_bytes(std::span(text))),
                     weights_);
}

}  // namespace fusile::provider
