#pragma once

#include <algorithm>
#include <filesystem>

#include "c_backend/backend.hpp"
#include "fusile/graph/bind.hpp"

namespace mica {

using namespace fusile::literals;

/// An imaginary chip with a matrix unit and a vector unit. It has no fused operators: fusile takes
/// Linear, attention, softmax, the norms and GELU apart for it.
struct Chip {
  static constexpr std::string_view name = "mica";
  static constexpr int cores = 4;
  static constexpr auto ub_size = 192_KiB;
  static constexpr auto l0c_size = 64_KiB;
  static constexpr auto l2_size = 0_KiB;
  static constexpr bool double_buffering = false;  // A copy ends before the next step starts.
  static constexpr fusile::MatrixBlock matrix_block{4, 16, 16};
  // With these, the innermost loop of a product runs along memory.
  static constexpr fusile::Layouts layouts{
      .feature_maps = "NHWC", .filters = "HWIO", .matrices = "RC", .right_matrices = "RC"};
  static constexpr fusile::DmaLimits dma{.rank = 1};  // As memcpy.
  static constexpr fusile::DTypeSet dtypes{fusile::DType::float32, fusile::DType::int64,
                                           fusile::DType::boolean};
  static constexpr auto operators = fusile::operators_of<CBackend>;

  /// What the list cannot say.
  static bool supports(const fusile::OpInfo& op, const fusile::Signature& node) {
    const std::string_view called = op.key.name;
    const auto rank = [&](std::size_t operand) { return node.type(operand).rank(); };
    const bool floats = node.dtype(0) == fusile::DType::float32;
    // C leaves a float's conversion to an integer undefined where it does not fit.
    if (called == "Cast" ? floats
                         : !floats && called != "And" && called != "Where" && called != "Gather")
      return false;
    if (called == "Conv" || called == "MaxPool") return rank(0) == 4 && node.result_count == 1;
    if (called == "MatMul" && (rank(0) < 2 || rank(1) < 2)) return false;
    if (called == "Gather")
      return node.attributes.integer("axis") == 0 && rank(0) + rank(1) <= most_axes;
    return std::all_of(node.operands.begin(), node.operands.end(), [](const auto& operand) {
      return operand.type == nullptr || operand.type->rank() <= most_axes;
    });
  }
};

/// Writes model.c and weights.bin for a program of `Chip`, and runs `cc` with `flags`. The C has a
/// `run_task(index, addresses)`, and a `main` that turns input_I.bin into output_I.bin.
void build(const fusile::Program& program, const std::filesystem::path& folder,
           std::string_view flags);

/// With AddressSanitizer.
[[nodiscard]] std::vector<fusile::Tensor> build_and_run(const fusile::Program& program,
                                                        std::span<const fusile::NamedTensor> inputs,
                                                        const std::filesystem::path& folder);

}  // namespace mica
