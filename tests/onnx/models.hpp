#pragma once

#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "failure.hpp"
#include "files.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/onnx/load.hpp"

namespace fusile::test {

using Floats = std::vector<float>;

inline Graph load_bytes(const std::string& bytes) {
  return onnx::load(Folder().write("model.onnx", bytes));
}

inline std::string refusal(ErrorKind kind, const std::string& bytes) {
  return failure(kind, [&] { return load_bytes(bytes); });
}

inline Tensor float_tensor(const Extents& extents, const Floats& values) {
  return {DType::float32, extents, values};
}

/// The first output, for the input `x`.
inline Tensor output_for(const Graph& graph, const Tensor& x) {
  return reference::run(graph, std::vector<NamedTensor>{{"x", x}}).front().tensor;
}

inline std::string operators_of(const Graph& graph) {
  std::string text;
  for (const NodeId node : graph.sorted_nodes()) text.append(graph.op(node).key.name) += ' ';
  return text;
}

}  // namespace fusile::test
