#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/emit/expression.hpp"
#include "fusile/program/task.hpp"

// What `emit` hands to a backend. Each comes with numbers, and as `Coded...` with expressions.
namespace fusile {

template <class T>
concept EmittedIndex = std::same_as<T, std::int64_t> || std::same_as<T, Expr>;

/// What an address is an offset into: a core's memories, L2, the regions, or an argument.
enum class Space : std::uint8_t {
  ub,
  l1,
  l0c,
  weight_buffer,
  l2,
  data,
  weight,
  variable,
  input,
  output,
  argument,  ///< In a kernel's code, which serves several tasks. Each launch says where it is.
};

constexpr std::string_view to_string(Space space) {
  constexpr std::array<std::string_view, 11> names{"ub",    "l1",     "l0c",     "weight_buffer",
                                                   "l2",    "data",   "weight",  "variable",
                                                   "input", "output", "argument"};
  return names[static_cast<std::size_t>(space)];
}

template <EmittedIndex Index>
struct BasicPlace {
  Space space = Space::ub;
  /// Which input, output or argument. In an L2 with pages, which of the task's `l2` entries: the
  /// offset is then from that tensor's first page, through the page table.
  std::size_t index = 0;
  Index offset = 0;       ///< In bytes.
  std::size_t level = 0;  ///< In `Space::l2`, which of the target's `shared_levels()`.
};

/// Such as `ub+128`, `input0+64`, or for a tensor in an L2 with pages `l2[3]+64`. The shared
/// level beyond L2 is `l3`.
template <EmittedIndex Index>
[[nodiscard]] std::string to_string(const BasicPlace<Index>& place) {
  const std::string which = place.space >= Space::input ? std::to_string(place.index)
                            : place.index != 0          ? detail::join_text('[', place.index, ']')
                                                        : "";
  if (place.level != 0) return detail::join_text('l', place.level + 2, which, '+', place.offset);
  return detail::join_text(place.space, which, '+', place.offset);
}

enum class TransferKind : std::uint8_t {
  copy,
  add,    ///< Atomically, as float32. Only a chip with `atomic_add` gets this and `clear`.
  clear,  ///< Writes zeros; `from` means nothing.
};

constexpr std::string_view to_string(TransferKind kind) {
  return kind == TransferKind::copy ? "copy" : kind == TransferKind::add ? "add" : "clear";
}

/// One DMA descriptor, within the chip's `dma` limits: a row of bytes, for each position of `axes`.
template <EmittedIndex Index>
struct BasicTransfer {
  struct Axis {
    Index count = 1;
    Index from_stride = 0;  ///< In bytes.
    Index to_stride = 0;
  };

  TransferKind kind = TransferKind::copy;
  BasicPlace<Index> from;
  BasicPlace<Index> to;
  Index row = 0;
  SmallVector<Axis, 4> axes;  ///< Innermost first. In code, a count or the row may come out as 0.
};

/// One tile, where it lies now.
template <EmittedIndex Index>
struct BasicPlacedTile {
  using Indices = SmallVector<Index, 6>;

  const Buffer* buffer = nullptr;  ///< Has its type and layout. Null for an absent operand.
  BasicPlace<Index> place;         ///< Of its first element.
  Indices origin;                  ///< In the whole tensor.
  Indices extents;
  /// In bytes; along a blocked axis, from one block to the next. 0 where the whole tensor has one
  /// position, so that it broadcasts.
  Indices strides;
  /// For each axis, the one of the step's first result that it runs along; -1 for none.
  SmallVector<int, 6> result_axes;

  /// For each axis of `frame`, this tile's stride along the same axis of their step's result, or 0.
  /// That lays a bias along a result, or a reduction's result along its operand.
  [[nodiscard]] Indices strides_along(const BasicPlacedTile& frame) const {
    Indices aligned(frame.extents.size());
    for (std::size_t axis = 0; axis < aligned.size(); ++axis) {
      for (std::size_t own = 0; own < strides.size(); ++own) {
        if (frame.result_axes[axis] >= 0 && result_axes[own] == frame.result_axes[axis])
          aligned[axis] = strides[own];
      }
    }
    return aligned;
  }
};

/// One phase of one operator, on tiles.
template <EmittedIndex Index>
struct BasicStepCall {
  const Task& task;
  const Step& step;  ///< Has the operator, its attributes and the phase.
  std::vector<BasicPlacedTile<Index>> inputs;
  std::vector<BasicPlacedTile<Index>> outputs;
  BasicPlacedTile<Index> scratch;
  BasicPlacedTile<Index> workspace;
  Index member = 0;  ///< In `merge`, this block's place among the `team` that takes part.
  std::int64_t team = 1;

  [[nodiscard]] bool has(std::size_t input) const {
    return input < inputs.size() && inputs[input].buffer != nullptr;
  }
};

/// Such as `copy input0+0 -> ub+64, 32 bytes x 8 (128, 32)`, with each axis's count and strides.
template <EmittedIndex Index>
[[nodiscard]] std::string to_string(const BasicTransfer<Index>& transfer) {
  std::string text = detail::join_text(transfer.kind, ' ');
  if (transfer.kind != TransferKind::clear) text += to_string(transfer.from) + " -> ";
  text += detail::join_text(transfer.to, ", ", transfer.row, " bytes");
  for (const auto& [count, from, to] : transfer.axes)
    text += detail::join_text(" x ", count, " (", from, ", ", to, ')');
  return text;
}

/// Its place and extents, such as `ub+64[1, 8, 4, 4]`; `-` if it is absent.
template <EmittedIndex Index>
[[nodiscard]] std::string to_string(const BasicPlacedTile<Index>& tile) {
  return tile.buffer != nullptr ? detail::join_text(tile.place, tile.extents) : "-";
}

/// The phase, if the step is split, and then the tiles.
template <EmittedIndex Index>
[[nodiscard]] std::string to_string(const BasicStepCall<Index>& call) {
  using detail::join_text;
  const Step::Phase phase = call.step.phase;
  std::string text = join_text(phase == Step::Phase::whole ? "" : join_text(phase, ' '),
                               call.outputs, " <- ", call.inputs);
  if (call.scratch.buffer != nullptr) text += join_text(" with ", call.scratch);
  if (call.workspace.buffer != nullptr) text += join_text(" and ", call.workspace);
  return phase == Step::Phase::merge ? join_text(text, ", member ", call.member, " of ", call.team)
                                     : text;
}

using Place = BasicPlace<std::int64_t>;
using Transfer = BasicTransfer<std::int64_t>;
using PlacedTile = BasicPlacedTile<std::int64_t>;
using StepCall = BasicStepCall<std::int64_t>;

using CodedPlace = BasicPlace<Expr>;
using CodedTransfer = BasicTransfer<Expr>;
using CodedTile = BasicPlacedTile<Expr>;
using CodedStepCall = BasicStepCall<Expr>;

/// Makes the calls that belong inside a kernel or a loop.
using CodeBody = std::function<void()>;

/// A function that runs one block of a task. Its code reads the variable `block`, and the places of
/// the task's arguments.
struct KernelCode {
  std::string name;  ///< An identifier, which holds nothing from the model.
  const Task& task;  ///< The first that it serves.
};

/// Runs a kernel's code for each of the task's blocks.
struct KernelLaunch {
  const std::string& name;
  const Task& task;
  std::vector<Place> arguments;  ///< And then the workspaces.
};

}  // namespace fusile
