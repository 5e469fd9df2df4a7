#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "fusile/backend/run_memory.hpp"
#include "fusile/program/run_time_extents.hpp"

namespace fusile::detail {

/// The simulated DRAM and shared levels. Each byte carries a tag that says which tensor last wrote
/// it, and on which lap of its ring, so a read of anything else is caught.
class OffCoreMemory {
 public:
  explicit OffCoreMemory(const Program& program);

  void begin_run(std::span<const NamedTensor> inputs);
  [[nodiscard]] std::vector<NamedTensor> finish_run(RunTimeExtents lengths);

  /// Checks the task's arguments and L2 map, and does its preloads and zeroing.
  void begin_task(const Task& task);
  /// Does its write-backs. What has no reads left is gone by the next task.
  void finish_task(const Task& task);

  enum class Transfer : std::uint8_t { load, store, accumulate };
  /// A box of an argument, as it lies at `data` in the buffer's layout.
  struct CoreTile {
    const Box& box;
    const Buffer& buffer;
    std::byte* data;
    const SerialAxes* serial_axes;  ///< Null where the DMA engine's limits do not apply.
  };
  void transfer(const Task& task, const Argument& argument, const CoreTile& tile, Transfer kind);
  /// Stores all of an argument from dense row-major `elements`.
  void store_all(const Task& task, const Argument& argument, Tensor elements);
  /// Copies the bytes of the argument's span, without checking or counting them.
  void peek(const Task& task, const Argument& argument, std::byte* bytes) const;
  /// The whole argument where it lies in DRAM, checked or tagged as if it were transferred.
  MutableTensorView in_place(const Argument& argument);

  void count(Bytes bytes) { counted_ += bytes; }
  [[nodiscard]] Bytes counted() const { return counted_; }
  [[nodiscard]] const RunMemory& regions() const { return regions_; }

 private:
  using Tag = std::uint16_t;

  /// Bytes and their tags. Inputs and weights have none, being written before any task runs.
  struct Cells {
    std::byte* bytes = nullptr;
    Tag* tags = nullptr;
  };

  /// What a level holds of one tensor. It lasts while each task maps it to the same place.
  struct Held {
    L2Entry entry;
    std::vector<std::byte> bytes;
    std::vector<Tag> tags;
  };

  /// Never 0, and different for any two laps of a ring that are fewer than 65,535 apart.
  static Tag tag_of(std::size_t tensor, std::int64_t lap = 0) {
    return static_cast<Tag>(((tensor + (static_cast<std::size_t>(lap) * 7919)) % 0xffff) + 1);
  }

  [[nodiscard]] Cells dram(const Address& address, std::size_t tensor);
  void check_bounds(const ByteSpan& span, std::size_t tensor) const;
  void check_places(const Task& task) const;
  void map_entries(const Task& task);
  void mirror(Held& held, bool inward);
  /// Where `span` starts among the bytes that `entry` holds.
  static Bytes offset_within(const L2Entry& entry, const ByteSpan& span);
  static void move(Cells cells, std::byte* tile, Bytes size, const Argument& argument, Tag tag,
                   Transfer kind);

  Program program_;
  RunMemory regions_;
  std::vector<Tag> data_tags_;
  std::vector<Tag> variable_tags_;
  std::vector<std::vector<Tag>> output_tags_;
  std::vector<ByteSpan> weights_;  ///< By tensor.
  std::vector<Held> held_;         ///< One for each entry of the task at hand.
  Bytes counted_ = 0;
};

/// Throws unless events order every two tasks on different streams that touch the same bytes.
void check_events(const Program& program);

}  // namespace fusile::detail
