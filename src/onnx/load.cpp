#include "fusile/onnx/load.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "import.hpp"
#include "names.hpp"

namespace fusile {
namespace detail {

struct ModelFile {
  InputFile file;
  ModelMessage model;
};

namespace {

using Initializers = std::unordered_map<std::string_view, const TensorMessage*>;

/// Those that are also listed as inputs.
Initializers initializers_of(const GraphMessage& graph) {
  std::unordered_set<std::string_view> inputs(graph.inputs.size());
  for (const ValueMessage& input : graph.inputs) inputs.insert(input.name);
  Initializers found;
  for (const TensorMessage& tensor : graph.initializers) {
    if (inputs.contains(tensor.name)) found.emplace(tensor.name, &tensor);
  }
  return found;
}

/// Exporters write these for extents that have nothing to do with one another.
bool is_nameless(std::string_view symbol) {
  return symbol.empty() || symbol == "?" || symbol == "-1" || symbol == "None";
}

std::optional<std::size_t> given_rank(const Bindings* bindings, std::string_view name) {
  if (bindings == nullptr) return std::nullopt;
  if (const Tensor* tensor = find_tensor(bindings->inputs, name)) return tensor->extents().size();
  for (const auto& [input, extents] : bindings->shapes) {
    if (input == name) return extents.size();
  }
  return std::nullopt;
}

/// `rank` serves for an input that declares none.
TensorType input_type(const ValueMessage& input, std::optional<std::size_t> rank,
                      UniqueNames& symbols) {
  if (input.name.empty()) fail(ErrorKind::bad_graph, "an input has no name");
  const std::string subject = "input " + printable(input.name);
  TensorType type{dtype_of_code(input.element_type), {}};
  if (type.dtype == DType::none) fail(ErrorKind::bad_graph, subject, " has no element type");
  if (!input.shape && !rank) {
    fail(ErrorKind::bad_argument, subject, " declares no shape; give its shape or the input");
  }
  const auto axes = input.shape ? *input.shape : std::vector<ValueMessage::Axis>(*rank);
  if (axes.size() > most_axes) fail(ErrorKind::bad_graph, subject, " has too many axes");
  Bytes size = size_of(type.dtype);
  for (const auto& [extent, symbol] : axes) {
    if (__builtin_mul_overflow(size, std::max<std::int64_t>(extent, 1), &size)) {
      fail(ErrorKind::bad_graph, subject, " has a size that overflows 64 bits");
    }
    if (extent < -1) fail(ErrorKind::bad_graph, subject, " has the negative extent ", extent);
    type.shape.push_back(extent >= 0 ? Dim(extent)
                         : is_nameless(symbol)
                             ? Dim::symbol(symbols.take(join_text(input.name, '_', type.rank())))
                             : Dim::symbol(std::string(symbol)));
  }
  return type;
}

ValuesByName add_inputs(const ModelMessage& model, const Bindings* bindings, TensorReader& tensors,
                        Graph& graph) {
  UniqueNames symbols;
  for (const ValueMessage& input : model.graph.inputs) {
    if (!input.shape) continue;
    for (const ValueMessage::Axis& axis : *input.shape) symbols.reserve(std::string(axis.symbol));
  }
  const Initializers initializers = initializers_of(model.graph);
  ValuesByName values;
  for (const ValueMessage& input : model.graph.inputs) {
    const auto rank = given_rank(bindings, input.name);
    const auto initializer = initializers.find(input.name);
    if (initializer == initializers.end()) {
      values[input.name] = graph.add_input(input.name, input_type(input, rank, symbols));
    } else if (model.ir_version >= 4 || rank) {
      // Before IR version 4 every initializer had to be listed, so the listing meant nothing.
      const Tensor fallback = tensors.read(*initializer->second);
      const TensorType type = input_type(input, rank.value_or(fallback.extents().size()), symbols);
      values[input.name] = graph.add_input(input.name, type, fallback);
      if (fallback.dtype() != type.dtype || fallback.extents().size() != type.rank()) {
        fail(ErrorKind::bad_graph, "input ", printable(input.name), " is ", type,
             ", but its initializer is ", fallback.type());
      }
    }
  }
  return values;
}

Attributes metadata_of(const ModelMessage& model, const Graph& graph) {
  std::vector<Attributes::Entry> facts{{"nodes", model.graph.nodes.size()},
                                       {"ir_version", model.ir_version}};
  const auto note = [&](std::string_view key, std::string_view text) {
    if (!text.empty()) facts.emplace_back(key, std::string(text));
  };
  for (const auto& [domain, version] : model.opsets) {
    facts.emplace_back(domain.empty() ? "opset" : join_text("opset.", domain), version);
  }
  if (model.model_version != 0) facts.emplace_back("model_version", model.model_version);
  note("producer_name", model.producer_name);
  note("producer_version", model.producer_version);
  note("domain", model.domain);
  note("doc_string", model.doc_string);
  note("graph_name", model.graph.name);
  note("graph_doc_string", model.graph.doc_string);
  for (const auto& [key, text] : model.properties) {
    facts.emplace_back(join_text("property.", key), std::string(text));
  }
  for (const auto& [key, text] : model.graph.properties) {
    facts.emplace_back(join_text("graph_property.", key), std::string(text));
  }
  for (const ValueMessage& input : model.graph.inputs) {
    note(join_text("doc_string.", input.name), input.doc_string);
  }
  for (std::size_t index = 0; index < graph.output_count(); ++index) {
    const ValueMessage& output = model.graph.outputs[index];
    note(join_text("doc_string.", output.name), output.doc_string);
    const Shape& inferred = graph.type(graph.output(index)).shape;
    if (!output.shape || output.shape->size() != inferred.size()) continue;
    for (std::size_t axis = 0; axis < inferred.size(); ++axis) {
      // A name that inference has too needs no note, and can then still be bound.
      const std::string_view symbol = (*output.shape)[axis].symbol;
      if (inferred[axis].symbol_name() == symbol) continue;
      note(join_text("output_dim.", axis, '.', output.name), symbol);
    }
  }
  return Attributes::from(std::move(facts));
}

Graph make_graph(const ModelFile& opened, const Bindings* bindings, const OpSet& ops) {
  const ModelMessage& model = opened.model;
  if (model.graph.outputs.empty()) fail_file(opened.file.path(), "its graph has no outputs");
  const Callees callees(model, ops);
  require_supported(model, callees);
  TensorReader tensors(opened.file);
  Graph graph;
  ValuesByName inputs = add_inputs(model, bindings, tensors, graph);
  if (bindings != nullptr) graph = bind_inputs(std::move(graph), *bindings);
  import_model(model, callees, tensors, graph, std::move(inputs));
  graph.metadata() = metadata_of(model, graph);
  return graph;
}

}  // namespace
}  // namespace detail

namespace onnx {

Model::Model(const std::filesystem::path& path) {
  detail::InputFile file(path);
  detail::ModelMessage model = detail::parse_model(file);
  file_ = std::make_shared<const detail::ModelFile>(
      detail::ModelFile{std::move(file), std::move(model)});
}

void Model::require_supported(const OpSet& ops) const {
  detail::require_supported(file_->model, detail::Callees(file_->model, ops));
}

std::vector<NamedTensor> Model::name_inputs(std::vector<NamedTensor> tensors) const {
  const detail::GraphMessage& graph = file_->model.graph;
  const detail::Initializers initializers = detail::initializers_of(graph);
  std::vector<std::string_view> names;
  for (const bool initialized : {false, true}) {
    for (const detail::ValueMessage& input : graph.inputs) {
      if (initializers.contains(input.name) == initialized) names.push_back(input.name);
    }
  }
  const std::unordered_set<std::string_view> known(names.begin(), names.end());
  std::vector<NamedTensor> named;
  for (std::size_t position = 0; position < tensors.size(); ++position) {
    NamedTensor& given = tensors[position];
    if (given.tensor.dtype() == DType::none) continue;
    if (!known.contains(given.name)) {
      if (position >= names.size()) {
        detail::fail(ErrorKind::bad_argument, "tensor ", position, " feeds nothing: the model has ",
                     names.size(), names.size() == 1 ? " input" : " inputs");
      }
      given.name = names[position];
    }
    if (find_tensor(named, given.name) != nullptr) {
      detail::fail(ErrorKind::bad_argument, "input ", detail::printable(given.name),
                   " is given twice");
    }
    named.push_back(std::move(given));
  }
  return named;
}

Graph Model::graph(const OpSet& ops) const { return detail::make_graph(*file_, nullptr, ops); }

Graph Model::graph(const Bindings& bindings, const OpSet& ops) const {
  return detail::make_graph(*file_, &bindings, ops);
}

Graph load(const std::filesystem::path& path, const OpSet& ops) { return Model(path).graph(ops); }

}  // namespace onnx
}  // namespace fusile
