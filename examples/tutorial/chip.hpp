// chip.hpp
#pragma once
#include <fusile/fusile.hpp>
#include <iostream>

using namespace fusile::literals;

struct MyNpu {
  static constexpr std::string_view name = "my-npu";
  static constexpr int cores = 2;
  static constexpr auto ub_size = 32_KiB;   // each core's scratchpad
  static constexpr auto l2_size = 512_KiB;  // shared by the cores
  static constexpr auto operators =
      std::array{fusile::supported<fusile::op::Conv>(), fusile::supported<fusile::op::LeakyRelu>()};
};

inline void print_tasks(const fusile::Program& program) {
  for (const fusile::Task& task : program.tasks()) {
    std::cout << to_string(task.kernel->kind) << ':';
    for (const std::string& node : task.origins) std::cout << ' ' << node;
    if (!task.fallback_reason.empty()) std::cout << " (" << task.fallback_reason << ')';
    std::cout << '\n';
  }
  std::cout << program.summary().dram_bytes / 1024 << " KiB of off-chip traffic\n";
}
