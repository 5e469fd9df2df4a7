#include "pdl.hpp"

#include <mlir/IR/PatternMatch.h>
#include <mlir/Parser/Parser.h>

#include <set>
#include <string>

#include "dialect.hpp"

namespace fusile::bench {
namespace {

using detail::join_text;
using detail::matching::Syntax;

/// Writes one pattern. Bit k of `swaps` turns the k-th commutative operator round.
struct PdlWriter {
  unsigned swaps;
  unsigned commutative = 0;
  int operations = 0;
  std::set<std::string_view> names;
  std::string text;

  std::string operation(std::string_view name, const std::string& operands) {
    const int id = operations++;
    text += join_text("%t", id, " = pdl.type\n%op", id, " = pdl.operation \"bench.", name, '"',
                      operands, " -> (%t", id, " : !pdl.type)\n");
    return join_text("%op", id);
  }

  std::string node(const Syntax& syntax) {
    const bool swapped = syntax.head->schema->commutative && ((swaps >> commutative++) & 1U) != 0;
    std::vector<std::string> operands;
    operands.reserve(syntax.child_count);
    for (std::size_t at = 0; at < syntax.child_count; ++at)
      operands.push_back(value(*syntax.children[at]));
    if (swapped) std::swap(operands[0], operands[1]);
    std::string list;
    std::string types;
    for (const std::string& operand : operands) {
      list += (list.empty() ? "" : ", ") + operand;
      types += types.empty() ? "!pdl.value" : ", !pdl.value";
    }
    return operation(syntax.head->word, join_text('(', list, " : ", types, ')'));
  }

  std::string value(const Syntax& syntax) {
    const bool inner = syntax.head->kind == detail::matching::Kind::op;
    if (!inner && syntax.child_count == 0) {
      if (names.insert(syntax.head->text).second) {
        text += join_text('%', syntax.head->text, " = pdl.operand\n");
      }
      return join_text('%', syntax.head->text);
    }
    const std::string maker = inner ? node(syntax) : operation(Literal::name, "");
    text += join_text(maker, "_result = pdl.result 0 of ", maker, '\n');
    if (inner)
      text += join_text("pdl.apply_native_constraint \"one_use\"(", maker, " : !pdl.operation)\n");
    return maker + "_result";
  }
};

}  // namespace

mlir::FrozenRewritePatternSet compile_to_pdl(std::span<const Syntax* const> rules,
                                             std::size_t& found) {
  std::string source;
  for (std::size_t rule = 0; rule < rules.size(); ++rule) {
    for (unsigned swaps = 0, orders = 1; swaps < orders; ++swaps) {
      PdlWriter writer{swaps};
      const std::string root = writer.node(*rules[rule]);
      orders = 1U << writer.commutative;
      source += join_text("pdl.pattern : benefit(", rules.size() - rule, ") {\n", writer.text,
                          "pdl.rewrite ", root, " {\n%rule = pdl.attribute = ", rule + 1,
                          "\npdl.apply_native_rewrite \"record\"(%rule : !pdl.attribute)\n}\n}\n");
    }
  }
  auto module = mlir::parseSourceString<mlir::ModuleOp>(source, &mlir_context());
  if (!module) detail::fail(ErrorKind::bad_rule, "the rules do not parse as PDL");
  mlir::PDLPatternModule patterns(std::move(module));
  using Arguments = llvm::ArrayRef<mlir::PDLValue>;
  patterns.registerConstraintFunction(
      "one_use", mlir::PDLConstraintFunction([](auto&, auto&, Arguments arguments) {
        return mlir::success(arguments[0].cast<mlir::Operation*>()->hasOneUse());
      }));
  patterns.registerRewriteFunction(
      "record", mlir::PDLRewriteFunction([&found](auto&, auto&, Arguments arguments) {
        found = mlir::cast<mlir::IntegerAttr>(arguments[0].cast<mlir::Attribute>()).getInt();
        return mlir::success();
      }));
  return mlir::RewritePatternSet(std::move(patterns));
}

}  // namespace fusile::bench
