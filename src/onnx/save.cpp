#include "fusile/onnx/save.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "export.hpp"
#include "fusile/onnx/load.hpp"

namespace fusile {
namespace detail {
namespace {

/// For a graph that came from no file: recent, and one that runtimes have caught up with.
constexpr int default_opset = 21;
/// Runtimes have no kernels for the broadcasting of opset 6.
constexpr int oldest_written_opset = 7;

/// Less than this is not worth a second file.
constexpr Bytes least_external_data = 1_MiB;

std::int64_t fact_or(const Attributes& facts, std::string_view name, std::int64_t otherwise) {
  return facts.contains(name) ? facts.integer(name) : otherwise;
}

/// The version of the file format that came with `opset`, but at least the one in which
/// initializers need not be inputs, and if need be the one that has functions.
std::int64_t least_ir_version(int opset, bool has_functions) {
  constexpr std::array first_opsets_from_5{10, 11, 12, 15, 19, 21, 23, 24, 25};
  const auto later = std::count_if(first_opsets_from_5.begin(), first_opsets_from_5.end(),
                                   [&](int first) { return first <= opset; });
  return std::max<std::int64_t>(4 + later, has_functions ? 8 : 4);
}

Bytes large_weight_bytes(const Graph& graph) {
  Bytes total = 0;
  for (std::size_t id = 0; id < graph.value_limit(); ++id) {
    const auto value = static_cast<ValueId>(id);
    const Constant* weight = graph.is_input(value) ? graph.fallback(value) : graph.constant(value);
    if (weight == nullptr || graph.use_count(value) == 0) continue;
    if (WeightWriter::is_large(*weight)) total += weight->size() * size_of(weight->dtype());
  }
  return total;
}

void add_text_fact(Encoder& out, field::Number number, const Attributes& facts,
                   std::string_view name) {
  if (facts.contains(name)) out.text(number, facts.text(name));
}

void add_properties(Encoder& out, field::Number number, const Attributes& facts,
                    std::string_view prefix) {
  for (const auto& [name, value] : facts) {
    if (!name.starts_with(prefix)) continue;
    out.entry(number, name.substr(prefix.size()), std::get<std::string>(value.value()));
  }
}

/// The graph comes last, and is left for the caller to append.
Encoder model_up_to_graph(ExportedGraph& exported, const Attributes& facts, int opset) {
  Encoder& graph = exported.graph;
  graph.text(field::graph::name, facts.contains("graph_name") ? facts.text("graph_name") : "graph");
  add_text_fact(graph, field::graph::doc_string, facts, "graph_doc_string");
  add_properties(graph, field::graph::metadata_props, facts, "graph_property.");

  namespace f = field::model;
  Encoder model;
  model.integer(f::ir_version, std::max(fact_or(facts, "ir_version", 0),
                                        least_ir_version(opset, !exported.functions.empty())));
  add_text_fact(model, f::producer_name, facts, "producer_name");
  add_text_fact(model, f::producer_version, facts, "producer_version");
  add_text_fact(model, f::domain, facts, "domain");
  add_text_fact(model, f::doc_string, facts, "doc_string");
  if (facts.contains("model_version")) {
    model.integer(f::model_version, facts.integer("model_version"));
  }
  add_properties(model, f::metadata_props, facts, "property.");
  for (const auto& [domain, version] : exported.opsets) {
    model.message(f::opset_import, encode_opset(domain, version));
  }
  for (const Encoder& function : exported.functions) model.message(f::functions, function);
  return model.start(f::graph, graph.bytes().size());
}

/// The files that a graph was read from: its model's own, and then those of its data.
class SourceFiles {
 public:
  explicit SourceFiles(const Attributes& facts) {
    for (std::string key = "file.0"; facts.contains(key); key = join_text("file.", paths_.size()))
      paths_.emplace_back(facts.text(key));
  }

  /// Where the weights of a model at `path` can go, so that they replace none that are needed.
  [[nodiscard]] std::filesystem::path data_path_for(const std::filesystem::path& path) const {
    const bool replaces_model = is_model(path);
    std::filesystem::path data = path.native() + ".data";
    for (int number = 2; !replaces_model && includes(data, 0); ++number)
      data = join_text(path.native(), '.', number, ".data");
    return data;
  }

  void require_no_data(const std::filesystem::path& path) const {
    if (!includes(path, 1)) return;
    fail(ErrorKind::bad_argument, "writing ", printable(path.native()),
         " would replace the weights of ", printable(paths_.front().native()),
         "; choose another name");
  }

 private:
  [[nodiscard]] bool includes(const std::filesystem::path& path, std::size_t first) const {
    std::error_code error;
    for (std::size_t index = first; index < paths_.size(); ++index) {
      if (equivalent(path, paths_[index], error)) return true;
    }
    return false;
  }

  /// Not a link to it, which would be replaced and leave the model as it is.
  [[nodiscard]] bool is_model(const std::filesystem::path& path) const {
    std::error_code error;
    return !paths_.empty() &&
           canonical(paths_.front(), error) ==
               canonical(absolute(path, error).parent_path(), error) / path.filename();
  }

  std::vector<std::filesystem::path> paths_;
};

}  // namespace
}  // namespace detail

onnx::Saved onnx::save(const std::filesystem::path& path, const Graph& graph,
                       std::span<const NodeGroup> groups) {
  using namespace detail;
  const SourceFiles sources(graph.metadata());
  sources.require_no_data(path);
  auto opset = static_cast<int>(std::clamp<std::int64_t>(
      fact_or(graph.metadata(), "opset", default_opset), oldest_written_opset, newest_opset));
  std::unique_ptr<const LoweredGraph> lowered;
  while (!(lowered = lower(graph, groups, opset))) {
    if (++opset > newest_opset) fail(ErrorKind::bad_rule, "a decomposition never ends");
  }
  OutputFile file(path);
  const bool external =
      !file.is_stream() && large_weight_bytes(lowered->graph) >= least_external_data;
  WeightWriter weights(external ? sources.data_path_for(path) : std::filesystem::path(), path);
  ExportedGraph exported = export_graph(*lowered, opset, weights);
  file.write(model_up_to_graph(exported, graph.metadata(), opset).bytes());
  if (file.size() + exported.graph.bytes().size() >= 2_GiB) {
    fail(ErrorKind::unsupported, "the model is larger than the 2 GiB that one ONNX file can hold");
  }
  file.write(exported.graph.bytes());
  weights.close();
  file.close();
  Saved saved{opset, exported.nodes, exported.functions.size(), weights.commit()};
  file.commit();
  return saved;
}

}  // namespace fusile
