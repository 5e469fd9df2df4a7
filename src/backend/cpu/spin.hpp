#pragma once

#include <chrono>
#include <thread>
#include <utility>

namespace fusile::cpu::detail {

/// Waking a thread takes tens of microseconds, so sleeping pays only after a much longer wait.
inline constexpr std::chrono::microseconds spin_before_sleep{500};

/// Returns when `done()`, or else after `patience`. Soon it offers its core to other threads, and
/// it gives up once one has taken the offer: the machine is busy, and the caller should sleep.
void spin_until(const auto& done, std::chrono::microseconds patience = spin_before_sleep) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::microseconds brief{20};
  if (done()) return;
  const auto start = Clock::now();
  for (auto now = start; !done() && now < start + patience;) {
    if (now > start + brief) std::this_thread::yield();
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    const auto before = std::exchange(now, Clock::now());
    if (now > before + (2 * brief)) return;
  }
}

}  // namespace fusile::cpu::detail
