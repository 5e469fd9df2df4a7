#include "fusile/tflite/load.hpp"

#include "fusile/graph/fold.hpp"
#include "importer.hpp"
#include "model.hpp"

namespace fusile {
namespace detail::tflite {
namespace {

const Conversions& conversions() {
  static const Conversions all = [] {
    Conversions joined = layer_conversions();
    joined.merge(elementwise_conversions());
    joined.merge(movement_conversions());
    return joined;
  }();
  return all;
}

Subgraph supported_subgraph(const InputFile& file) {
  Subgraph source(file);
  for (const OperatorRecord& op : source.operators) {
    if (!conversions().contains(op.name)) source.lacking.insert(op.name);
  }
  std::string list;
  for (const std::string& lacking : source.lacking)
    list += join_text(list.empty() ? "" : ", ", lacking);
  if (!list.empty()) fail(ErrorKind::unsupported, "unsupported: ", list);
  return source;
}

/// The tensors' own, made distinct.
std::vector<std::string> names_of(const Subgraph& source, const Numbers& tensors,
                                  const char* nameless) {
  UniqueNames taken;
  std::vector<std::string> names;
  for (const std::int64_t tensor : tensors) {
    const std::string& name = source.tensors[tensor].name;
    names.push_back(taken.take(name.empty() ? nameless : name));
  }
  return names;
}

Graph with_inputs(const Subgraph& source, const Bindings* bindings) {
  Graph graph;
  DimValues usual;
  const std::vector<std::string> names = names_of(source, source.inputs, "input");
  for (std::size_t index = 0; index < names.size(); ++index) {
    const TensorRecord& tensor = source.tensors[source.inputs[index]];
    Shape shape = to_shape(tensor.extents);
    for (std::size_t axis = 0; axis < tensor.signature.size(); ++axis) {
      if (tensor.signature[axis] != -1) continue;
      shape[axis] = Dim::symbol(
          usual.emplace_back(join_text(names[index], '_', axis), tensor.extents[axis]).first);
    }
    graph.add_input(names[index], {tensor.dtype, shape});
  }
  if (bindings == nullptr) return graph;
  Bindings all = *bindings;
  const DimValues solved = solve_dims(graph, all);
  for (const auto& [symbol, size] : usual) {
    if (!substitute(Dim::symbol(symbol), solved).is_static()) all.dims.emplace_back(symbol, size);
  }
  return bind_inputs(std::move(graph), all);
}

}  // namespace

bool is_model(const OpenFile& file) {
  constexpr Bytes header = 8;
  if (file.size() < header || !file.part(0, header).ends_with("TFL3")) return false;
  if (file.size() >= 2_GiB - 1)
    fail_file(file.path(), "a TensorFlow Lite model may have at most 2 GiB");
  return true;
}

std::vector<std::pair<std::string, DType>> inputs_of(const InputFile& file) {
  const Subgraph source(file);
  std::vector<std::pair<std::string, DType>> inputs;
  for (std::string& name : names_of(source, source.inputs, "input"))
    inputs.emplace_back(std::move(name), source.tensors[source.inputs[inputs.size()]].dtype);
  return inputs;
}

void require_supported(const InputFile& file) { supported_subgraph(file); }

Graph graph_of(const InputFile& file, const Bindings* bindings) {
  const StandardFloatMode mode;
  const Subgraph source = supported_subgraph(file);
  Graph graph = with_inputs(source, bindings);
  Importer importer(source, graph);
  for (const OperatorRecord& op : source.operators) importer.convert(op, conversions().at(op.name));
  const std::vector<std::string> names = names_of(source, source.outputs, "output");
  for (std::size_t index = 0; index < names.size(); ++index)
    graph.add_output(names[index], importer.value_of(source.outputs[index]));
  erase_dead_nodes(graph);
  std::error_code error;
  graph.metadata() = {{"file.0", absolute(file.path(), error).native()},
                      {"nodes", source.operators.size()}};
  return graph;
}

}  // namespace detail::tflite

Graph tflite::load(const std::filesystem::path& path, const Bindings& bindings) {
  const detail::OpenFile file(path);
  if (!detail::tflite::is_model(file)) {
    const std::string_view format = file.foreign_format();
    detail::fail_file(path, "not a TensorFlow Lite model", format.empty() ? "" : " but ", format);
  }
  return detail::tflite::graph_of({file, file.read(0, file.size())}, &bindings);
}

}  // namespace fusile
