#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "../onnx/encoder.hpp"
#include "fusile/onnx/load.hpp"
#include "runtime_api.hpp"

namespace fusile::provider {

/// One of ONNX Runtime's graphs in ONNX's own format, so that the one importer reads it. The
/// weights stay apart from the messages, which therefore have no limit of size.
class WrittenGraph {
 public:
  /// All of the graph, with the type of each value. The weights are only lent.
  explicit WrittenGraph(const Ort::ConstGraph& graph);
  /// The graph that `fused` stands for, with that node's inputs and outputs, and its own weights.
  WrittenGraph(const Ort::ConstGraph& graph, const Ort::ConstNode& fused);

  enum class Shapes : std::uint8_t { declared, open };
  [[nodiscard]] onnx::Model model(Shapes shapes = Shapes::declared) const;

 private:
  using Encoder = detail::Encoder;
  using Values = std::span<const Ort::ConstValueInfo>;

  void write(const Ort::ConstGraph& graph, Values inputs, Values outputs);
  [[nodiscard]] Encoder initializer(const Ort::ConstValueInfo& value);
  [[nodiscard]] Encoder node(const Ort::ConstNode& written);
  [[nodiscard]] Encoder body(const Ort::ConstGraph& graph);

  bool copies_weights_ = false;
  Encoder header_;
  Encoder graph_;  ///< Without its inputs.
  Encoder declared_inputs_;
  Encoder open_inputs_;
  std::vector<onnx::MemoryFile> weights_;
};

}  // namespace fusile::provider
