#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "fusile/graph/bind.hpp"
#include "fusile/program/layout.hpp"
#include "fusile/program/program.hpp"

namespace fusile::detail {

/// Uninitialised bytes, on huge pages where there are many and the system has them.
[[nodiscard]] std::shared_ptr<std::byte> allocate_pages(Bytes size);

/// A program's regions, in this process. Variables keep their values from one run to the next.
class RunMemory {
 public:
  /// Unless it `has_arena`, it must be lent one for each run.
  explicit RunMemory(Program program, bool has_arena = true);

  void lend_arena(std::byte* arena) { data_ = {std::shared_ptr<void>(), arena}; }

  /// A backend that packs a weight itself need not load it.
  void load(const Weight& weight, std::shared_ptr<const std::byte> elements);

  /// Checks the inputs, of which variables may be left out after the first run, and allocates the
  /// outputs. The inputs are not copied unless they are misaligned.
  void begin(std::span<const NamedTensor> inputs);
  [[nodiscard]] std::vector<NamedTensor> finish();

  /// Likewise on the caller's buffers, one for each port, of which variables may be null.
  void begin(std::span<const void* const> inputs, std::span<void* const> outputs);
  void finish(std::span<void* const> outputs);

  [[nodiscard]] std::byte* resolve(const Address& address, std::size_t tensor) const;
  /// `box` lies within the argument's own.
  [[nodiscard]] MutableTensorView view(const Argument& argument, const Box& box) const;

 private:
  struct LoadedWeight {
    std::shared_ptr<const std::byte> elements;
    Bytes offset = 0;
  };

  /// The addresses of one of the caller's buffers.
  struct Span {
    std::uintptr_t start = 0;
    std::uintptr_t end = 0;
    const Port* port = nullptr;
    bool is_output = false;
  };

  /// What is given for each port, or null.
  [[nodiscard]] SmallVector<const Tensor*, 8> by_port(std::span<const NamedTensor> inputs) const;
  void check(std::span<const void* const> inputs, std::span<void* const> outputs);
  void check_spans_apart();

  Program program_;
  std::shared_ptr<std::byte> data_;
  std::shared_ptr<std::byte> variables_;
  bool variables_set_ = false;
  /// Of the ports, and after them of the fixed inputs.
  std::unordered_map<std::string_view, std::size_t> input_positions_;
  std::vector<Span> spans_;            ///< Kept, so that a run need not allocate.
  std::vector<LoadedWeight> weights_;  ///< By tensor.
  SmallVector<std::byte*, 4> inputs_;
  SmallVector<std::byte*, 4> outputs_;
  /// During a run on tensors, by port.
  std::vector<Tensor> held_inputs_;
  std::vector<Tensor> held_outputs_;
};

/// Runs a kernel that has no tiles: one operator's reference arithmetic, on the arguments in place.
void run_untiled(const Task& task, const RunMemory& memory);

/// As `copy`, but in the order of memory and not of the axes.
void copy_tile(const TensorView& from, const MutableTensorView& to);

}  // namespace fusile::detail
