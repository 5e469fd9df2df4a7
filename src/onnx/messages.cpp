#include "messages.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <protozero/pbf_reader.hpp>

#include "encoder.hpp"
#include "fields.hpp"

namespace fusile::detail {
namespace {

/// One message's fields in turn. Unlike protozero's own getters, these check the wire type.
class Fields {
 public:
  explicit Fields(std::string_view message) : reader_(message.data(), message.size()) {}

  /// Skips the current field if it has not been read.
  bool next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }
  [[nodiscard]] field::Number number() const { return reader_.tag(); }

  std::int64_t integer() { return take(Wire::varint).get_int64(); }
  float real() { return take(Wire::fixed32).get_float(); }
  std::string_view text() {
    const protozero::data_view view = take(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  void add_to(Notes& notes) {
    const field::Number own = number();
    const std::string_view contents = text();
    if (contents.empty()) return;
    if (notes == nullptr) notes = std::make_unique<std::string>();
    *notes += Encoder().text(own, contents).bytes();
  }

  /// Calls `use` on each number of a repeated field, packed or not.
  void each_integer(const auto& use) {
    if (!is_packed()) return use(integer());
    for (const std::int64_t value : take(Wire::length_delimited).get_packed_int64()) use(value);
  }
  /// The bytes of a repeated field of 32-bit or 64-bit floats.
  template <class Real>
  void append_reals(std::string& bytes) {
    if (is_packed()) {
      const std::string_view packed = text();
      if (packed.size() % sizeof(Real) != 0) throw protozero::invalid_length_exception();
      bytes += packed;
    } else {
      const std::uint64_t bits =
          sizeof(Real) == 4 ? take(Wire::fixed32).get_fixed32() : take(Wire::fixed64).get_fixed64();
      bytes.append(reinterpret_cast<const char*>(&bits), sizeof(Real));
    }
  }
  void each_real(const auto& use) {
    if (!is_packed()) return use(real());
    for (const float value : take(Wire::length_delimited).get_packed_float()) use(value);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  [[nodiscard]] bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }

  protozero::pbf_reader& take(Wire expected) {
    if (reader_.wire_type() != expected) throw protozero::unknown_pbf_wire_type_exception();
    unread_ = false;
    return reader_;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? std::string_view() : domain;
}

Entries::value_type parse_entry(std::string_view message) {
  Entries::value_type entry;
  for (Fields in(message); in.next();) {
    if (in.number() == field::entry::key) {
      entry.first = in.text();
    } else if (in.number() == field::entry::value) {
      entry.second = in.text();
    }
  }
  return entry;
}

OpsetImports::value_type parse_opset(std::string_view message) {
  OpsetImports::value_type opset;
  for (Fields in(message); in.next();) {
    if (in.number() == field::opset::domain) {
      opset.first = canonical_domain(in.text());
    } else if (in.number() == field::opset::version) {
      opset.second = in.integer();
    }
  }
  return opset;
}

TensorMessage parse_tensor_fields(std::string_view message) {
  namespace f = field::tensor;
  TensorMessage tensor;
  tensor.encoded = message;
  for (Fields in(message); in.next();) {
    switch (in.number()) {
      case f::dims: in.each_integer([&](std::int64_t n) { tensor.extents.push_back(n); }); break;
      case f::data_type: tensor.element_type = in.integer(); break;
      case f::name: tensor.name = in.text(); break;
      case f::raw_data: tensor.raw_data = in.text(); break;
      case f::external_data: tensor.external_data.push_back(parse_entry(in.text())); break;
      case f::data_location: tensor.is_external = in.integer() == 1; break;
      case f::doc_string:
      case f::metadata_props: in.add_to(tensor.notes); break;
      default: break;
    }
  }
  return tensor;
}

std::vector<ValueMessage::Axis> parse_shape(std::string_view message) {
  std::vector<ValueMessage::Axis> shape;
  for (Fields axes(message); axes.next();) {
    if (axes.number() != field::shape::dim) continue;
    ValueMessage::Axis& axis = shape.emplace_back();
    for (Fields in(axes.text()); in.next();) {
      if (in.number() == field::shape::dim_value) {
        axis.extent = in.integer();
      } else if (in.number() == field::shape::dim_param) {
        axis.symbol = in.text();
      }
    }
  }
  return shape;
}

void parse_tensor_type(std::string_view message, ValueMessage& value) {
  for (Fields in(message); in.next();) {
    if (in.number() == field::tensor_type::elem_type) {
      value.element_type = in.integer();
    } else if (in.number() == field::tensor_type::shape) {
      value.shape = parse_shape(in.text());
    }
  }
}

void parse_type(std::string_view message, ValueMessage& value) {
  namespace f = field::type;
  for (Fields in(message); in.next();) {
    switch (in.number()) {
      case f::tensor_type: parse_tensor_type(in.text(), value); break;
      case f::sequence_type: value.container = "sequences"; break;
      case f::map_type: value.container = "maps"; break;
      case f::opaque_type: value.container = "opaque values"; break;
      case f::sparse_tensor_type: value.container = "sparse tensors"; break;
      case f::optional_type: value.container = "optional values"; break;
      default: break;
    }
  }
}

ValueMessage parse_value(std::string_view message) {
  namespace f = field::value_info;
  ValueMessage value;
  for (Fields in(message); in.next();) {
    switch (in.number()) {
      case f::name: value.name = in.text(); break;
      case f::type: parse_type(in.text(), value); break;
      case f::doc_string: value.doc_string = in.text(); break;
      case f::metadata_props: in.add_to(value.notes); break;
      default: break;
    }
  }
  return value;
}

GraphMessage parse_graph(std::string_view message, int depth);

AttributeMessage parse_attribute(std::string_view message, int depth) {
  namespace f = field::attribute;
  using Type = AttributeMessage::Type;
  AttributeMessage attribute;
  attribute.encoded_size = message.size();
  // The oldest files leave the type out; the value's field then tells it.
  Type implied = Type::undefined;
  for (Fields in(message); in.next();) {
    switch (in.number()) {
      case f::name: attribute.name = in.text(); break;
      case f::ref_attr_name: attribute.reference = in.text(); break;
      case f::doc_string: in.add_to(attribute.notes); break;
      case f::type:
        attribute.type = static_cast<Type>(std::clamp<std::int64_t>(in.integer(), 0, 255));
        break;
      case f::f:
        implied = Type::real;
        attribute.real = in.real();
        break;
      case f::i:
        implied = Type::integer;
        attribute.integer = in.integer();
        break;
      case f::s:
        implied = Type::text;
        attribute.text = in.text();
        break;
      case f::t:
        implied = Type::tensor;
        attribute.tensor = std::make_unique<TensorMessage>(parse_tensor_fields(in.text()));
        break;
      case f::g:
        implied = Type::graph;
        attribute.graph = std::make_unique<GraphMessage>(parse_graph(in.text(), depth + 1));
        break;
      case f::strings:
        implied = Type::texts;
        attribute.texts.push_back(in.text());
        break;
      case f::floats:
        implied = Type::reals;
        in.each_real([&](float value) { attribute.reals.push_back(value); });
        break;
      case f::ints:
        implied = Type::integers;
        in.each_integer([&](std::int64_t value) { attribute.integers.push_back(value); });
        break;
      default: break;
    }
  }
  if (attribute.type == Type::undefined) attribute.type = implied;
  return attribute;
}

NodeMessage parse_node(std::string_view message, int depth) {
  namespace f = field::node;
  NodeMessage node;
  node.encoded_size = message.size();
  for (Fields in(message); in.next();) {
    switch (in.number()) {
      case f::input: node.inputs.push_back(in.text()); break;
      case f::output: node.outputs.push_back(in.text()); break;
      case f::name: node.name = in.text(); break;
      case f::op_type: node.op = in.text(); break;
      case f::attribute: node.attributes.push_back(parse_attribute(in.text(), depth)); break;
      case f::domain: node.domain = canonical_domain(in.text()); break;
      case f::overload: node.overload = in.text(); break;
      case f::doc_string:
      case f::metadata_props: in.add_to(node.notes); break;
      default: break;
    }
  }
  return node;
}

GraphMessage parse_graph(std::string_view message, int depth) {
  namespace f = field::graph;
  if (depth > deepest_nesting) {
    fail(ErrorKind::bad_file, "graphs nest more than ", deepest_nesting, " deep");
  }
  GraphMessage graph;
  for (Fields in(message); in.next();) {
    switch (in.number()) {
      case f::node: graph.nodes.push_back(parse_node(in.text(), depth)); break;
      case f::name: graph.name = in.text(); break;
      case f::initializer: graph.initializers.push_back(parse_tensor_fields(in.text())); break;
      case f::doc_string: graph.doc_string = in.text(); break;
      case f::input: graph.inputs.push_back(parse_value(in.text())); break;
      case f::output: graph.outputs.push_back(parse_value(in.text())); break;
      case f::value_info: {
        ValueMessage value = parse_value(in.text());
        const bool noted = value.notes || !value.doc_string.empty();
        (noted ? graph.noted_values : graph.typed_values).push_back(std::move(value));
        break;
      }
      case f::sparse_initializer: graph.has_sparse_initializers = true; break;
      case f::metadata_props: graph.properties.push_back(parse_entry(in.text())); break;
      default: break;
    }
  }
  return graph;
}

FunctionMessage parse_function(std::string_view message) {
  namespace f = field::function;
  FunctionMessage function;
  for (Fields in(message); in.next();) {
    switch (in.number()) {
      case f::name: function.name = in.text(); break;
      case f::input: function.inputs.push_back(in.text()); break;
      case f::output: function.outputs.push_back(in.text()); break;
      case f::node: function.nodes.push_back(parse_node(in.text(), 0)); break;
      case f::opset_import: function.opsets.push_back(parse_opset(in.text())); break;
      case f::domain: function.domain = canonical_domain(in.text()); break;
      case f::attribute_proto: function.defaults.push_back(parse_attribute(in.text(), 0)); break;
      case f::overload: function.overload = in.text(); break;
      default: break;
    }
  }
  return function;
}

/// Nothing if there is no graph.
std::optional<ModelMessage> parse_model_fields(std::string_view message) {
  namespace f = field::model;
  ModelMessage model;
  model.encoded_size = message.size();
  bool has_graph = false;
  for (Fields in(message); in.next();) {
    switch (in.number()) {
      case f::ir_version: model.ir_version = in.integer(); break;
      case f::producer_name: model.producer_name = in.text(); break;
      case f::producer_version: model.producer_version = in.text(); break;
      case f::domain: model.domain = in.text(); break;
      case f::model_version: model.model_version = in.integer(); break;
      case f::doc_string: model.doc_string = in.text(); break;
      case f::graph:
        model.graph = parse_graph(in.text(), 0);
        has_graph = true;
        break;
      case f::opset_import: model.opsets.push_back(parse_opset(in.text())); break;
      case f::metadata_props: model.properties.push_back(parse_entry(in.text())); break;
      case f::functions: model.functions.push_back(parse_function(in.text())); break;
      default: break;
    }
  }
  if (!has_graph) return std::nullopt;
  return model;
}

/// Runs `parse`, which gives nothing for a message of another kind.
auto parse_file(const InputFile& file, std::string_view expected, const auto& parse) {
  bool ends_early = false;
  try {
    if (auto parsed = parse(file.contents())) return std::move(*parsed);
  } catch (const protozero::end_of_buffer_exception&) {
    ends_early = true;
  } catch (const protozero::exception&) {
    ends_early = false;
  }
  if (const std::string_view format = file.foreign_format(); !format.empty()) {
    fail_file(file.path(), "not ", expected, " but ", format);
  }
  // Models and tensors both start with field 1 or 2, as a number.
  const char first = file.contents().front();
  if (ends_early && (first == 0x08 || first == 0x10)) {
    fail_file(file.path(), "truncated: it ends in the middle of a field, after ",
              file.contents().size(), " bytes");
  }
  fail_file(file.path(), "not ", expected, ", or a damaged one");
}

}  // namespace

ModelMessage parse_model(const InputFile& file) {
  ModelMessage model = parse_file(file, "an ONNX model", parse_model_fields);
  if (model.opsets.empty()) fail_file(file.path(), "truncated, or invalid: it imports no opset");
  return model;
}

TensorMessage parse_tensor(const InputFile& file) {
  return parse_file(file, "an ONNX tensor", [](std::string_view message) {
    TensorMessage tensor = parse_tensor_fields(message);
    return tensor.element_type > 0 ? std::optional(std::move(tensor)) : std::nullopt;
  });
}

std::string typed_elements(const TensorMessage& tensor, DType dtype) {
  namespace f = field::tensor;
  const field::Number holder = dtype == DType::float32                            ? f::float_data
                               : dtype == DType::float64                          ? f::double_data
                               : dtype == DType::int64                            ? f::int64_data
                               : dtype == DType::uint32 || dtype == DType::uint64 ? f::uint64_data
                                                                                  : f::int32_data;
  std::string bytes;
  try {
    for (Fields in(tensor.encoded); in.next();) {
      if (in.number() != holder) continue;
      if (holder == f::float_data) {
        in.append_reals<float>(bytes);
      } else if (holder == f::double_data) {
        in.append_reals<double>(bytes);
      } else {
        // Narrower elements, and the bits of 16-bit floats, are the low bytes of each number.
        in.each_integer([&](std::int64_t value) {
          bytes.append(reinterpret_cast<const char*>(&value), size_of(dtype));
        });
      }
    }
  } catch (const protozero::exception&) {
    fail(ErrorKind::bad_file, "tensor ", printable(tensor.name), " is damaged");
  }
  return bytes;
}

}  // namespace fusile::detail
