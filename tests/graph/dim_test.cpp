#include <doctest/doctest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "failure.hpp"
#include "fusile/graph/tensor.hpp"

namespace fusile::test {

TEST_CASE("symbolic dimensions have one spelling") {
  const Dim batch = Dim::symbol("batch");
  const Dim seq = Dim::symbol("seq");
  CHECK(batch * seq * 12 == seq * 3 * (batch * 4));
  CHECK((batch + 1) * (batch - 1) == batch * batch - 1);
  CHECK(floor_div(batch * seq * 768, batch * 64) == seq * 12);
  CHECK(floor_div(seq * 2 + 1, 2) == seq);
  CHECK(min(seq, seq + 3) == seq);
  CHECK(batch != seq);
  CHECK(Dim::symbol("batch*seq") != batch * seq);
  CHECK(Dim::unknown() != Dim::unknown());
  CHECK(to_string(seq * 2 - 1) == "2*seq-1");
}

TEST_CASE("symbolic arithmetic agrees with arithmetic on numbers") {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const DimValues values{{"a", random.integer(1, 9)}, {"b", random.integer(1, 9)}};
    std::vector<Dim> symbolic{Dim::symbol("a"), Dim::symbol("b"), random.integer(-4, 6)};
    std::vector<Dim> numeric{values[0].second, values[1].second, symbolic[2]};
    for (int step = 0; step < 4; ++step) {
      const auto left = random.bits() % numeric.size();
      const auto right = random.bits() % numeric.size();
      const auto kind = random.integer(0, numeric[right] == 0 ? 4 : 5);
      for (std::vector<Dim>* pool : {&symbolic, &numeric}) {
        const Dim a = (*pool)[left];
        const Dim b = (*pool)[right];
        pool->push_back(kind == 5 ? floor_div(a, b)
                                  : std::vector{a + b, a - b, a * b, min(a, b), max(a, b)}[kind]);
      }
      REQUIRE(substitute(symbolic.back(), values) == numeric.back());
    }
  }
}

TEST_CASE("sizes that overflow are refused") {
  const Extents huge{1LL << 40, 1LL << 40};
  CHECK(failure(ErrorKind::bad_graph, [&] { return Tensor(DType::float32, huge); }) ==
        "a size overflows 64 bits");
}

TEST_CASE("half floats round to nearest even, and keep every value") {
  const auto half = [](double value) { return static_cast<double>(Float16(value)); };
  CHECK(half(2049) == 2048);
  CHECK(half(2051) == 2052);
  CHECK(half(65519) == 65504);
  CHECK(std::isinf(half(65520)));
  CHECK(half(0x1p-25) == 0);
  CHECK(half(0x1.1p-25) == 0x1p-24);
  CHECK(static_cast<double>(BFloat16(257.0)) == 256);
  int changed = 0;
  for (unsigned bits = 0; bits <= 0xffff; ++bits) {
    const auto stored = static_cast<std::uint16_t>(bits);
    const auto a = static_cast<double>(std::bit_cast<Float16>(stored));
    const auto b = static_cast<double>(std::bit_cast<BFloat16>(stored));
    changed += !std::isnan(a) && std::bit_cast<std::uint16_t>(Float16(a)) != stored;
    changed += !std::isnan(b) && std::bit_cast<std::uint16_t>(BFloat16(b)) != stored;
    changed += !std::isnan(b) && b != std::bit_cast<float>(bits << 16U);
  }
  CHECK(changed == 0);
}

TEST_CASE("conversions saturate floats and wrap integers") {
  CHECK(convert<std::int8_t>(300.0) == 127);
  CHECK(convert<std::int8_t>(-1.9) == -1);
  CHECK(convert<std::uint8_t>(-5.0) == 0);
  CHECK(convert<std::int64_t>(std::numeric_limits<double>::quiet_NaN()) == 0);
  CHECK(convert<std::uint8_t>(std::int32_t{257}) == 1);
}

TEST_CASE("writing to a copy of a tensor leaves the original alone") {
  const Tensor original(DType::int32, {2, 3}, std::vector{1, 2, 3, 4, 5, 6});
  Tensor changed = original;
  write(changed.mutable_view().part({{0, 1}, {2, 1}}), std::vector{0, 0});
  CHECK(changed.values<int>() == std::vector{1, 0, 3, 4, 0, 6});
  CHECK(original.values<int>() == std::vector{1, 2, 3, 4, 5, 6});
}

}  // namespace fusile::test
