// What a tile program says of its transfers beyond what they move: descriptors and waits.
#include <algorithm>
#include <numeric>
#include <utility>

#include "fusile/program/dma.hpp"
#include "fusile/program/views.hpp"
#include "fusile/tiling/kernel_body.hpp"

namespace fusile::detail {
namespace {

TileRange range_along(const Buffer& buffer, std::size_t axis, const TileProgram& program,
                      const Extents& origin) {
  TileRange range;
  for_each_span(program, origin, buffer, axis, [&](std::int64_t start, std::int64_t extent) {
    if (extent == 0) return;
    range.constant = range.constant && (range.most == 0 || range.most == extent);
    range.most = std::max(range.most, extent);
    range.divisor = std::gcd(range.divisor, std::gcd(start, extent));
  });
  return range;
}

/// Waits stand next to the transfers that they serve.
class WaitWriter {
 public:
  explicit WaitWriter(TileProgram& program)
      : program_(program), computed_on_(program.buffers.size()), stored_(program.buffers.size()) {
    for (const Store& store : instructions<Store>(program)) stored_[store.buffer] = true;
    for (const Move& move : instructions<Move>(program)) computed_on_[move.from] = true;
    for (const Alias& alias : instructions<Alias>(program)) computed_on_[alias.from] = true;
    for (const Step& step : instructions<Step>(program)) {
      for (const std::size_t input : step.inputs) {
        if (input != no_buffer) computed_on_[input] = true;
      }
    }
  }

  std::vector<Instruction> write() {
    body_.reserve(2 * program_.body.size());
    for (auto next = program_.body.begin(); next != program_.body.end();) {
      const auto end = std::find_if_not(next, program_.body.end(), [](const Instruction& one) {
        return std::holds_alternative<Load>(one);
      });
      if (end == next) {
        write_other(std::move(*next++));
      } else {
        write_loads({std::exchange(next, end), end});
      }
    }
    return std::move(body_);
  }

 private:
  void wait(Queue queue, Wait::Until until, std::vector<std::size_t> buffers) {
    // Outside all loops a buffer is filled once, so nothing has read it yet.
    if (!buffers.empty() && (until == Wait::Until::filled || depth_ > 0))
      body_.emplace_back(Wait{queue, until, std::move(buffers)});
  }

  void write_loads(std::span<const Instruction> loads) {
    std::vector<std::size_t> buffers;
    for (const Instruction& load : loads) {
      const std::size_t buffer = std::get<Load>(load).buffer;
      if (program_.buffers[buffer].memory != Memory::global) buffers.push_back(buffer);
    }
    wait(Queue::load, Wait::Until::free, buffers);
    body_.insert(body_.end(), loads.begin(), loads.end());
    std::erase_if(buffers, [&](std::size_t buffer) { return !computed_on_[buffer]; });
    wait(Queue::compute, Wait::Until::filled, std::move(buffers));
  }

  void write_other(Instruction&& instruction) {
    std::vector<std::size_t> filled;
    if (std::holds_alternative<For>(instruction) || std::holds_alternative<Lead>(instruction))
      ++depth_;
    if (std::holds_alternative<End>(instruction)) --depth_;
    if (const auto* move = std::get_if<Move>(&instruction)) filled = {move->to};
    if (const auto* step = std::get_if<Step>(&instruction);
        step != nullptr && step->makes_results())
      filled = step->outputs;
    std::erase_if(filled, [&](std::size_t buffer) { return !stored_[buffer]; });
    wait(Queue::compute, Wait::Until::free, std::move(filled));
    if (const auto* store = std::get_if<Store>(&instruction))
      wait(Queue::store, Wait::Until::filled, {store->buffer});
    body_.push_back(std::move(instruction));
  }

  TileProgram& program_;
  std::vector<bool> computed_on_;
  std::vector<bool> stored_;
  std::vector<Instruction> body_;
  int depth_ = 0;
};

}  // namespace

std::vector<SerialAxes> limit_descriptors(TileProgram& program, const Task& task,
                                          const DmaLimits& dma) {
  std::vector<SerialAxes> chosen;
  if (!limits_descriptors(dma)) return chosen;
  const auto limit = [&](auto* transfer) {
    if (transfer == nullptr) return;
    const Buffer& buffer = program.buffers[transfer->buffer];
    if (buffer.memory == Memory::global) return;
    std::vector<TileRange> ranges;
    ranges.reserve(buffer.whole.size());
    for (std::size_t axis = 0; axis < buffer.whole.size(); ++axis)
      ranges.push_back(range_along(buffer, axis, program, task.origin));
    transfer->serial_axes = chosen.emplace_back(
        choose_serial_axes(task.arguments[transfer->argument], buffer, ranges, dma));
  };
  for (Instruction& instruction : program.body) {
    limit(std::get_if<Load>(&instruction));
    limit(std::get_if<Store>(&instruction));
  }
  return chosen;
}

void scratchpad::synchronise(TileProgram& program, const Target& target) {
  if (!target.double_buffering) return;
  program.body = WaitWriter(program).write();
  program.body.shrink_to_fit();
}

}  // namespace fusile::detail
