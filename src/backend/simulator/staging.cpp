#include "staging.hpp"

#include <algorithm>

#include "fusile/program/dma.hpp"

namespace fusile {
namespace detail {
namespace {

constexpr Bytes guard_size = 256;

/// Calls `visit(offset from the argument's address, offset among its dense elements, size)`.
void for_each_stretch(const Argument& argument, const auto& visit) {
  for_each_descriptor(
      argument, argument.box, {.layout = row_major(argument.strides.size())}, {},
      [&](const DmaDescriptor& rows) {
        rows.for_each_row([&](Bytes outside, Bytes inside) { visit(outside, inside, rows.row); });
      });
}

}  // namespace

Tensor gather(const Argument& argument, const std::byte* address) {
  Tensor elements = Tensor::uninitialized(argument.dtype, argument.box.extents);
  std::byte* dense = elements.mutable_view().data;
  for_each_stretch(argument, [&](Bytes outside, Bytes inside, Bytes size) {
    std::copy_n(address + outside, size, dense + inside);
  });
  return elements;
}

StagedTask::StagedTask(const Task& task, const OffCoreMemory& outside) : task_(task) {
  const auto stage = [&](const ByteSpan& span) {
    // It keeps the alignment that the plan gives it.
    const Bytes before = guard_size + (span.start.offset % 64);
    Tensor& region = regions_.emplace_back(
        Tensor::uninitialized(DType::uint8, {before + span.size + guard_size}));
    std::byte* start = region.mutable_view().data;
    std::fill_n(start, region.size(), unwritten_byte);
    return start + before;
  };
  for (const Argument& argument : task.arguments) {
    const ByteSpan span = argument.span();
    std::byte* lowest = stage(span);
    std::byte* address =
        addresses_.emplace_back(lowest + (argument.address.offset - span.start.offset));
    if (!argument.written) outside.peek(task, argument, lowest);
    if (argument.zeroed) {
      for_each_stretch(argument, [&](Bytes offset, Bytes /*dense*/, Bytes size) {
        std::fill_n(address + offset, size, std::byte{});
      });
    }
  }
  for (const ByteSpan& workspace : task.workspaces) addresses_.push_back(stage(workspace));
  for (const Tensor& region : regions_) originals_.emplace_back(region.view());
}

Tensor StagedTask::elements(std::size_t argument) const {
  return gather(task_.arguments[argument], addresses_[argument]);
}

std::optional<std::size_t> StagedTask::stray_write() const {
  for (std::size_t index = 0; index < regions_.size(); ++index) {
    Tensor allowed = originals_[index];
    const auto allow = [&](Bytes offset, Bytes /*dense*/, Bytes size) {
      const std::byte* from = addresses_[index] + offset;
      std::copy_n(from, size,
                  allowed.mutable_view().data + (from - regions_[index].bytes().data()));
    };
    if (index >= task_.arguments.size()) {
      allow(0, 0, task_.workspaces[index - task_.arguments.size()].size);
    } else if (task_.arguments[index].written) {
      for_each_stretch(task_.arguments[index], allow);
    }
    if (allowed != regions_[index]) return index;
  }
  return std::nullopt;
}

}  // namespace detail

MutableTensorView TaskCall::view(std::size_t argument) const {
  if (argument >= task.arguments.size() || !task.arguments[argument].blocks.empty() ||
      task.arguments[argument].wraps()) {
    detail::fail(ErrorKind::bad_argument, "the task has no argument ", argument,
                 " that strides alone describe");
  }
  const Argument& given = task.arguments[argument];
  return {addresses[argument], given.dtype, given.box.extents, given.strides};
}

}  // namespace fusile
