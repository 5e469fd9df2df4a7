// The one instantiation of the built-in scopes, strides and targets.
#include "fusile/rules/builtin.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/fusion/patterns.hpp"
#include "fusile/hardware/ascend.hpp"
#include "fusile/hardware/cpu.hpp"
#include "fusile/hardware/ethos.hpp"
#include "fusile/hardware/gemmini.hpp"
#include "fusile/hardware/nvdla.hpp"
#include "shipped.hpp"

namespace fusile {
namespace {

constexpr auto shipped =
    detail::ship<hardware::Cpu, hardware::Ascend310, hardware::Ascend310P, hardware::Ascend910,
                 hardware::Ascend910B, hardware::Gemmini, hardware::EthosU65, hardware::Nvdla>;

}  // namespace

pattern::PatternList<Graph> builtin_patterns() {
  return builtin_rules() + builtin_legal_rules() + fusion::Patterns{};
}

pattern::PatternList<Graph> builtin_training_patterns() {
  return builtin_training_rules() + builtin_legal_rules() + fusion::Patterns{};
}

std::vector<Target> builtin_targets() {
  std::vector<Target> targets;
  targets.reserve(shipped.size());
  for (const auto& target : shipped) targets.push_back(target.describe({}));
  return targets;
}

std::span<const detail::ShippedTarget> detail::shipped_targets() { return shipped; }

}  // namespace fusile
