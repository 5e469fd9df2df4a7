#pragma once

#include <span>
#include <vector>

#include "expect.hpp"
#include "fusile/fusile.hpp"

namespace manual {

using namespace fusile::literals;

struct MyNpu {
  static constexpr std::string_view name = "my-npu";
  static constexpr int cores = 8;
  static constexpr auto ub_size = 256_KiB;  // per core
  static constexpr auto l2_size = 16_MiB;   // shared; 0 for none
};

/// The model, at a batch of 1.
fusile::Graph static_model();
std::vector<fusile::NamedTensor> model_inputs(std::int64_t batch = 1);
/// Whether these are the model's outputs for `model_inputs`.
bool are_right(std::span<const fusile::NamedTensor> outputs);
bool simulates(const fusile::Program& program);

}  // namespace manual
