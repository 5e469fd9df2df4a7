#include "fusile/memory/packing.hpp"

#include <doctest/doctest.h>

namespace fusile {
namespace {

TEST_CASE("buffers that are not live together share bytes") {
  const std::vector<Allocation> buffers{{0, 3, 4}, {3, 9, 4}, {0, 9, 4}, {9, 21, 4}, {0, 21, 4}};
  CHECK(live_bytes_bound(buffers) == 12);
  CHECK(pack(buffers).size == 12);
}

}  // namespace
}  // namespace fusile
