// Replaces the global allocator with one that counts.
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

#include "kernel_check.hpp"

namespace {

std::atomic<std::size_t> allocations;

void* counted(std::size_t size, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  allocations.fetch_add(1, std::memory_order_relaxed);
  // The size is not rounded up, so that ASan sees an overrun of one byte.
  const std::size_t unit = std::max(static_cast<std::size_t>(alignment), sizeof(void*));
  void* memory = nullptr;
  return posix_memalign(&memory, unit, size) == 0 ? memory : nullptr;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

std::size_t fusile::test::allocation_count() { return allocations; }

void* operator new(std::size_t size) { return or_throw(counted(size)); }
void* operator new(std::size_t size, std::align_val_t unit) {
  return or_throw(counted(size, unit));
}
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return counted(size);
}
void* operator new(std::size_t size, std::align_val_t unit,
                   const std::nothrow_t& /*tag*/) noexcept {
  return counted(size, unit);
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::align_val_t /*unit*/) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*unit*/) noexcept {
  std::free(memory);
}
