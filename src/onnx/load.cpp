#include "fusile/onnx/load.hpp"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "../support/unique_names.hpp"
#include "../tflite/model.hpp"
#include "import.hpp"
#include "model_file.hpp"

namespace fusile {
namespace detail {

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

using Ranks = std::unordered_map<std::string_view, std::size_t>;

Ranks given_ranks(const Bindings* bindings) {
  Ranks ranks;
  if (bindings == nullptr) return ranks;
  for (const auto& [name, tensor] : bindings->inputs) ranks.emplace(name, tensor.extents().size());
  for (const auto& [name, extents] : bindings->shapes) ranks.emplace(name, extents.size());
  return ranks;
}

void add_names_read(const GraphMessage& graph, std::unordered_set<std::string_view>& names) {
  for (const ValueMessage& output : graph.outputs) names.insert(output.name);
  for (const NodeMessage& node : graph.nodes) {
    names.insert(node.inputs.begin(), node.inputs.end());
    for (const AttributeMessage& attribute : node.attributes) {
      if (attribute.graph) add_names_read(*attribute.graph, names);
    }
  }
}

/// In a graph that is one If, as a merged decoder is, the inputs that only the first branch reads.
/// A run of the other gives them placeholders, whose sizes need not be what their names promise.
std::unordered_set<std::string_view> placeholder_inputs(const GraphMessage& graph) {
  std::unordered_set<std::string_view> only;
  if (graph.nodes.size() != 1 || graph.nodes.front().op != "If") return only;
  std::unordered_set<std::string_view> others;
  for (const AttributeMessage& attribute : graph.nodes.front().attributes) {
    if (attribute.graph)
      add_names_read(*attribute.graph, attribute.name == "then_branch" ? only : others);
  }
  std::erase_if(only, [&](std::string_view name) { return others.contains(name); });
  return only;
}

/// Gives the inputs' axes their symbols.
class AxisSymbols {
 public:
  /// With `equal`, axes of one name are kept apart.
  AxisSymbols(const GraphMessage& graph, const std::map<std::string, std::string>* equal,
              std::unordered_set<std::string_view> placeholders)
      : equal_(equal), placeholders_(std::move(placeholders)) {
    for (const ValueMessage& input : graph.inputs) {
      if (!input.shape) continue;
      for (const ValueMessage::Axis& axis : *input.shape) {
        names_.reserve(std::string(axis.symbol));
        if (!placeholders_.contains(input.name)) promised_.emplace(axis.symbol, "");
      }
    }
  }

  Dim take(std::string_view input, std::size_t axis, std::string_view name) {
    if (is_nameless(name)) return Dim::symbol(names_.take(join_text(input, '_', axis)));
    // A placeholder has the batch of the other inputs, but no length.
    const auto promised = promised_.find(name);
    if (equal_ == nullptr && axis > 0 && placeholders_.contains(input) &&
        promised != promised_.end()) {
      if (promised->second.empty()) {
        promised->second = names_.take(std::string(name));
        facts.emplace_back("dim_name." + promised->second, std::string(name));
      }
      return Dim::symbol(promised->second);
    }
    if (equal_ == nullptr || seen_.insert(name).second) return Dim::symbol(std::string(name));
    const std::string own = names_.take(std::string(name));
    facts.emplace_back("dim_name." + own, std::string(name));
    const auto twin = equal_->find(own);
    return Dim::symbol(twin != equal_->end() ? twin->second : own);
  }

  std::vector<Attributes::Entry> facts;  ///< For the graph's metadata.

 private:
  const std::map<std::string, std::string>* equal_;
  std::unordered_set<std::string_view> placeholders_;
  /// The names that other inputs have, each with the symbol that placeholders have in its place.
  std::unordered_map<std::string_view, std::string> promised_;
  UniqueNames names_;
  std::unordered_set<std::string_view> seen_;
};

/// `rank` serves for an input that declares none.
TensorType input_type(const ValueMessage& input, std::optional<std::size_t> rank,
                      AxisSymbols& symbols) {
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
    type.shape.push_back(extent >= 0 ? Dim(extent) : symbols.take(input.name, type.rank(), symbol));
  }
  return type;
}

ValuesByName add_inputs(const ModelMessage& model, const Ranks& ranks, AxisSymbols& symbols,
                        TensorReader& tensors, Graph& graph) {
  const Initializers initializers = initializers_of(model.graph);
  ValuesByName values;
  for (const ValueMessage& input : model.graph.inputs) {
    const auto given = ranks.find(input.name);
    const auto rank = given != ranks.end() ? std::optional(given->second) : std::nullopt;
    const auto initializer = initializers.find(input.name);
    if (initializer == initializers.end()) {
      values[input.name] = graph.add_input(input.name, input_type(input, rank, symbols));
    } else if (model.ir_version >= 4 || rank) {
      // Before IR version 4 every initializer had to be listed, so the listing meant nothing.
      const Constant fallback = tensors.read_weight(*initializer->second);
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

Attributes metadata_of(const ModelFile& opened, const Graph& graph,
                       std::vector<Attributes::Entry> facts) {
  const ModelMessage& model = opened.model;
  facts.insert(facts.end(),
               {{"nodes", model.graph.nodes.size()}, {"ir_version", model.ir_version}});
  for (std::size_t index = 0; index < opened.paths.size(); ++index) {
    std::error_code error;
    facts.emplace_back(join_text("file.", index), absolute(opened.paths[index], error).native());
  }
  const auto note = [&](std::string_view key, std::string_view text) {
    if (!text.empty()) facts.emplace_back(key, std::string(text));
  };
  // Of two facts of one name, the later counts.
  OpsetImports opsets = model.opsets;
  std::sort(opsets.begin(), opsets.end());
  for (const auto& [domain, version] : opsets) {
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

Graph make_graph(const ModelFile& opened, const Bindings* bindings, const OpSet& ops,
                 const std::map<std::string, std::string>* equal = nullptr) {
  if (opened.is_tflite) return tflite::graph_of(opened.file, bindings);
  const ModelMessage& model = opened.model;
  if (model.graph.outputs.empty()) fail_file(opened.file.path(), "its graph has no outputs");
  const Callees callees(model, ops);
  require_supported(model, callees);
  TensorReader tensors(opened.file, opened.held_data);
  Graph graph;
  const Ranks ranks = given_ranks(bindings);
  std::unordered_set<std::string_view> placeholders = placeholder_inputs(model.graph);
  // A size that is given by name is meant for every axis of that name.
  if (bindings != nullptr)
    std::erase_if(placeholders, [&](std::string_view name) { return !ranks.contains(name); });
  AxisSymbols symbols(model.graph, equal, std::move(placeholders));
  ValuesByName inputs = add_inputs(model, ranks, symbols, tensors, graph);
  if (bindings != nullptr) graph = bind_inputs(std::move(graph), *bindings);
  NoteWriter notes;
  import_model(model, callees, tensors, graph, std::move(inputs), notes);
  graph.metadata() = metadata_of(opened, graph, std::move(symbols.facts));
  notes.store(graph.metadata());
  return graph;
}

ModelFile read_model(const OpenFile& opened) {
  if (tflite::is_model(opened)) return {{opened, opened.read(0, opened.size())}, {}, {}, true};
  InputFile file = read_outline(opened);
  ModelMessage model = parse_model(file);
  return {std::move(file), std::move(model)};
}

ModelFile read_model(const std::filesystem::path& path) {
  ModelFile read = read_model(OpenFile(path));
  read.paths = external_files(read.model, path.parent_path());
  // Some may never be opened, such as those of a branch that is not taken.
  for (const std::filesystem::path& data : read.paths) note_input(data);
  read.paths.insert(read.paths.begin(), path);
  return read;
}

ModelFile read_model(const onnx::MemoryFile& model, std::span<const onnx::MemoryFile> data) {
  ModelFile read = read_model(OpenFile(model.name, model.bytes, model.size));
  read.held_data.emplace();
  for (const auto& [name, bytes, size] : data) read.held_data->emplace_back(name, bytes, size);
  return read;
}

}  // namespace
}  // namespace detail

namespace onnx {

Model::Model(detail::ModelFile file)
    : file_(std::make_shared<const detail::ModelFile>(std::move(file))) {}

Model::Model(const std::filesystem::path& path) : Model(detail::read_model(path)) {}

Model::Model(const MemoryFile& model, std::span<const MemoryFile> data)
    : Model(detail::read_model(model, data)) {}

std::span<const std::filesystem::path> Model::files() const { return file_->paths; }

void Model::require_supported(const OpSet& ops) const {
  if (file_->is_tflite) return detail::tflite::require_supported(file_->file);
  detail::require_supported(file_->model, detail::Callees(file_->model, ops));
}

std::vector<Model::Input> Model::inputs() const {
  const detail::GraphMessage& graph = file_->model.graph;
  const detail::Initializers initializers = detail::initializers_of(graph);
  std::vector<Input> inputs;
  if (file_->is_tflite) {
    for (const auto& [name, dtype] : detail::tflite::inputs_of(file_->file))
      inputs.push_back({name, dtype});
  }
  for (const bool initialized : {false, true}) {
    for (const detail::ValueMessage& input : graph.inputs) {
      if (initializers.contains(input.name) != initialized) continue;
      inputs.push_back(
          {std::string(input.name), detail::dtype_of_code(input.element_type), initialized});
    }
  }
  return inputs;
}

bool Model::has_open_shapes() const {
  const auto is_open = [](const detail::ValueMessage& input) {
    return !input.shape ||
           std::ranges::any_of(*input.shape, [](const auto& axis) { return axis.extent < 0; });
  };
  return std::ranges::any_of(file_->model.graph.inputs, is_open);
}

std::vector<NamedTensor> Model::name_inputs(std::vector<NamedTensor> tensors) const {
  const std::vector<Input> names = inputs();
  std::unordered_map<std::string_view, bool> is_given;
  for (const Input& input : names) is_given.emplace(input.name, false);
  std::vector<NamedTensor> named;
  for (std::size_t position = 0; position < tensors.size(); ++position) {
    NamedTensor& given = tensors[position];
    if (given.tensor.dtype() == DType::none) continue;
    if (!is_given.contains(given.name)) {
      if (position >= names.size()) {
        detail::fail(ErrorKind::bad_argument, "tensor ", position, " feeds nothing: the model has ",
                     names.size(), names.size() == 1 ? " input" : " inputs");
      }
      given.name = names[position].name;
    }
    if (std::exchange(is_given.at(given.name), true)) {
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

Graph Model::graph_with_axes_apart(const OpSet& ops,
                                   const std::map<std::string, std::string>& equal) const {
  return detail::make_graph(*file_, nullptr, ops, &equal);
}

Graph load(const std::filesystem::path& path, const OpSet& ops) { return Model(path).graph(ops); }

}  // namespace onnx
}  // namespace fusile
