#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "fusile/graph/graph.hpp"

namespace fusile::onnx {

/// Nodes that are to appear as one call of a model-local function.
struct NodeGroup {
  std::string name;  ///< Of the function; a suffix tells apart those whose bodies differ.
  std::vector<NodeId> nodes;
};

/// What `save` wrote.
struct Saved {
  int opset = 0;
  std::size_t nodes = 0;  ///< In the main graph.
  std::size_t functions = 0;
  std::filesystem::path data_file;  ///< Empty if all the weights are in the model's own file.
};

/// Writes `graph` as a model that any ONNX runtime can run, with large weights in `path` + `.data`.
/// If that holds the weights of the model that the graph was read from, and `path` is not that
/// model, they go to `path` + `.2.data`.
///
/// The opset is the one in `Graph::metadata`, unless some node can be stated only in a later one.
/// Each of `groups`, each fused operator, and each operator that the opset lacks becomes a function
/// in the domain `fusile`. A failure leaves the files as they were.
Saved save(const std::filesystem::path& path, const Graph& graph,
           std::span<const NodeGroup> groups = {});

}  // namespace fusile::onnx
