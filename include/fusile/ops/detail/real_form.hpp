#pragma once

#include <vector>

#include "fusile/graph/op_info.hpp"

namespace fusile::detail::kit {

/// A quantised node as its float counterpart's shape rule and index map would see it.
class RealForm {
 public:
  RealForm(const std::vector<Shape>& operands, const Attributes& attributes)
      : attributes_(&attributes) {
    types_.reserve(operands.size());
    for (const Shape& shape : operands)
      facts_.push_back({&types_.emplace_back(TensorType{DType::float32, shape})});
  }
  RealForm(const RealForm&) = delete;
  RealForm& operator=(const RealForm&) = delete;
  ~RealForm() = default;

  [[nodiscard]] Signature signature() const { return {facts_, *attributes_}; }

 private:
  std::vector<TensorType> types_;
  std::vector<OperandFacts> facts_;
  const Attributes* attributes_;
};

}  // namespace fusile::detail::kit
