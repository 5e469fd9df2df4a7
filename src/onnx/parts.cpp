// The nodes of a model, and the part of it that is left without some of them.
#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "fusile/onnx/load.hpp"
#include "model_file.hpp"
#include "survey.hpp"

namespace fusile {
namespace detail {
namespace {

void require_onnx(const ModelFile& opened) {
  if (opened.is_tflite)
    fail(ErrorKind::unsupported, "the nodes of a TensorFlow Lite file are not listed");
}

void rename_with_bodies(NodeMessage& node, std::string_view name) {
  node.name = name;
  for (AttributeMessage& attribute : node.attributes) {
    if (!attribute.graph) continue;
    for (NodeMessage& inner : attribute.graph->nodes) rename_with_bodies(inner, name);
  }
}

bool is_readable_tensor(const ValueMessage& value) {
  return value.container.empty() && dtype_of_code(value.element_type) != DType::none;
}

/// Takes nodes out of a graph, and mends its inputs and outputs.
class GraphCutter {
 public:
  GraphCutter(GraphMessage& graph, const Bindings& bindings) : graph_(graph) {
    for (const auto* values : {&graph.outputs, &graph.noted_values, &graph.typed_values}) {
      for (const ValueMessage& value : *values) {
        if (is_readable_tensor(value) && value.shape) declared_.emplace(value.name, &value);
      }
    }
    std::erase_if(graph.initializers, [](const TensorMessage& tensor) {
      return dtype_of_code(tensor.element_type) == DType::none;
    });
    graph.has_sparse_initializers = false;
    for (const TensorMessage& tensor : graph.initializers) available_.insert(tensor.name);
    std::unordered_set<std::string_view> shaped;
    for (const auto& [name, extents] : bindings.shapes) shaped.insert(name);
    std::erase_if(graph.inputs, [&](const ValueMessage& input) {
      return !is_readable_tensor(input) || (!input.shape && !shaped.contains(input.name));
    });
    for (const ValueMessage& input : graph.inputs) available_.insert(input.name);
  }

  void cut(std::vector<bool>& left_out) {
    for (const ValueMessage& output : graph_.outputs) wanted_.insert(output.name);
    for (const NodeMessage* node : in_dependency_order(graph_.nodes)) {
      const std::vector<std::string_view> reads = names_read_by(*node);
      auto is_out = left_out[node - graph_.nodes.data()];
      is_out = is_out || !std::ranges::all_of(reads, [&](std::string_view name) {
                 return available_.contains(name);
               });
      if (is_out) {
        leave_out(*node, reads);
      } else {
        available_.insert(node->outputs.begin(), node->outputs.end());
      }
    }
    std::vector<NodeMessage> kept;
    std::vector<ValueMessage> outputs;
    for (std::size_t index = 0; NodeMessage & node : graph_.nodes) {
      if (left_out[index++]) continue;
      for (const std::string_view name : node.outputs) {
        if (!name.empty() && wanted_.contains(name)) outputs.push_back({.name = name});
      }
      kept.push_back(std::move(node));
    }
    graph_.nodes = std::move(kept);
    graph_.outputs = std::move(outputs);
  }

 private:
  void leave_out(const NodeMessage& node, std::span<const std::string_view> reads) {
    wanted_.insert(reads.begin(), reads.end());
    for (const std::string_view name : node.outputs) {
      const auto found = declared_.find(name);
      if (found == declared_.end()) continue;
      const ValueMessage& value = *found->second;
      graph_.inputs.push_back(
          {.name = name, .element_type = value.element_type, .shape = value.shape});
      available_.insert(name);
    }
  }

  GraphMessage& graph_;
  std::unordered_map<std::string_view, const ValueMessage*> declared_;
  std::unordered_set<std::string_view> available_{""};
  std::unordered_set<std::string_view> wanted_;
};

}  // namespace
}  // namespace detail

std::vector<onnx::Model::Node> onnx::Model::nodes(const OpSet& ops) const {
  detail::require_onnx(*file_);
  const detail::ModelMessage& model = file_->model;
  std::vector<std::string> refusals = detail::refusals_of(model, detail::Callees(model, ops));
  std::vector<Node> nodes;
  nodes.reserve(refusals.size());
  for (const detail::NodeMessage& node : model.graph.nodes)
    nodes.push_back({std::string(node.name), std::string(node.op), refusals[nodes.size()]});
  return nodes;
}

onnx::Model onnx::Model::without(std::vector<bool>& left_out, const Bindings& bindings) const {
  detail::require_onnx(*file_);
  detail::ModelFile part{file_->file, detail::parse_model(file_->file), file_->paths, false,
                         file_->held_data};
  std::vector<detail::NodeMessage>& nodes = part.model.graph.nodes;
  if (!file_->made_names.empty() || left_out.size() != nodes.size())
    detail::fail(ErrorKind::bad_argument, "there must be a mark for each node of a whole model");
  part.made_names.reserve(nodes.size());
  for (detail::NodeMessage& node : nodes) {
    const std::string name = detail::join_text('#', part.made_names.size());
    detail::rename_with_bodies(node, part.made_names.emplace_back(name));
  }
  detail::GraphCutter(part.model.graph, bindings).cut(left_out);
  return Model(std::move(part));
}

}  // namespace fusile
