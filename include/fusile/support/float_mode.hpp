#pragma once

#include <cfenv>

namespace fusile::detail {

/// While it lives, this thread rounds to nearest, keeps subnormal numbers and traps on nothing.
/// Any library that was linked with -ffast-math may have set another mode.
class StandardFloatMode {
 public:
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

#ifdef __x86_64__
  // <cfenv> also saves the x87's state, which takes as long as a small operator.
  StandardFloatMode() {
    if (differs()) __builtin_ia32_ldmxcsr(standard);
  }
  ~StandardFloatMode() {
    if (differs()) __builtin_ia32_ldmxcsr(callers_);
  }

 private:
  static constexpr unsigned standard = 0x1F80;
  static constexpr unsigned status_flags = 0x3F;

  [[nodiscard]] bool differs() const { return (callers_ & ~status_flags) != standard; }

  unsigned callers_ = __builtin_ia32_stmxcsr();
#else
  StandardFloatMode() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~StandardFloatMode() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
#endif
};

}  // namespace fusile::detail
