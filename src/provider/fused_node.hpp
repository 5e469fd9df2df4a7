#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "../driver/model_session.hpp"
#include "written_graph.hpp"

namespace fusile::provider {

/// One group of nodes, compiled, as ONNX Runtime calls it.
class FusedNode : public OrtNodeComputeInfo {
 public:
  FusedNode(const Ort::ConstGraph& graph, const Ort::ConstNode& node,
            const driver::Settings& settings);

 private:
  FusedNode(const WrittenGraph& graph, const driver::Settings& settings);

  void run(Ort::KernelContext context);

  std::vector<std::string> input_names_;
  /// For the shapes that the inputs declare.
  std::optional<driver::ModelSession> declared_;
  /// Compiles for each shape. ONNX Runtime does not hold a model to its symbols, and often knows
  /// none between two providers.
  driver::ModelSession exact_;
  std::atomic<bool> is_exact_ = false;
};

}  // namespace fusile::provider
