#pragma once

#include <chrono>

namespace fusile::cpu::detail {

/// Waking a thread takes tens of microseconds, so sleeping pays only after a much longer wait.
inline constexpr std::chrono::microseconds spin_before_sleep{500};

/// Returns when `done()`, or else after `patience`.
void spin_until(const auto& done, std::chrono::microseconds patience = spin_before_sleep) {
  using Clock = std::chrono::steady_clock;
  if (done()) return;
  for (const auto end = Clock::now() + patience; !done() && Clock::now() < end;) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
}

}  // namespace fusile::cpu::detail
