#pragma once

#include <cstdio>
#include <cstdlib>

/// How an example checks its result: unlike `assert`, it does so in every kind of build.
inline void expect(const auto& condition, const char* file = __builtin_FILE(),
                   int line = __builtin_LINE()) {
  if (condition) return;
  std::fprintf(stderr, "%s:%d: this does not hold\n", file, line);
  std::exit(1);
}
