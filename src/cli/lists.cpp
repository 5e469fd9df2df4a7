#include <algorithm>
#include <tuple>

#include "fusile/ops/builtin.hpp"
#include "json.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

std::string operand_text(const OperandSpec& operand) {
  using Arity = OperandSpec::Arity;
  return join_text(operand.name, operand.arity == Arity::optional   ? "?"
                                 : operand.arity >= Arity::variadic ? "..."
                                                                    : "");
}

std::string with_commas(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) text += (text.empty() ? "" : ", ") + word;
  return text;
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

}  // namespace

Exit ops_verb(const Arguments& arguments) {
  std::vector<const OpInfo*> ops(builtin_ops().all().begin(), builtin_ops().all().end());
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
