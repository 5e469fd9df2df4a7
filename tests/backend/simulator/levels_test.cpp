#include <doctest/doctest.h>

#include <array>

#include "fusile/hardware/ascend.hpp"
#include "fusile/hardware/ethos.hpp"

namespace fusile {
namespace {

struct Deep {
  static constexpr std::string_view name = "deep";
  static constexpr int cores = 2;
  static constexpr std::array levels{
      Level{.name = "scratch", .role = Memory::ub, .size = 32_KiB, .banks = 4},
      Level{.role = Memory::l0c, .size = 8_KiB},
      Level{.name = "SRAM", .size = 256_KiB, .bytes_per_cycle = 32, .flat = true, .pages = 16},
      Level{.name = "eDRAM", .size = 8_MiB, .bytes_per_cycle = 24}};
};

struct UnderACache {
  static constexpr std::string_view name = "under-a-cache";
  static constexpr int cores = 8;
  static constexpr std::array levels{Level{.role = Memory::ub, .size = 64_KiB},
                                     Level{.size = 4_MiB, .cached = true}};
};

TEST_CASE("a list of levels gives the members that stages and users read") {
  constexpr Target deep = target_of<Deep>;
  static_assert(deep.ub_size == 32_KiB && deep.ub.banks == 4 && deep.l0c_size == 8_KiB);
  static_assert(deep.l2_size == 256_KiB && deep.flat_l2 && deep.rates.l2_bytes == 32);
  const Levels shared = deep.shared_levels();
  REQUIRE(shared.size() == 2);
  CHECK(shared[0] == Deep::levels[2]);
  CHECK(shared[1] == Deep::levels[3]);
  CHECK(deep.levels().size() == 4);

  constexpr Target mixed = target_of<UnderACache>;
  CHECK_FALSE(mixed.level(Memory::ub).cached);
  CHECK(mixed.level(Memory::global).cached);
}

TEST_CASE("sizes give a list of levels, which gives them back") {
  for (Target target : {target_of<hardware::Ascend310>, target_of<hardware::EthosU65>}) {
    target.l2_size = 1_MiB;
    const Levels levels = target.levels();
    CHECK(levels[levels.size() - 1].size == 1_MiB);
    Target again;
    again.set_levels(levels);
    const Levels same = again.levels();
    CHECK(std::equal(levels.begin(), levels.end(), same.begin(), same.end()));
  }
}

TEST_CASE("levels out of order, or with what does not apply to them, are refused") {
  const Level ub{.role = Memory::ub, .size = 1_KiB};
  const Level l2{.size = 1_MiB};
  Target target;
  for (const auto& levels :
       {std::array{l2, ub}, std::array{ub, ub}, std::array{ub, Level{.size = 1_MiB, .banks = 2}},
        std::array{Level{.role = Memory::ub, .size = 1_KiB, .cached = true}, l2}})
    CHECK_THROWS_AS(target.set_levels(levels), Error);
}

}  // namespace
}  // namespace fusile
