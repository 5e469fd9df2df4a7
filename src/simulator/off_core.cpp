#include "off_core.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

namespace fusile::detail {
namespace {

/// Calls `visit(offset from the argument's address, offset in the tile, size)`, all in bytes, for
/// each run of `box` that is contiguous on both sides.
void for_each_run(const Argument& argument, const Box& box, const Extents& tile_strides,
                  const auto& visit) {
  if (element_count(box.extents) == 0) return;
  Layout layout = layout_of(box.extents, argument.strides);
  std::int64_t run = 1;
  for (; !layout.empty() && argument.strides[layout.back()] == run &&
         tile_strides[layout.back()] == run;
       layout.pop_back()) {
    run *= box.extents[layout.back()];
  }
  const Bytes size = size_of(argument.dtype);
  Extents extents;
  for (const std::size_t axis : layout) extents.push_back(box.extents[axis]);
  const Bytes start = argument.offset_of(box.origin);
  Extents index(layout.size(), 0);
  do {
    Bytes outside = start;
    Bytes inside = 0;
    for (std::size_t level = 0; level < layout.size(); ++level) {
      outside += index[level] * argument.strides[layout[level]] * size;
      inside += index[level] * tile_strides[layout[level]] * size;
    }
    visit(outside, inside, run * size);
  } while (next_index(index, extents));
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
    regions_.load(weight, weight.constant.evaluate());
    weights_.resize(std::max(weights_.size(), weight.tensor + 1));
    weights_[weight.tensor] = {{Region::weight, 0, weight.offset},
                               weight.constant.size() * size_of(weight.constant.dtype())};
  }
}

void OffCoreMemory::begin_run(std::span<const NamedTensor> inputs) {
  regions_.begin(inputs);
  counted_ = 0;
  data_tags_.assign(program_.parts().data_size, 0);
  variable_tags_.assign(program_.parts().variable_size, 0);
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
  std::vector<Tag>* tags = address.region == Region::data       ? &data_tags_
                           : address.region == Region::variable ? &variable_tags_
                           : address.region == Region::output   ? &output_tags_[address.index]
                                                                : nullptr;
  return {regions_.resolve(address, tensor),
          tags != nullptr ? tags->data() + address.offset : nullptr};
}

void OffCoreMemory::check_bounds(const Span& span, std::size_t tensor) const {
  const Region region = span.start.region;
  const auto ports = region == Region::input ? program_.inputs() : program_.outputs();
  const Span allowed =
      region == Region::data       ? Span{{}, program_.parts().data_size}
      : region == Region::variable ? Span{{}, program_.parts().variable_size}
      : region == Region::weight
          ? (tensor < weights_.size() ? weights_[tensor] : Span())
          : Span{{}, span.start.index < ports.size() ? ports[span.start.index].size() : 0};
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
    if (argument.written &&
        (argument.address.region == Region::weight || argument.address.region == Region::input)) {
      fail(ErrorKind::fault, "it writes to the ", argument.address.region, " region");
    }
  }
  for (const Span& workspace : task.workspaces) {
    check_bounds(workspace, 0);
    std::fill_n(dram(workspace.start, 0).tags, workspace.size, 0);
  }
  if (!runs_on_cores(task.kernel->kind)) return;
  map_pages(task);
  for (const L2Entry& entry : task.l2) {
    if (entry.preload) mirror(entry, true);
  }
  for (const Argument& argument : task.arguments) {
    if (argument.zeroed)
      transfer(task, argument, argument.box,
               Tensor(argument.dtype, argument.box.extents).mutable_view(), Transfer::store);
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

void OffCoreMemory::transfer(const Task& task, const Argument& argument, const Box& box,
                             const MutableTensorView& tile, Transfer kind) {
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
  if (entry == nullptr) {
    const Cells start = dram(argument.address, argument.tensor);
    for_each_run(argument, box, tile.strides, [&](Bytes outside, Bytes inside, Bytes size) {
      move({start.bytes + outside, start.tags != nullptr ? start.tags + outside : nullptr},
           tile.data + inside, size, argument, kind);
      count(size);
    });
    return;
  }
  const Bytes page_size = program_.target().l2_page_size();
  for_each_run(argument, box, tile.strides, [&](Bytes outside, Bytes inside, Bytes size) {
    Bytes at = argument.address.offset + outside - entry->mirror.start.offset;
    if (at < 0 || at + size > entry->mirror.size)
      fail(ErrorKind::fault, "a tile overflows what L2 holds of tensor ", argument.tensor);
    for (Bytes part = 0; size > 0; at += part, inside += part, size -= part) {
      Page& page = pages_[entry->pages[at / page_size]];
      const Bytes within = at % page_size;
      part = std::min(size, page_size - within);
      move({page.bytes.data() + within, page.tags.data() + within}, tile.data + inside, part,
           argument, kind);
    }
  });
}

MutableTensorView OffCoreMemory::in_place(const Argument& argument) {
  const MutableTensorView view = regions_.view(argument, argument.box);
  if (Tag* tags = view.size() > 0 ? dram(argument.address, argument.tensor).tags : nullptr) {
    for_each_run(argument, argument.box, argument.strides,
                 [&](Bytes offset, Bytes /*inside*/, Bytes size) {
                   if (argument.written) std::fill_n(tags + offset, size, tag_of(argument.tensor));
                   require_tag(tags + offset, size, tag_of(argument.tensor), "it", argument.tensor);
                 });
  }
  return view;
}

}  // namespace fusile::detail
