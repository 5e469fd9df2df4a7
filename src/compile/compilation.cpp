// From the options as given to what the stages need.
#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "fusile/compile/detail/spelling.hpp"
#include "fusile/compile/planner.hpp"
#include "fusile/compile/tuning.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/rules/rewrite.hpp"
#include "fusile/runtime/session.hpp"
#include "fusile/tiling/cpu_tilers.hpp"
#include "switch_file.hpp"

namespace fusile::detail {
namespace {

using pattern::PatternKind;

std::vector<std::string_view> switchable_names(const pattern::PatternList<Graph>& patterns) {
  std::vector<std::string_view> names{common_subexpressions_pass, dead_code_pass};
  for (const pattern::PatternInfo& info : patterns.patterns()) names.push_back(info.name);
  return names;
}

/// A pass's name without what Ascend wraps it in, and as ours if one of ours does the same work.
std::string unwrapped_pass_name(std::string_view name) {
  constexpr auto counterparts = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"adamapplyone", "adam_update"},
      {"bnsplit", "batchnorm_split"},
      {"confusionsoftmaxgrad", "softmax_gradient"},
      {"convscale", "conv_scale_shift"},
      {"derelu", "relu_mask"},
      {"eltwise", "elemwise"},
      {"matmulbiasadd", "matmul_bias"},
      {"matmuleltwise", "matmul_elemwise"},
      {"padconv2d", "pad_conv"},
      {"reduceeltwise", "reduce_elemwise"},
  });
  std::string bare = folded_name(name);
  if (bare.starts_with("tbe")) bare.erase(0, 3);
  for (const std::string_view suffix : {"pass", "fusion"}) {
    if (bare.ends_with(suffix)) bare.resize(bare.size() - suffix.size());
  }
  for (const auto& [theirs, ours] : counterparts) {
    if (bare == theirs) return std::string(ours);
  }
  return bare;
}

/// The one of `known` that `name` spells.
std::optional<std::string_view> find_pattern(std::string_view name,
                                             std::span<const std::string_view> known) {
  if (const auto exact = std::find(known.begin(), known.end(), name); exact != known.end())
    return *exact;
  for (const std::string& spelling : {folded_name(name), folded_name(unwrapped_pass_name(name))}) {
    for (const std::string_view candidate : known) {
      if (folded_name(candidate) == spelling) return candidate;
    }
  }
  return std::nullopt;
}

/// An error's text starts with `place`.
std::string_view pattern_named(std::string_view name, std::span<const std::string_view> known,
                               ErrorKind kind, std::string_view place) {
  if (const auto found = find_pattern(name, known)) return *found;
  fail(kind, place, "no pattern is named ", printable(name), "; the nearest is ",
       nearest_name(unwrapped_pass_name(name), known));
}

/// Ascend has hundreds, such as `RequantFusionPass`, and most have no counterpart here.
bool is_spelt_as_ascends_pass(std::string_view name) {
  const std::string folded = folded_name(name);
  return folded.find("pass") != std::string::npos || folded.find("fusion") != std::string::npos;
}

std::vector<std::string> switched_off(const CompileOptions& options,
                                      const pattern::PatternList<Graph>& patterns) {
  constexpr std::string_view all_rules = "ALL of GraphFusion";
  constexpr std::string_view all_scopes = "ALL of UBFusion";
  // One file may serve inference and training alike.
  std::vector<std::string_view> known = switchable_names(patterns);
  const pattern::PatternList<Graph> training = rules::training_rules();
  for (const pattern::PatternInfo& info : training.patterns()) known.push_back(info.name);

  std::map<std::string_view, bool> states;
  const std::vector<FusionSwitch> entries = read_switch_file(options.fusion_switch_file);
  if (entries.empty())
    warn(options, printable(options.fusion_switch_file.native()), " has no switches");
  std::string lacking;
  for (const FusionSwitch& entry : entries) {
    const auto set = [&](std::string_view name) {
      if (states.try_emplace(name, entry.on).first->second != entry.on)
        fail(ErrorKind::bad_file, entry.place, ": ", name, " is switched both on and off");
    };
    if (is_spelt_as_ascends_pass(entry.name) && !find_pattern(entry.name, known)) {
      lacking += join_text(lacking.empty() ? "" : ", ", printable(entry.name));
      continue;
    }
    if (folded_name(entry.name) != "all") {
      set(pattern_named(entry.name, known, ErrorKind::bad_file, entry.place + ": "));
      continue;
    }
    if (entry.section != SwitchSection::buffer) set(all_rules);
    if (entry.section != SwitchSection::graph) set(all_scopes);
  }
  if (!lacking.empty()) {
    warn(options, printable(options.fusion_switch_file.native()),
         ": these passes match no pattern, and are skipped: ", lacking);
  }

  std::vector<std::string> off;
  const auto consider = [&](std::string_view name, std::string_view family) {
    const auto state = states.find(states.contains(name) ? name : family);
    if (state != states.end() && !state->second) off.emplace_back(name);
  };
  consider(common_subexpressions_pass, all_rules);
  consider(dead_code_pass, {});
  for (const pattern::PatternInfo& info : patterns.patterns()) {
    consider(info.name, info.kind == PatternKind::rule    ? all_rules
                        : info.kind == PatternKind::scope ? all_scopes
                                                          : "");
  }
  return off;
}

std::vector<std::string> all_disabled(const CompileOptions& options,
                                      const pattern::PatternList<Graph>& patterns) {
  std::vector<std::string> off;
  if (!options.fusion_switch_file.empty()) off = switched_off(options, patterns);
  for (const std::string& name : options.disabled)
    off.emplace_back(pattern_named(name, switchable_names(patterns), ErrorKind::bad_argument, ""));
  if (!options.fusion) off.emplace_back(common_subexpressions_pass);
  for (const pattern::PatternInfo& info : patterns.patterns()) {
    // A chip may need its legal rules, fused or not.
    if (info.kind == PatternKind::legal_rule) continue;
    if (!(info.kind == PatternKind::stride ? options.l2 : options.fusion))
      off.emplace_back(info.name);
  }
  return off;
}

pattern::PatternList<Graph> with_legal_rules(pattern::PatternList<Graph> offered) {
  const pattern::PatternList<Graph> legal = builtin_legal_rules();
  for (const pattern::PatternInfo& info : legal.patterns()) {
    if (offered.find(info.name) == nullptr) return legal + offered;
  }
  return offered;
}

/// Spells a built-in operator type as ONNX does, whatever its case or Ascend's name for it.
void respell_operator_type(std::string& type) {
  constexpr auto counterparts = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"avgpool", "averagepool"},
      {"batchmatmul", "matmul"},
      {"batchnorm", "batchnormalization"},
      {"conv2d", "conv"},
      {"layernorm", "layernormalization"},
      {"matmulv2", "matmul"},
      {"softmaxv2", "softmax"},
  });
  std::string folded = folded_name(type);
  for (const auto& [theirs, ours] : counterparts) {
    if (folded == theirs) folded = ours;
  }
  for (const OpInfo* op : builtin_ops().all()) {
    if (folded_name(op->key.name) == folded) type = op->key.name;
  }
}

}  // namespace

Target overridden(Target target, const CompileOptions& options) {
  target.cores = options.cores.value_or(target.cores);
  target.ub_size = options.ub_size.value_or(target.ub_size);
  target.l2_size = options.l2_size.value_or(target.l2_size);
  check_target(target);
  return target;
}

TilerRegistry tilers_in(const Target& target) {
  TilerRegistry tilers;
  if (target.add_tilers != nullptr) target.add_tilers(tilers);
  return tilers;
}

Target planned_target(const Compilation& compilation) {
  Target target = compilation.target;
  // A cache cannot be switched off, only left unplanned.
  if (!compilation.options.l2 && core_policy(target).bounded) {
    target.l2_size = 0;
    target.outer_levels = {};
  }
  return target;
}

}  // namespace fusile::detail

fusile::Compilation::Compilation(const Target& chip, pattern::PatternList<Graph> offered,
                                 CompileOptions given)
    : target(detail::overridden(chip, given)),
      patterns(detail::with_legal_rules(std::move(offered))),
      options(std::move(given)),
      tilers(detail::tilers_in(target)) {
  using namespace detail;
  options.disabled = all_disabled(options, patterns);
  for (auto* types : {&options.wide_operators, &options.implementation_operators})
    std::for_each(types->begin(), types->end(), respell_operator_type);
  for (auto* names :
       {&options.disabled, &options.wide_operators, &options.implementation_operators}) {
    std::sort(names->begin(), names->end());
    names->erase(std::unique(names->begin(), names->end()), names->end());
  }
  for (const std::string& name : options.disabled) {
    if (patterns.find(name) != nullptr) patterns.disable(name);
  }
  if (options.implementation == Implementation::high_precision && target.precise_tilers != nullptr)
    tilers.add(target.precise_tilers(options.implementation_operators));
  tilers.add(options.tilers);
  if (options.auto_tune && options.tuning_records == nullptr)
    options.tuning_records = std::make_shared<TuningRecords>();
}
