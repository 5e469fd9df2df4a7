#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusile/compile/generic.hpp"
#include "fusile/ops/builtin.hpp"

namespace fusile {

/// Where a single operator runs.
enum class Engine : std::uint8_t {
  automatic,  ///< On the device if it can, else on the host.
  device,     ///< On the chip, or in the CPU's tuned kernels. Anything else is `unsupported`.
  host,       ///< With the operator's reference arithmetic.
};

struct OperandDescription {
  /// An optional operand that is absent.
  OperandDescription() = default;
  /// An input, given at each launch. Its dimensions may be symbols.
  OperandDescription(DType dtype, Shape shape) : type{dtype, std::move(shape)} {}
  /// A constant, such as a filter, which is packed once.
  OperandDescription(const Tensor& elements) : type(elements.type()), constant(elements) {}

  [[nodiscard]] bool is_input() const { return type.dtype != DType::none && !constant; }

  TensorType type;
  std::optional<Constant> constant;
};

struct OperatorDescription {
  /// "Add", or with its domain, "example::Cube". ONNX's own operators take the newest opset's form.
  std::string name;
  std::vector<OperandDescription> operands;
  Attributes attributes;
  std::size_t result_count = 1;
  Engine engine = Engine::automatic;
  /// For the symbols in the operands' shapes.
  ShapeRanges ranges;
};

/// The graph of just this operator. Its inputs are named after the operands.
[[nodiscard]] Graph operator_graph(const OperatorDescription& description,
                                   const OpSet& ops = builtin_ops());

/// Writes that graph as text. A path that ends in `.txt` is the file. Any other is a folder, which
/// is made if need be, for a file named after the operator and the text. Returns the file's path.
std::filesystem::path dump_operator(const std::filesystem::path& path,
                                    const OperatorDescription& description,
                                    const OpSet& ops = builtin_ops());

}  // namespace fusile
