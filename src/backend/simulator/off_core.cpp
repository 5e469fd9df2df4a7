#include "off_core.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "fusile/program/dma.hpp"

namespace fusile::detail {
namespace {

void check_descriptor(const DmaDescriptor& descriptor, const Target& target) {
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

OffCoreMemory::OffCoreMemory(const Program& program)
    : program_(program),
      regions_(program),
      pages_(program.target().l2_size > 0 ? program.target().l2_pages : 0) {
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
  for (Page& page : pages_) page.tensor.reset();
}

std::vector<NamedTensor> OffCoreMemory::finish_run() {
  for (const Port& port : program_.outputs()) {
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

void OffCoreMemory::map_pages(const Task& task) {
  const Target& target = program_.target();
  if (std::cmp_greater(task.l2.size(), target.l2_slots)) {
    fail(ErrorKind::fault, task.l2.size(), " tensors overflow L2's ", target.l2_slots, " slots");
  }
  std::vector<bool> mapped(pages_.size());
  for (const L2Entry& entry : task.l2) {
    check_bounds(entry.mirror, entry.tensor);
    if (entry.mirror.size > std::ssize(entry.pages) * target.l2_page_size()) {
      fail(ErrorKind::fault, "tensor ", entry.tensor, " overflows its ", entry.pages.size(),
           " pages of L2");
    }
    const auto jumps = [](int page, int next) { return next != page + 1; };
    if (target.flat_l2 &&
        std::adjacent_find(entry.pages.begin(), entry.pages.end(), jumps) != entry.pages.end())
      fail(ErrorKind::fault, "tensor ", entry.tensor, " is scattered over a flat L2");
    for (Address mirror = entry.mirror.start; const int index : entry.pages) {
      if (index < 0 || std::cmp_greater_equal(index, pages_.size()) || mapped[index]) {
        fail(ErrorKind::fault, "page ", index, " of L2 does not exist or is mapped twice");
      }
      mapped[index] = true;
      if (Page& page = pages_[index]; page.tensor != entry.tensor || page.mirror != mirror) {
        page.tensor = entry.tensor;
        page.mirror = mirror;
        page.bytes.resize(target.l2_page_size());
        page.tags.clear();
      }
      pages_[index].tags.resize(
          std::clamp<Bytes>(entry.mirror.end() - mirror.offset, 0, target.l2_page_size()));
      mirror.offset += target.l2_page_size();
    }
  }
  for (std::size_t index = 0; index < pages_.size(); ++index) {
    if (!mapped[index]) pages_[index].tensor.reset();
  }
}

void OffCoreMemory::mirror(const L2Entry& entry, bool inward) {
  for (const int index : entry.pages) {
    Page& page = pages_[index];
    const std::size_t size = page.tags.size();
    if (size == 0) continue;
    const Cells outside = dram(page.mirror, entry.tensor);
    if (inward) {
      std::copy_n(outside.bytes, size, page.bytes.data());
      if (outside.tags != nullptr) std::copy_n(outside.tags, size, page.tags.data());
      if (outside.tags == nullptr) std::fill_n(page.tags.data(), size, tag_of(entry.tensor));
    } else {
      if (outside.tags == nullptr)
        fail(ErrorKind::fault, "it writes back to the ", page.mirror.region, " region");
      std::copy_n(page.bytes.data(), size, outside.bytes);
      std::copy_n(page.tags.data(), size, outside.tags);
    }
    count(static_cast<Bytes>(size));
  }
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
  map_pages(task);
  for (const L2Entry& entry : task.l2) {
    if (entry.preload) mirror(entry, true);
  }
  for (const Argument& argument : task.arguments) {
    if (argument.zeroed) store_all(task, argument, Tensor(argument.dtype, argument.box.extents));
  }
}

void OffCoreMemory::finish_task(const Task& task) {
  for (const L2Entry& entry : task.l2) {
    if (entry.write_back) mirror(entry, false);
    if (entry.reads_left > 0) continue;
    for (const int index : entry.pages) pages_[index].tensor.reset();
  }
}

void OffCoreMemory::move(Cells cells, std::byte* tile, Bytes size, const Argument& argument,
                         Transfer kind) {
  if (kind != Transfer::store && cells.tags != nullptr)
    require_tag(cells.tags, size, tag_of(argument.tensor), "it", argument.tensor);
  if (kind == Transfer::load) {
    std::copy_n(cells.bytes, size, tile);
  } else if (kind == Transfer::store) {
    std::copy_n(tile, size, cells.bytes);
    std::fill_n(cells.tags, size, tag_of(argument.tensor));
  } else {
    const MutableTensorView totals{
        cells.bytes, argument.dtype, {size / size_of(argument.dtype)}, {1}};
    std::vector<double> sums = read<double>(totals);
    const std::vector<double> terms = read<double>({tile, argument.dtype, totals.extents, {1}});
    for (std::size_t index = 0; index < sums.size(); ++index) sums[index] += terms[index];
    write(totals, sums);
  }
}

void OffCoreMemory::for_each_page(const L2Entry& entry, Bytes offset, Bytes size,
                                  const auto& visit) const {
  const Bytes page_size = program_.target().l2_page_size();
  const Bytes start = offset - entry.mirror.start.offset;
  if (start < 0 || start + size > entry.mirror.size)
    fail(ErrorKind::fault, "a tile overflows what L2 holds of tensor ", entry.tensor);
  for (Bytes done = 0, part = 0; done < size; done += part) {
    const Bytes within = (start + done) % page_size;
    part = std::min(size - done, page_size - within);
    visit(entry.pages[(start + done) / page_size], within, done, part);
  }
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
  const Cells start = dram(argument.address, argument.tensor);
  const auto move_row = [&](Bytes outside, Bytes inside, Bytes size) {
    if (entry == nullptr) {
      move({start.bytes + outside, start.tags != nullptr ? start.tags + outside : nullptr},
           tile.data + inside, size, argument, kind);
      return count(size);
    }
    for_each_page(*entry, argument.address.offset + outside, size,
                  [&](int index, Bytes within, Bytes done, Bytes part) {
                    Page& page = pages_[index];
                    move({page.bytes.data() + within, page.tags.data() + within},
                         tile.data + inside + done, part, argument, kind);
                  });
  };
  for_each_descriptor(argument, box, tile.buffer,
                      tile.serial_axes != nullptr ? *tile.serial_axes : SerialAxes(),
                      [&](const DmaDescriptor& rows) {
                        if (tile.serial_axes != nullptr) check_descriptor(rows, program_.target());
                        rows.for_each_row([&](Bytes outside, Bytes inside) {
                          move_row(outside, inside, rows.row);
                        });
                      });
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
  if (entry == nullptr) {
    std::copy_n(regions_.resolve(span.start, argument.tensor), span.size, bytes);
    return;
  }
  for_each_page(*entry, span.start.offset, span.size,
                [&](int page, Bytes within, Bytes done, Bytes part) {
                  std::copy_n(pages_[page].bytes.data() + within, part, bytes + done);
                });
}

MutableTensorView OffCoreMemory::in_place(const Argument& argument) {
  if (!argument.blocks.empty())
    fail(ErrorKind::fault, "it reads or writes a blocked tensor in place");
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
