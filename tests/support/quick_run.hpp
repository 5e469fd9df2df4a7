#pragma once

#include <cstddef>
#include <cstdlib>
#include <string_view>

namespace fusile::test {

/// How many random cases a slow test draws: a tenth if FUSILE_TEST_QUICK is 1, as under sanitizers.
inline std::size_t case_count(std::size_t usual) {
  const char* quick = std::getenv("FUSILE_TEST_QUICK");
  return quick != nullptr && std::string_view(quick) == "1" ? (usual + 9) / 10 : usual;
}

}  // namespace fusile::test
