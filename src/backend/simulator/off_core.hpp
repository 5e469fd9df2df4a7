#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "fusile/backend/run_memory.hpp"

namespace fusile::detail {

/// The simulated DRAM and L2. Each byte carries a tag that says which tensor last wrote it, so a
/// read of anything else is caught.
class OffCoreMemory {
 public:
  explicit OffCoreMemory(const Program& program);

  void begin_run(std::span<const NamedTensor> inputs);
  [[nodiscard]] std::vector<NamedTensor> finish_run();

  /// Checks the task's arguments and L2 map, and does its preloads and zeroing.
  void begin_task(const Task& task);
  /// Does its write-backs, and drops what has no reads left.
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

  struct Page {
    std::optional<std::size_t> tensor;
    Address mirror;  ///< Of its first byte.
    std::vector<std::byte> bytes;
    std::vector<Tag> tags;
  };

  static Tag tag_of(std::size_t tensor) { return static_cast<Tag>((tensor % 0xffff) + 1); }

  [[nodiscard]] Cells dram(const Address& address, std::size_t tensor);
  void check_bounds(const ByteSpan& span, std::size_t tensor) const;
  void map_pages(const Task& task);
  void mirror(const L2Entry& entry, bool inward);
  /// Calls `visit(page, offset in it, offset among the bytes, size)` for a run of bytes in L2.
  void for_each_page(const L2Entry& entry, Bytes offset, Bytes size, const auto& visit) const;
  static void move(Cells cells, std::byte* tile, Bytes size, const Argument& argument,
                   Transfer kind);

  Program program_;
  RunMemory regions_;
  std::vector<Tag> data_tags_;
  std::vector<Tag> variable_tags_;
  std::vector<std::vector<Tag>> output_tags_;
  std::vector<ByteSpan> weights_;  ///< By tensor.
  std::vector<Page> pages_;
  Bytes counted_ = 0;
};

/// Throws unless events order every two tasks on different streams that touch the same bytes.
void check_events(const Program& program);

}  // namespace fusile::detail
