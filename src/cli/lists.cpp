#include <algorithm>
#include <tuple>

#include "../compile/chip_json.hpp"
#include "fusile/backend/cpu/machine.hpp"
#include "fusile/backend/cuda/machine.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/pattern/print.hpp"
#include "fusile/rules/rewrite.hpp"
#include "fusile/testing/evidence.hpp"
#include "settings.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

std::string operand_text(const OperandSpec& operand) {
  using Arity = OperandSpec::Arity;
  return join_text(operand.name, operand.arity == Arity::optional   ? "?"
                                 : operand.arity >= Arity::variadic ? "..."
                                                                    : "");
}

Exit print_list(const Arguments& arguments, const char* key, Json::Array entries,
                const Table& table) {
  if (arguments.json) {
    print(to_text(Json::Object{{key, std::move(entries)}}));
  } else {
    print_table(table);
  }
  return Exit::done;
}

/// A row for each number, word and list, named as `--trait` takes it.
void add_trait_rows(const std::string& prefix, const Json::Object& traits, Table& table) {
  for (const auto& [name, trait] : traits) {
    if (const auto* members = std::get_if<Json::Object>(&trait.value)) {
      add_trait_rows(prefix + name + '.', *members, table);
    } else {
      table.push_back({prefix + name, to_text(trait)});
    }
  }
}

Exit print_traits(const Arguments& arguments, const Settings& settings) {
  const Json::Object traits = detail::traits_of(settings.compilation().target, settings.chips);
  Table table;
  add_trait_rows("", traits, table);
  if (arguments.json) {
    print(to_text(traits));
  } else {
    print_table(table);
  }
  return Exit::done;
}

}  // namespace

Exit targets_verb(const Arguments& arguments) {
  using detail::size_text;
  const Settings settings(arguments);
  if (arguments.target || !arguments.traits.empty()) return print_traits(arguments, settings);
  Json::Array entries;
  Table table{{"target", "cores", "UB", "L2", "runs on"}};
  for (const Target& target : settings.chips) {
    const bool simulated = target.runner == nullptr;
    Json::Object traits = detail::traits_of(target, settings.chips);
    traits.emplace(traits.begin() + 1, "simulated", simulated);
    entries.emplace_back(std::move(traits));
    table.push_back({std::string(target.name), join_text(target.cores),
                     target.streaming ? "none" : size_text(target.ub_size),
                     target.l2_size == 0 ? "none" : size_text(target.l2_size),
                     settings.backends.contains(target.name) ? "a plug-in"
                     : simulated                             ? "the simulator"
                     : target.runner == &cuda::runner
                         ? "an NVIDIA GPU"
                         : join_text("this machine, with ", cpu::instruction_sets().front())});
  }
  entries.emplace_back(Json::Object{{"name", reference_target}, {"simulated", false}});
  table.push_back(
      {std::string(reference_target), "", "", "", "plain loops, with nothing rewritten"});
  return print_list(arguments, "targets", std::move(entries), table);
}

Exit patterns_verb(const Arguments& arguments) {
  Json::Array entries;
  Table table;
  const auto add = [&](std::string_view name, std::string_view kind, const std::string& text,
                       Json::Object entry = {}) {
    entry.insert(entry.begin(), {{"name", name}, {"kind", kind}, {"text", text}});
    entries.emplace_back(std::move(entry));
    table.push_back({std::string(name), std::string(kind), text});
  };
  const pattern::PatternList<Graph> own = Settings(arguments).own_patterns;
  const pattern::PatternList<Graph> inference = builtin_patterns() + own;
  const pattern::PatternList<Graph> all = builtin_training_patterns() + own;
  for (const pattern::PatternInfo& info : all.patterns()) {
    Json::Object of_rule;
    if (info.kind == pattern::PatternKind::rule)
      of_rule = {{"compiled", info.compiled},
                 {"evidence", own.find(info.name) != nullptr ? std::string_view("none")
                                                             : testing::evidence_for(info.name)}};
    add(info.name, to_string(info.kind),
        (inference.find(info.name) == nullptr ? "with --training: " : "") + to_string(info),
        std::move(of_rule));
  }
  add(common_subexpressions_pass, "pass", "merges nodes that repeat another's work");
  add(dead_code_pass, "pass", "drops nodes that no output depends on");
  return print_list(arguments, "patterns", std::move(entries), table);
}

Exit ops_verb(const Arguments& arguments) {
  const OpSet known = Settings(arguments).ops;
  std::vector<const OpInfo*> ops(known.all().begin(), known.all().end());
  std::sort(ops.begin(), ops.end(), [](const OpInfo* a, const OpInfo* b) {
    return std::tie(a->key.domain, a->key.name) < std::tie(b->key.domain, b->key.name);
  });
  Json::Array entries;
  Table table;
  for (const OpInfo* op : ops) {
    std::vector<std::string> operands;
    std::vector<std::string> attributes;
    for (const OperandSpec& operand : op->operands) operands.push_back(operand_text(operand));
    for (const AttributeSpec& attribute : op->attributes) attributes.emplace_back(attribute.name);
    entries.emplace_back(Json::Object{{"name", op->key.name},
                                      {"domain", op->key.domain},
                                      {"class", to_string(op->op_class)},
                                      {"operands", Json::list_of(operands)},
                                      {"attributes", Json::list_of(attributes)}});
    table.push_back({join_text(op->key.domain, op->key.domain.empty() ? "" : ".", op->key.name),
                     std::string(to_string(op->op_class)),
                     join_text('(', with_commas(operands), ") ", with_commas(attributes))});
  }
  return print_list(arguments, "ops", std::move(entries), table);
}

}  // namespace fusile::cli
