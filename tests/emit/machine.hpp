#pragma once

#include <cstring>
#include <map>

#include "fusile/backend/simulator/own_kernels.hpp"
#include "fusile/emit/emit.hpp"
#include "fusile/program/weights.hpp"
#include "support/targets.hpp"

namespace fusile::test {

/// A chip that is only bytes. It does as `emit` says, and looks at nothing else in the program.
class Machine {
 public:
  Bytes off_chip_bytes = 0;

  Machine(const Program& program, std::span<const NamedTensor> inputs)
      : program_(program), levels_(program.target().shared_levels()) {
    const Target& target = program.target();
    for (const Memory memory : core_memories)
      make(static_cast<Space>(memory), 0, target.capacity(memory));
    for (std::size_t index = 0; index < levels_.size(); ++index)
      make(Space::l2, index, levels_[index].size);
    make(Space::data, 0, program.data_size());
    const auto load = [&](Space space, std::size_t index, const Tensor& tensor) {
      spaces_[{space, index}].assign(tensor.bytes().begin(), tensor.bytes().end());
    };
    load(Space::weight, 0, weight_region(program));
    for (const Port& port : program.inputs())
      load(Space::input, port.address.index, *find_tensor(inputs, port.name));
    for (const Port& port : program.outputs()) make(Space::output, port.address.index, port.size());
  }

  void begin_task(const Task& task) { task_ = &task; }

  void transfer(const Transfer& dma) {
    const DmaLimits& limits = program_.target().dma;
    REQUIRE(std::ssize(dma.axes) < limits.rank);
    Extents counts;
    for (const auto& [count, from, to] : dma.axes) {
      const Bytes outside = dma.from.space >= Space::l2 ? from : to;
      REQUIRE((outside >= limits.min_stride && outside <= limits.max_stride));
      counts.push_back(count);
    }
    if (element_count(counts) == 0) return;
    Extents at(counts.size(), 0);
    do {
      Transfer row = dma;
      for (std::size_t axis = 0; axis < at.size(); ++axis) {
        row.from.offset += at[axis] * dma.axes[axis].from_stride;
        row.to.offset += at[axis] * dma.axes[axis].to_stride;
      }
      move_row(row);
    } while (next_index(at, counts));
  }

  void step(const StepCall& call) {
    using enum Step::Phase;
    const Step::Phase phase = call.step.phase;
    std::vector<Tensor> held;
    const auto tile_of = [&](const PlacedTile& tile, bool is_read) {
      if (tile.buffer == nullptr) return OutputTile();
      Tensor& elements = held.emplace_back(tile.buffer->dtype, tile.extents);
      if (is_read) exchange(tile, elements.mutable_view(), false);
      return OutputTile{elements.mutable_view(), tile.origin, tile.buffer->whole};
    };
    std::vector<InputTile> inputs;
    std::vector<OutputTile> outputs;
    outputs.reserve(call.outputs.size());
    for (const PlacedTile& tile : call.inputs) {
      const OutputTile found = tile_of(tile, phase != init && phase != merge);
      inputs.push_back({found, found.origin, found.whole});
    }
    for (const PlacedTile& tile : call.outputs) outputs.push_back(tile_of(tile, false));
    if (outputs.size() == 1 && outputs[0].size() == 0) return;
    const OutputTile scratch = tile_of(call.scratch, phase != whole && phase != init);
    if (phase == merge) {
      // Blocks come in order here, so each takes in the total of those before it.
      Tensor& total = totals_[outputs[0].origin];
      if (call.member > 0)
        call.step.op->reducer.merge({inputs, outputs, call.step.attributes}, total.mutable_view(),
                                    scratch);
      if (call.member == 0) total = Tensor(scratch);
      if (call.member == call.team - 1) exchange(call.scratch, total.mutable_view(), true);
      return;
    }
    run_reference({call.step, {inputs, outputs, call.step.attributes}, scratch, program_.target()});
    if (phase == init || phase == update) exchange(call.scratch, scratch, true);
    for (std::size_t index = 0; index < outputs.size() && call.step.makes_results(); ++index)
      exchange(call.outputs[index], outputs[index], true);
  }

  void run_whole(const StepCall& call) { step(call); }

  std::vector<NamedTensor> outputs() {
    std::vector<NamedTensor> results;
    for (const Port& port : program_.outputs()) {
      Tensor tensor(port.dtype, port.extents);
      std::ranges::copy(spaces_[{Space::output, port.address.index}], tensor.mutable_view().data);
      results.push_back({port.name, tensor});
    }
    return results;
  }

 private:
  void make(Space space, std::size_t index, Bytes size) {
    spaces_[{space, index}].assign(size, std::byte{0xFF});
  }

  std::byte& byte_at(const Place& place, Bytes further) {
    Bytes offset = place.offset + further;
    if (place.space != Space::l2) return spaces_.at({place.space, place.index}).at(offset);
    if (const Bytes page = levels_[place.level].page_size(); !levels_[place.level].flat)
      offset = (task_->l2.at(place.index).pages.at(offset / page) * page) + (offset % page);
    return spaces_.at({Space::l2, place.level}).at(offset);
  }

  void move_row(const Transfer& row) {
    std::vector<std::byte> bytes(row.row);
    for (Bytes at = 0; at < row.row && row.kind != TransferKind::clear; ++at)
      bytes[at] = byte_at(row.from, at);
    for (Bytes at = 0; at < row.row && row.kind == TransferKind::add; at += 4) {
      std::array<float, 2> terms{};
      std::memcpy(terms.data(), &bytes[at], 4);
      std::memcpy(&terms[1], &byte_at(row.to, at), 4);
      terms[0] += terms[1];
      std::memcpy(&bytes[at], terms.data(), 4);
    }
    for (Bytes at = 0; at < row.row; ++at) byte_at(row.to, at) = bytes[at];
    if (row.from.space > Space::l2 || row.to.space > Space::l2) off_chip_bytes += row.row;
  }

  /// Between a placed tile and a dense copy of it.
  void exchange(const PlacedTile& tile, const MutableTensorView& dense, bool stores) {
    if (dense.size() == 0) return;
    const Bytes size = size_of(dense.dtype);
    std::byte* element = dense.data;
    Extents at(dense.rank(), 0);
    do {
      const Bytes offset = detail::byte_offset(at, tile.strides, tile.buffer->blocks, dense.dtype);
      std::byte* placed = &byte_at(tile.place, offset);
      std::memcpy(stores ? placed : element, stores ? element : placed, size);
      element += size;
    } while (next_index(at, dense.extents));
  }

  Program program_;
  Levels levels_;
  const Task* task_ = nullptr;
  std::map<Extents, Tensor> totals_;
  std::map<std::pair<Space, std::size_t>, std::vector<std::byte>> spaces_;
};

}  // namespace fusile::test
