#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace fusile::detail {

/// Memory for weights that are read, packed and dropped. Fresh pages cost more than reading into
/// them, so they are used again; but unlike the allocator, this gives back what the next one
/// spares.
class ReusedPages : public std::enable_shared_from_this<ReusedPages> {
 public:
  /// The one that all open files share, and that goes with the last of them.
  static std::shared_ptr<ReusedPages> shared();

  ReusedPages() { spare_.reserve(most_spare); }
  ReusedPages(const ReusedPages&) = delete;
  ReusedPages& operator=(const ReusedPages&) = delete;
  ~ReusedPages();

  /// Uninitialised bytes, which may outlive this.
  std::shared_ptr<std::byte> take(std::size_t size);

 private:
  static constexpr std::size_t most_spare = 4;

  std::span<std::byte> take_spare();
  bool keep(std::span<std::byte> pages);

  std::mutex mutex_;
  std::vector<std::span<std::byte>> spare_;
};

}  // namespace fusile::detail
