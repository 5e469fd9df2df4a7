#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/graph/op_info.hpp"
#include "fusile/support/random.hpp"

// Calls of an operator that see only part of its tensors.
namespace fusile::detail {

/// Memory for one tile: unaligned, with gaps, its axes in any order and some of them reversed.
/// It lies in room for the whole tensor, so that to read beyond it gives nonsense and does no harm.
class AwkwardBuffer {
 public:
  AwkwardBuffer(DType dtype, const Extents& extents, const Extents& whole, Random& random)
      : view_{nullptr, dtype, extents, extents} {
    std::int64_t span = random.integer(1, 2);
    std::int64_t start = 0;
    const std::size_t turn = random.bits();
    for (std::size_t step = 0; step < extents.size(); ++step) {
      const std::size_t axis = (turn % 60 + step) % extents.size();
      const bool reversed = extents[axis] > 0 && random.chance(0.2);
      view_.strides[axis] = reversed ? -span : span;
      if (reversed) start += span * (extents[axis] - 1);
      span *= whole[axis] + 1;
    }
    bytes_.assign(1 + (3 * span * size_of(dtype)), std::byte{0x7f});
    view_.data = bytes_.data() + 1 + ((span + start) * size_of(dtype));
  }

  [[nodiscard]] const MutableTensorView& view() const { return view_; }

 private:
  MutableTensorView view_;
  std::vector<std::byte> bytes_;
};

/// A call that sees nothing but the given boxes of a node's operands and results.
class PartialCall {
 public:
  PartialCall(std::span<const Tensor> operands, const Attributes& attributes,
              const std::vector<Box>& reads, const std::vector<Tensor>& whole,
              const std::vector<Box>& writes, Random& random)
      : attributes_(&attributes) {
    buffers_.reserve(reads.size() + writes.size());
    for (std::size_t index = 0; index < reads.size(); ++index) {
      const Tensor& operand = operands[index];
      const auto& view =
          buffers_.emplace_back(operand.dtype(), reads[index].extents, operand.extents(), random)
              .view();
      if (operand.dtype() != DType::none) copy(operand.view().part(reads[index]), view);
      inputs_.push_back({view, reads[index].origin, operand.extents()});
    }
    for (std::size_t index = 0; index < writes.size(); ++index) {
      const auto& view = buffers_
                             .emplace_back(whole[index].dtype(), writes[index].extents,
                                           whole[index].extents(), random)
                             .view();
      outputs_.push_back({view, writes[index].origin, whole[index].extents()});
    }
  }

  [[nodiscard]] Call call() const { return {inputs_, outputs_, *attributes_}; }

  /// How the tiles that were made differ from their parts of `whole`; empty if only by rounding.
  [[nodiscard]] std::string difference(const std::vector<Tensor>& whole) const {
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      const OutputTile& tile = outputs_[index];
      const double share = !is_float(tile.dtype) ? 0 : size_of(tile.dtype) == 2 ? 4e-3 : 1e-5;
      const reference::Comparison found = reference::compare(
          Tensor(tile), Tensor(whole[index].view().part({tile.origin, tile.extents})),
          {.share_of_largest = share, .atol = share});
      if (!found) return join_text("in result ", index, ", ", found.description);
    }
    return {};
  }

 private:
  std::vector<AwkwardBuffer> buffers_;
  std::vector<InputTile> inputs_;
  std::vector<OutputTile> outputs_;
  const Attributes* attributes_;
};

inline std::vector<Box> whole_boxes(std::span<const Tensor> tensors) {
  std::vector<Box> boxes;
  boxes.reserve(tensors.size());
  for (const Tensor& tensor : tensors)
    boxes.push_back({Extents(tensor.extents().size(), 0), tensor.extents()});
  return boxes;
}

/// A random box of the first result, and the boxes of the others and of the operands that go with
/// it.
struct RandomTile {
  RandomTile(std::span<const Tensor> operands, const IndexMap& map,
             const std::vector<Tensor>& whole, Random& random)
      : writes(whole_boxes(whole)) {
    Box& box = writes[0];
    for (int axis = 0; axis < std::ssize(box.extents); ++axis) {
      if (std::count(map.undivided_axes.begin(), map.undivided_axes.end(), axis) != 0) continue;
      box.origin[axis] = random.integer(0, box.extents[axis] - 1);
      box.extents[axis] = random.integer(1, box.extents[axis] - box.origin[axis]);
    }
    for (std::size_t index = 1; index < whole.size(); ++index) {
      writes[index] = footprint(map.other_outputs[index - 1], whole[index].extents(), box);
    }
    for (std::size_t index = 0; index < map.inputs.size(); ++index) {
      reads.push_back(footprint(map.inputs[index], operands[index].extents(), box));
    }
  }

  /// The reads, with reduction `axis` cut in two at a share of its length.
  [[nodiscard]] std::array<std::vector<Box>, 2> split(const IndexMap& map, int axis,
                                                      double share) const {
    std::array halves{reads, reads};
    for (std::size_t index = 0; index < reads.size(); ++index) {
      for (std::size_t along = 0; along < map.inputs[index].size(); ++along) {
        if (map.inputs[index][along] != AxisAccess::reduced(axis)) continue;
        const std::int64_t length = reads[index].extents[along];
        const auto cut = static_cast<std::int64_t>(share * static_cast<double>(length));
        halves[0][index].extents[along] = halves[1][index].origin[along] = cut;
        halves[1][index].extents[along] = length - cut;
      }
    }
    return halves;
  }

  std::vector<Box> writes;
  std::vector<Box> reads;
};

inline int reduction_count(const IndexMap& map) {
  int count = 0;
  for (const Access& access : map.inputs) {
    for (const AxisAccess& along : access) {
      if (along.kind == AxisAccess::Kind::reduced) count = std::max(count, along.axis + 1);
    }
  }
  return count;
}

}  // namespace fusile::detail
