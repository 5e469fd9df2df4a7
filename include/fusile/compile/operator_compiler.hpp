#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "fusile/compile/cache.hpp"
#include "fusile/compile/operator_description.hpp"
#include "fusile/compile/stream.hpp"

namespace fusile {

/// A caller's tensor: dense, row-major and aligned to its elements. The extents need only outlast
/// the call that takes it, but the elements must stay until the stream is done with them.
template <class Void>
  requires std::is_void_v<Void>
struct BasicTensorRef {
  Void* data = nullptr;
  DType dtype = DType::none;  ///< `none` for an optional operand that is absent.
  std::span<const std::int64_t> extents;
};

using InputRef = BasicTensorRef<const void>;
using OutputRef = BasicTensorRef<void>;

[[nodiscard]] inline InputRef as_input(const Tensor& tensor) {
  return {
      tensor.bytes().data(), tensor.dtype(), {tensor.extents().data(), tensor.extents().size()}};
}

/// Valid until the tensor is copied or destroyed.
[[nodiscard]] inline OutputRef as_output(Tensor& tensor) {
  void* data = tensor.mutable_view().data;
  return {data, tensor.dtype(), {tensor.extents().data(), tensor.extents().size()}};
}

/// Runs one program on buffers in the order of its inputs and outputs.
using ProgramRunner = std::function<void(std::span<const void* const>, std::span<void* const>)>;

struct OperatorOptions {
  CompileOptions compile;
  cpu::ExecutorOptions executor;
  OpSet ops = builtin_ops();
  /// Your driver, which is given each program once. By default a `Session` runs it.
  std::function<ProgramRunner(const Program&)> backend;
  /// How many of the calls that `execute` has seen it keeps ready. The oldest makes way.
  std::size_t remembered = 1024;
};

namespace detail {
struct OperatorCompilerState;
struct CompiledOperatorState;
}  // namespace detail

/// One operator, ready for its exact shapes or for their ranges. Any threads may use it at once.
class CompiledOperator {
 public:
  /// `inputs` are the operands that are neither constant nor absent. A mistake in the arguments is
  /// thrown at once, and a failure of the work by `stream.wait()`. An output may overlap an input.
  ///
  /// Values that decide a shape, such as Reshape's, are read at once, when the stream is idle.
  void launch(Stream& stream, std::span<const InputRef> inputs,
              std::span<const OutputRef> outputs) const;

  /// The types that `launch` needs of the outputs. It reads only elements that decide a shape.
  [[nodiscard]] std::vector<TensorType> result_types(std::span<const InputRef> inputs) const;
  /// The plan for the device, for inputs like these.
  [[nodiscard]] Program program(std::span<const InputRef> inputs) const;

 private:
  friend class OperatorCompiler;
  explicit CompiledOperator(std::shared_ptr<detail::CompiledOperatorState> state)
      : state_(std::move(state)) {}

  std::shared_ptr<detail::CompiledOperatorState> state_;
};

/// Compiles and runs operators one at a time, for one target. Copies share what they have compiled,
/// and any threads may use them at once.
class OperatorCompiler {
 public:
  /// For a shipped target.
  explicit OperatorCompiler(std::string_view target = "cpu", const OperatorOptions& options = {});

  /// For a target that is made at run time.
  explicit OperatorCompiler(const Target& target, const OperatorOptions& options = {})
      : OperatorCompiler(Compilation(target, builtin_patterns(), options.compile), nullptr,
                         options) {}

  template <Hardware Chip>
  [[nodiscard]] static OperatorCompiler for_chip(const OperatorOptions& options = {}) {
    return {compilation_for<Chip>(builtin_patterns(), options.compile), tilers_of<Chip>, options};
  }

  [[nodiscard]] CompiledOperator compile(const OperatorDescription& description) const;

  /// Compiles the operator for these exact tensors, unless it remembers having done so, and
  /// launches it as `CompiledOperator::launch` does. `inputs` has one entry for each operand.
  void execute(Stream& stream, std::string_view name, std::span<const InputRef> inputs,
               std::span<const OutputRef> outputs, const Attributes& attributes = {},
               Engine engine = Engine::automatic) const;

  /// The types that `execute` needs of the outputs. It reads only elements that decide a shape.
  [[nodiscard]] std::vector<TensorType> result_types(std::string_view name,
                                                     std::span<const InputRef> inputs,
                                                     const Attributes& attributes = {},
                                                     std::size_t result_count = 1) const;

  /// How many calls of `execute` it has ready now.
  [[nodiscard]] std::size_t remembered() const;

 private:
  OperatorCompiler(Compilation compilation, detail::ChipCode chip, const OperatorOptions& options);

  std::shared_ptr<detail::OperatorCompilerState> state_;
};

}  // namespace fusile
