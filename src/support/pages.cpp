#include "pages.hpp"

#include <sys/mman.h>

#include "fusile/support/bytes.hpp"
#include "fusile/support/error.hpp"

namespace fusile::detail {
namespace {

constexpr std::size_t largest_spare = 16_MiB;

}  // namespace

std::shared_ptr<ReusedPages> ReusedPages::shared() {
  static std::mutex mutex;
  static std::weak_ptr<ReusedPages> current;
  const std::scoped_lock lock(mutex);
  std::shared_ptr<ReusedPages> pages = current.lock();
  if (pages == nullptr) current = pages = std::make_shared<ReusedPages>();
  return pages;
}

ReusedPages::~ReusedPages() {
  for (const std::span<std::byte> pages : spare_) munmap(pages.data(), pages.size());
}

std::shared_ptr<std::byte> ReusedPages::take(std::size_t size) {
  const std::span<std::byte> old = size <= largest_spare ? take_spare() : std::span<std::byte>();
  void* start =
      old.empty() ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                  : mremap(old.data(), old.size(), size, MREMAP_MAYMOVE);
  if (start == MAP_FAILED) {
    if (!old.empty()) munmap(old.data(), old.size());
    fail(ErrorKind::does_not_fit, "cannot allocate ", size_text(static_cast<Bytes>(size)));
  }
  if (size > largest_spare) madvise(start, size, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), [pool = weak_from_this(), size](std::byte* bytes) {
            const std::shared_ptr<ReusedPages> owner = pool.lock();
            if (owner == nullptr || !owner->keep({bytes, size})) munmap(bytes, size);
          }};
}

std::span<std::byte> ReusedPages::take_spare() {
  const std::scoped_lock lock(mutex_);
  if (spare_.empty()) return {};
  const std::span<std::byte> pages = spare_.back();
  spare_.pop_back();
  return pages;
}

bool ReusedPages::keep(std::span<std::byte> pages) {
  const std::scoped_lock lock(mutex_);
  if (pages.size() > largest_spare || spare_.size() == most_spare) return false;
  spare_.push_back(pages);
  return true;
}

}  // namespace fusile::detail
