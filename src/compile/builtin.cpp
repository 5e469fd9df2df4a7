// The one instantiation of the built-in scopes, strides and targets.
#include "fusile/rules/builtin.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/fusion/patterns.hpp"
#include "fusile/hardware/ascend.hpp"
#include "fusile/hardware/cpu.hpp"
#include "fusile/hardware/ethos.hpp"
#include "fusile/hardware/gemmini.hpp"
#include "fusile/hardware/nvdla.hpp"

namespace fusile {
namespace {

struct ShippedTarget {
  std::string_view name;
  Target (*describe)(const CompileOptions&);
  Compilation (*prepare)(const pattern::PatternList<Graph>&, const CompileOptions&);
};

template <Hardware... Chips>
constexpr std::array<ShippedTarget, sizeof...(Chips)> ship{
    {{Chips::name, target_for<Chips>, compilation_for<Chips>}...}};

constexpr auto shipped =
    ship<hardware::Cpu, hardware::Ascend310, hardware::Ascend310P, hardware::Ascend910,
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
  for (const ShippedTarget& target : shipped) targets.push_back(target.describe({}));
  return targets;
}

Compilation detail::builtin_compilation(std::string_view target, const CompileOptions& options) {
  return builtin_compilation(target, default_patterns(options), options);
}

Compilation detail::builtin_compilation(std::string_view target,
                                        const pattern::PatternList<Graph>& patterns,
                                        const CompileOptions& options) {
  std::vector<std::string_view> names;
  for (const ShippedTarget& known : shipped) {
    if (known.name == target) return known.prepare(patterns, options);
    names.push_back(known.name);
  }
  detail::fail(ErrorKind::bad_argument, "there is no target ", detail::printable(target),
               "; the targets are ", names);
}

Program compile(std::string_view target, const Graph& graph, const CompileOptions& options) {
  return detail::plan(graph, detail::builtin_compilation(target, options));
}

}  // namespace fusile
