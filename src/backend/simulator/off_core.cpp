#include "off_core.hpp"

#include <algorithm>
#include <cstring>
#include <range/v3/algorithm/count.hpp>
#include <range/v3/algorithm/find_if.hpp>
#include <range/v3/algorithm/sort.hpp>
#include <tuple>
#include <utility>

#include "fusile/program/dma.hpp"

namespace fusile::detail {
namespace {

void check_descriptor(const DmaDescriptor& descriptor, Bytes base, const Target& target) {
  Bytes bits = base + descriptor.outside;
  for (const DmaDescriptor::Axis& axis : descriptor.axes) bits |= axis.outside;
  if (bits % target.dma.atom != 0) {
    fail(ErrorKind::fault, "a transfer's address or stride is no multiple of the ", target.dma.atom,
         " bytes that the DMA of ", target.name, " needs");
  }
  if (std::ssize(descriptor.axes) >= target.dma.rank) {
    fail(ErrorKind::fault, "a transfer has ", descriptor.axes.size() + 1, " axes, and the DMA of ",
         target.name, " takes ", target.dma.rank);
  }
  for (const DmaDescriptor::Axis& axis : descriptor.axes) {
    if (axis.outside >= target.dma.min_stride && axis.outside <= target.dma.max_stride) continue;
    fail(ErrorKind::fault, "a transfer has a stride of ", axis.outside,
         " bytes, beyond the DMA of ", target.name);
  }
}

void require_tag(const std::uint16_t* tags, Bytes size, std::uint16_t expected,
                 std::string_view reader, std::size_t tensor) {
  if (size == 0 || (tags[0] == expected && std::equal(tags, tags + size - 1, tags + 1))) return;
  const bool unwritten =
      *std::find_if(tags, tags + size, [&](std::uint16_t tag) { return tag != expected; }) == 0;
  fail(ErrorKind::fault, reader, " reads ", unwritten ? "unwritten" : "stale", " bytes of tensor ",
       tensor);
}

}  // namespace

OffCoreMemory::OffCoreMemory(const Program& program) : program_(program), regions_(program) {
  for (const Weight& weight : program.weights()) {
    regions_.load(weight, fusile::detail::elements_of(weight.constant.evaluate()));
    weights_.resize(std::max(weights_.size(), weight.tensor + 1));
    weights_[weight.tensor] = {{MemoryRegion::weight, 0, weight.offset},
                               weight.constant.size() * size_of(weight.constant.dtype())};
  }
}

void OffCoreMemory::begin_run(std::span<const NamedTensor> inputs) {
  regions_.begin(inputs);
  counted_ = 0;
  data_tags_.assign(program_.data_size(), 0);
  variable_tags_.assign(program_.variable_size(), 0);
  output_tags_.clear();
  for (const Port& port : program_.outputs()) output_tags_.emplace_back(port.size(), 0);
  for (const Port& port : program_.inputs()) {
    if (Tag* tags = dram(port.address, port.tensor).tags)
      std::fill_n(tags, port.size(), tag_of(port.tensor));
  }
  held_.clear();
}

std::vector<NamedTensor> OffCoreMemory::finish_run(RunTimeExtents lengths) {
  for (const Port& port : program_.outputs()) {
    if (const Extents used = shortened(port.extents, lengths); used != port.extents) {
      const Box box{Extents(used.size(), 0), used};
      in_place({port.tensor, port.address, port.dtype, box, dense_strides(port.extents)});
      continue;
    }
    require_tag(dram(port.address, port.tensor).tags, port.size(), tag_of(port.tensor),
                "output " + printable(port.name), port.tensor);
  }
  return regions_.finish();
}

OffCoreMemory::Cells OffCoreMemory::dram(const Address& address, std::size_t tensor) {
  std::vector<Tag>* tags = address.region == MemoryRegion::data       ? &data_tags_
                           : address.region == MemoryRegion::variable ? &variable_tags_
                           : address.region == MemoryRegion::output   ? &output_tags_[address.index]
                                                                      : nullptr;
  return {regions_.resolve(address, tensor),
          tags != nullptr ? tags->data() + address.offset : nullptr};
}

void OffCoreMemory::check_bounds(const ByteSpan& span, std::size_t tensor) const {
  const MemoryRegion region = span.start.region;
  const auto ports = region == MemoryRegion::input ? program_.inputs() : program_.outputs();
  const ByteSpan allowed =
      region == MemoryRegion::data       ? ByteSpan{{}, program_.data_size()}
      : region == MemoryRegion::variable ? ByteSpan{{}, program_.variable_size()}
      : region == MemoryRegion::weight
          ? (tensor < weights_.size() ? weights_[tensor] : ByteSpan())
          : ByteSpan{{}, span.start.index < ports.size() ? ports[span.start.index].size() : 0};
  if (span.size > 0 && (span.start.offset < allowed.start.offset || span.end() > allowed.end())) {
    fail(ErrorKind::fault, "bytes ", span.start.offset, " to ", span.end(), " overflow tensor ",
         tensor, "'s place in the ", region, " region");
  }
}

void OffCoreMemory::check_places(const Task& task) const {
  const Levels levels = program_.target().shared_levels();
  std::vector<std::tuple<std::size_t, Bytes, Bytes>> taken;  // A level, and a range of its bytes.
  for (const L2Entry& entry : task.l2) {
    check_bounds(entry.mirror, entry.tensor);
    if (entry.level >= levels.size() || levels[entry.level].cached)
      fail(ErrorKind::fault, "there is no addressed level ", entry.level);
    const Level& level = levels[entry.level];
    if (level.flat) {
      if (!entry.pages.empty() || entry.offset < 0 || entry.offset + entry.mirror.size > level.size)
        fail(ErrorKind::fault, "tensor ", entry.tensor, " has no place in a flat ", level.name);
      taken.emplace_back(entry.level, entry.offset, entry.offset + entry.mirror.size);
      continue;
    }
    if (const auto count = ranges::count(task.l2, entry.level, &L2Entry::level);
        count > level.slots)
      fail(ErrorKind::fault, count, " tensors overflow ", level.name, "'s ", level.slots, " slots");
    if (entry.mirror.size > std::ssize(entry.pages) * level.page_size()) {
      fail(ErrorKind::fault, "tensor ", entry.tensor, " overflows its ", entry.pages.size(),
           " pages of ", level.name);
    }
    for (const int page : entry.pages) {
      if (page < 0 || page >= level.pages)
        fail(ErrorKind::fault, "page ", page, " of ", level.name, " does not exist");
      taken.emplace_back(entry.level, page * level.page_size(), (page + 1) * level.page_size());
    }
  }
  ranges::sort(taken);
  for (std::size_t index = 1; index < taken.size(); ++index) {
    const auto [level, start, end] = taken[index];
    if (level == std::get<0>(taken[index - 1]) && start < std::get<2>(taken[index - 1]))
      fail(ErrorKind::fault, "byte ", start, " of ", levels[level].name, " is mapped twice");
  }
}

void OffCoreMemory::map_entries(const Task& task) {
  const auto place = [](const L2Entry& entry) {
    return std::tie(entry.tensor, entry.mirror.start, entry.mirror.size, entry.level, entry.offset,
                    entry.pages);
  };
  std::vector<Held> before = std::exchange(held_, {});
  for (const L2Entry& entry : task.l2) {
    const auto kept = ranges::find_if(before, [&](const Held& old) {
      return old.entry.reads_left > 0 && place(old.entry) == place(entry);
    });
    Held& held = held_.emplace_back(kept != before.end() ? std::move(*kept) : Held());
    held.entry = entry;
    held.bytes.resize(entry.mirror.size);
    held.tags.resize(entry.mirror.size);
  }
}

void OffCoreMemory::mirror(Held& held, bool inward) {
  const auto& [start, size] = held.entry.mirror;
  const Cells outside = dram(start, held.entry.tensor);
  if (inward) {
    std::copy_n(outside.bytes, size, held.bytes.data());
    if (outside.tags != nullptr) std::copy_n(outside.tags, size, held.tags.data());
    if (outside.tags == nullptr) std::fill_n(held.tags.data(), size, tag_of(held.entry.tensor));
  } else {
    if (outside.tags == nullptr)
      fail(ErrorKind::fault, "it writes back to the ", start.region, " region");
    std::copy_n(held.bytes.data(), size, outside.bytes);
    std::copy_n(held.tags.data(), size, outside.tags);
  }
  count(size);
}

void OffCoreMemory::begin_task(const Task& task) {
  for (const Argument& argument : task.arguments) {
    check_bounds(argument.span(), argument.tensor);
    if (argument.address.offset % size_of(argument.dtype) != 0) {
      fail(ErrorKind::fault, "tensor ", argument.tensor, " is misaligned, at byte ",
           argument.address.offset);
    }
    if (argument.written && (argument.address.region == MemoryRegion::weight ||
                             argument.address.region == MemoryRegion::input)) {
      fail(ErrorKind::fault, "it writes to the ", argument.address.region, " region");
    }
  }
  for (const ByteSpan& workspace : task.workspaces) {
    check_bounds(workspace, 0);
    std::fill_n(dram(workspace.start, 0).tags, workspace.size, 0);
  }
  if (!runs_on_cores(task.kernel->kind)) return;
  check_places(task);
  map_entries(task);
  for (Held& held : held_) {
    if (held.entry.preload) mirror(held, true);
  }
  for (const Argument& argument : task.arguments) {
    if (argument.zeroed) store_all(task, argument, Tensor(argument.dtype, argument.box.extents));
  }
}

void OffCoreMemory::finish_task(const Task& task) {
  if (!runs_on_cores(task.kernel->kind)) return;
  for (Held& held : held_) {
    if (held.entry.write_back) mirror(held, false);
  }
}

void OffCoreMemory::move(Cells cells, std::byte* tile, Bytes size, const Argument& argument,
                         Tag tag, Transfer kind) {
  if (kind != Transfer::store && cells.tags != nullptr)
    require_tag(cells.tags, size, tag, "it", argument.tensor);
  if (kind == Transfer::load) {
    std::copy_n(cells.bytes, size, tile);
  } else if (kind == Transfer::store) {
    std::copy_n(tile, size, cells.bytes);
    std::fill_n(cells.tags, size, tag);
  } else {
    const MutableTensorView totals{
        cells.bytes, argument.dtype, {size / size_of(argument.dtype)}, {1}};
    std::vector<double> sums = read<double>(totals);
    const std::vector<double> terms = read<double>({tile, argument.dtype, totals.extents, {1}});
    for (std::size_t index = 0; index < sums.size(); ++index) sums[index] += terms[index];
    write(totals, sums);
  }
}

Bytes OffCoreMemory::offset_within(const L2Entry& entry, const ByteSpan& span) {
  if (span.start.offset < entry.mirror.start.offset || span.end() > entry.mirror.end())
    fail(ErrorKind::fault, "an argument overflows what L2 holds of tensor ", entry.tensor);
  return span.start.offset - entry.mirror.start.offset;
}

void OffCoreMemory::transfer(const Task& task, const Argument& argument, const CoreTile& tile,
                             Transfer kind) {
  const Box& box = tile.box;
  if (element_count(box.extents) == 0) return;
  for (std::size_t axis = 0; axis < box.origin.size(); ++axis) {
    const std::int64_t first = box.origin[axis] - argument.box.origin[axis];
    if (first < 0 || first + box.extents[axis] > argument.box.extents[axis]) {
      fail(ErrorKind::fault, "a tile at ", box.origin, " overflows the argument of tensor ",
           argument.tensor);
    }
  }
  if (kind != Transfer::load && !argument.written)
    fail(ErrorKind::fault, "it stores to an argument that is only read");
  const L2Entry* entry = task.l2_entry(argument);
  Cells start = dram(argument.address, argument.tensor);
  Bytes base = argument.address.offset;
  if (entry != nullptr) {
    Held& held = held_[entry - task.l2.data()];
    const ByteSpan span = argument.span();
    const Bytes at = offset_within(*entry, span) + argument.address.offset - span.start.offset;
    start = {held.bytes.data() + at, held.tags.data() + at};
    base = entry->offset + at;
  }
  const auto move_rows = [&](const DmaDescriptor& rows) {
    if (tile.serial_axes != nullptr) check_descriptor(rows, base, program_.target());
    const Tag tag = tag_of(argument.tensor, rows.lap);
    rows.for_each_row([&](Bytes outside, Bytes inside) {
      move({start.bytes + outside, start.tags != nullptr ? start.tags + outside : nullptr},
           tile.data + inside, rows.row, argument, tag, kind);
      if (entry == nullptr) count(rows.row);
    });
  };
  for_each_descriptor(argument, box, tile.buffer,
                      tile.serial_axes != nullptr ? *tile.serial_axes : SerialAxes(), move_rows);
}

void OffCoreMemory::store_all(const Task& task, const Argument& argument, Tensor elements) {
  const Buffer dense{.layout = row_major(argument.strides.size())};
  transfer(task, argument, {argument.box, dense, elements.mutable_view().data, nullptr},
           Transfer::store);
}

void OffCoreMemory::peek(const Task& task, const Argument& argument, std::byte* bytes) const {
  const ByteSpan span = argument.span();
  if (span.size == 0) return;
  const L2Entry* entry = task.l2_entry(argument);
  std::copy_n(entry == nullptr
                  ? regions_.resolve(span.start, argument.tensor)
                  : held_[entry - task.l2.data()].bytes.data() + offset_within(*entry, span),
              span.size, bytes);
}

MutableTensorView OffCoreMemory::in_place(const Argument& argument) {
  if (!argument.blocks.empty() || argument.ring.positions != 0)
    fail(ErrorKind::fault, "it reads or writes a blocked tensor, or a ring, in place");
  const MutableTensorView view = regions_.view(argument, argument.box);
  Tag* tags = view.size() > 0 ? dram(argument.address, argument.tensor).tags : nullptr;
  if (tags == nullptr) return view;
  const Buffer same_order{.layout = layout_of(argument.box.extents, argument.strides)};
  for_each_descriptor(argument, argument.box, same_order, {}, [&](const DmaDescriptor& rows) {
    rows.for_each_row([&](Bytes offset, Bytes /*inside*/) {
      if (argument.written) std::fill_n(tags + offset, rows.row, tag_of(argument.tensor));
      require_tag(tags + offset, rows.row, tag_of(argument.tensor), "it", argument.tensor);
    });
  });
  return view;
}

}  // namespace fusile::detail
