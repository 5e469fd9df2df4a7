#pragma once

#include <cstddef>
#include <memory>
#include <new>

#include "fusile/support/bytes.hpp"
#include "fusile/support/error.hpp"

namespace fusile::detail {

/// Uninitialised bytes that start on a cache line.
inline std::shared_ptr<std::byte> allocate_bytes(Bytes size) {
  static constexpr std::align_val_t cache_line{64};
  void* memory = ::operator new(static_cast<std::size_t>(size), cache_line, std::nothrow);
  if (memory == nullptr) fail(ErrorKind::does_not_fit, "cannot allocate ", size_text(size));
  return {static_cast<std::byte*>(memory),
          [](std::byte* bytes) { ::operator delete(bytes, cache_line); }};
}

}  // namespace fusile::detail
