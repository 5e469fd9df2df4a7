#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "fusile/testing/detail/sampled.hpp"
#include "fusile/testing/detail/smt_sort.hpp"

namespace fusile::detail::checking {

/// An operator in SMT-LIB. `$0` is its first operand, `$alpha` an attribute, and other words are
/// those of its last operand's sort. The first one that suits a node holds.
struct SmtFormula {
  enum class For : std::uint8_t { all, reals, ieee, integers };

  std::string_view op;
  std::string_view text;
  For sorts = For::all;
};

inline constexpr auto smt_formulas = std::to_array<SmtFormula>({
    {"Add", "($add $0 $1)"},
    {"Sum", "($add $0 $1)"},
    {"Sub", "($sub $0 $1)"},
    {"Mul", "($mul $0 $1)"},
    {"Div", "(ite (= $1 $zero) $zero ($div $0 $1))", SmtFormula::For::integers},
    {"Div", "($div $0 $1)"},
    {"Reciprocal", "($div $one $0)"},
    {"Neg", "($neg $0)"},
    {"Abs", "(ite ($le $0 $zero) ($sub $zero $0) $0)"},
    {"Sign", "(ite ($lt $zero $0) $one (ite ($lt $0 $zero) ($neg $one) $0))"},
    {"Max", "(ite (or ($lt $0 $1) (not ($eq $1 $1))) $1 $0)"},
    {"Min", "(ite (or ($lt $1 $0) (not ($eq $1 $1))) $1 $0)"},
    {"Relu", "(ite ($lt $0 $zero) $zero $0)"},
    {"Clip", "(let ((r (ite ($lt $0 $1) $1 $0))) (ite ($lt $2 r) $2 r))"},
    {"LeakyRelu", "(ite ($lt $0 $zero) ($mul $alpha $0) $0)"},
    {"PRelu", "(ite ($lt $0 $zero) ($mul $1 $0) $0)"},
    {"ThresholdedRelu", "(ite ($lt $alpha $0) $0 $zero)"},
    {"HardSigmoid", "(let ((r (+ (* $alpha $0) $beta))) (ite (< r 0.0) 0.0 (ite (< 1.0 r) 1.0 r)))",
     SmtFormula::For::reals},
    {"Sqrt", "(fp.sqrt RNE $0)", SmtFormula::For::ieee},
    {"Round", "(fp.roundToIntegral RNE $0)", SmtFormula::For::ieee},
    {"Floor", "(fp.roundToIntegral RTN $0)", SmtFormula::For::ieee},
    {"Floor", "(to_real (to_int $0))", SmtFormula::For::reals},
    {"Ceil", "(fp.roundToIntegral RTP $0)", SmtFormula::For::ieee},
    {"Ceil", "(- (to_real (to_int (- $0))))", SmtFormula::For::reals},
    {"Equal", "(ite ($eq $0 $1) #b1 #b0)"},
    {"Less", "(ite ($lt $0 $1) #b1 #b0)"},
    {"LessOrEqual", "(ite ($le $0 $1) #b1 #b0)"},
    {"Greater", "(ite ($lt $1 $0) #b1 #b0)"},
    {"GreaterOrEqual", "(ite ($le $1 $0) #b1 #b0)"},
    {"IsNaN", "(ite ($eq $0 $0) #b0 #b1)"},
    {"Where", "(ite (= $0 #b1) $1 $2)"},
    {"Not", "(bvnot $0)"},
    {"And", "(bvand $0 $1)"},
    {"Or", "(bvor $0 $1)"},
    {"Xor", "(bvxor $0 $1)"},
    {"BitwiseNot", "(bvnot $0)"},
    {"BitwiseAnd", "(bvand $0 $1)"},
    {"BitwiseOr", "(bvor $0 $1)"},
    {"BitwiseXor", "(bvxor $0 $1)"},
});

/// Asks for one element of each input at which two elementwise graphs differ. Such graphs do the
/// same at every position, so the question is the same for all shapes.
class SmtQuery {
 public:
  /// Throws `unsupported` if a graph is not elementwise.
  SmtQuery(const Sampled& before, const Sampled& after) : before_(&before) {
    // A count of the solver's steps gives the same answer on every machine, as a time would not.
    text_ = "(set-option :reproducible-resource-limit 4000000)\n";
    for (const ValueId input : before.graph.inputs()) {
      variable(join_text("input ", before.graph.name(input)), sort_of(before, input));
    }
    const std::vector<std::string> expected = outputs(before);
    const std::vector<std::string> actual = outputs(after);
    text_ += "(assert (not (and true";
    for (std::size_t at = 0; at < expected.size(); ++at) {
      // `=` holds of two NaNs, and `fp.eq` of two zeros.
      const std::string both = join_text(' ', expected[at], ' ', actual[at], ')');
      text_ += sort_of(before, before.graph.output(at)).is_ieee()
                   ? join_text(" (or (=", both, " (fp.eq", both, ')')
                   : " (=" + both;
    }
    text_ += ")))\n(check-sat)\n";
    for (std::size_t at = 0; at < before.graph.inputs().size(); ++at) {
      text_ += join_text("(get-value (s", at, "))\n");
    }
  }

  [[nodiscard]] const std::string& text() const { return text_; }

  /// The inputs that an answer of `sat` proposes.
  [[nodiscard]] std::vector<NamedTensor> inputs_in(const std::string& answer) const {
    std::vector<NamedTensor> inputs;
    for (const ValueId input : before_->graph.inputs()) {
      const std::string label = join_text("((s", inputs.size());
      const std::size_t found = answer.find(label);
      if (found == std::string::npos) fail(ErrorKind::unsupported, "the solver gives no model");
      const std::size_t start = found + label.size();
      const std::string value = answer.substr(start, answer.find("((s", start) - start);
      inputs.push_back({std::string(before_->graph.name(input)),
                        sort_of(*before_, input).filled(before_->samples[input].extents(), value)});
    }
    return inputs;
  }

 private:
  using Terms = std::vector<std::string>;

  /// Reads the graph, which also knows the inputs that nothing reads.
  static SmtSort sort_of(const Sampled& side, ValueId value) {
    return {side.graph.type(value).dtype, side.over_reals};
  }

  /// The symbol for `meaning`, which is declared when it is first used.
  std::string symbol(const std::string& meaning, const std::string& signature) {
    const auto [found, fresh] = symbols_.emplace(meaning, join_text('s', symbols_.size()));
    if (fresh) text_ += join_text("(declare-fun ", found->second, ' ', signature, ")\n");
    return found->second;
  }

  std::string variable(const std::string& meaning, const SmtSort& sort) {
    return sort.loaded(symbol(meaning, "() " + sort.stored()));
  }

  Terms outputs(const Sampled& side) {
    return Trace<std::string>(
               side.graph, [&](ValueId value) { return leaf(side, value); },
               [&](NodeId node, const Terms& operands) { return step(side, node, operands); })
        .outputs();
  }

  /// A constant whose elements differ is a variable, which only asks more.
  std::string leaf(const Sampled& side, ValueId value) {
    const SmtSort sort = sort_of(side, value);
    if (side.graph.is_input(value)) {
      return variable(join_text("input ", side.graph.name(value)), sort);
    }
    const Tensor& tensor = side.samples[value];
    const auto bytes = tensor.bytes();
    if (!bytes.empty() &&
        std::equal(bytes.begin() + size_of(tensor.dtype()), bytes.end(), bytes.begin())) {
      if (auto element = sort.element(tensor)) return *element;
      fail(ErrorKind::unsupported, "a constant is not a real number");
    }
    const std::string_view elements(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    return variable(join_text("constant ", tensor.type(), elements), sort);
  }

  Terms step(const Sampled& side, NodeId node, const Terms& operands) {
    const Graph& graph = side.graph;
    if (side.only_copies(node) && side.operands(node)[0].extents() == side.result(node).extents()) {
      return {operands[0]};
    }
    if (!side.is_pointwise(node)) {
      fail(ErrorKind::unsupported, graph.op(node).key.name, " is not elementwise");
    }
    Terms results;
    for (std::size_t index = 0; index < graph.result_count(node); ++index) {
      const SmtSort sort = sort_of(side, graph.result(node, index));
      std::optional<std::string> term =
          is_builtin(graph.op(node), "Cast")
              ? sort_of(side, graph.operand(node, 0)).converted(operands[0], sort)
              : spelt(side, node, operands);
      if (!term) term = unknown_function(side, node, operands, index);
      results.push_back(join_text('t', term_count_++));
      text_ += join_text("(define-fun ", results.back(), " () ", sort.name(), ' ', *term, ")\n");
    }
    return results;
  }

  std::string unknown_function(const Sampled& side, NodeId node, const Terms& operands,
                               std::size_t index) {
    std::string sorts;
    std::string arguments;
    for (std::size_t at = 0; at < operands.size(); ++at) {
      if (operands[at].empty()) continue;
      sorts += ' ' + sort_of(side, side.graph.operand(node, at)).name();
      arguments += ' ' + operands[at];
    }
    const SmtSort result = sort_of(side, side.graph.result(node, index));
    const std::string function = symbol(join_text("result ", index, " of ", side.function_of(node)),
                                        join_text('(', sorts, ") ", result.name()));
    return join_text('(', function, arguments, ')');
  }

  static std::optional<std::string> spelt(const Sampled& side, NodeId node, const Terms& operands) {
    const OpInfo& op = side.graph.op(node);
    if (operands.empty() || (op.max_operands() == any_number && operands.size() != 2)) {
      return std::nullopt;
    }
    const SmtSort sort = sort_of(side, side.graph.operands(node).back());
    std::map<std::string, std::string> words = sort.words();
    for (std::size_t at = 0; at < operands.size(); ++at) {
      if (!operands[at].empty()) words[join_text(at)] = operands[at];
    }
    if (is_builtin(op, "Clip")) {
      // Absent bounds are the ends of the type's range.
      words.emplace("1", sort.extreme(-1));
      words.emplace("2", sort.extreme(1));
    }
    for (const auto& [name, attribute] : side.graph.attributes(node)) {
      const auto* real = std::get_if<double>(&attribute.value());
      if (const auto number = real == nullptr ? std::nullopt : sort.number(*real)) {
        words[name] = *number;
      }
    }
    using For = SmtFormula::For;
    const For kind = sort.is_real() ? For::reals : sort.is_ieee() ? For::ieee : For::integers;
    for (const SmtFormula& formula : smt_formulas) {
      if (!is_builtin(op, formula.op) || (formula.sorts != For::all && formula.sorts != kind)) {
        continue;
      }
      if (auto term = with_words(formula.text, words)) return term;
    }
    return std::nullopt;
  }

  /// Nothing if a word is missing.
  static std::optional<std::string> with_words(std::string_view formula,
                                               const std::map<std::string, std::string>& words) {
    std::string term;
    for (std::size_t start = 0; (start = formula.find('$')) != std::string_view::npos;) {
      const std::size_t end = std::min(formula.find_first_of(" )", start), formula.size());
      const auto word = words.find(std::string(formula.substr(start + 1, end - start - 1)));
      if (word == words.end()) return std::nullopt;
      term += join_text(formula.substr(0, start), word->second);
      formula.remove_prefix(end);
    }
    return join_text(term, formula);
  }

  const Sampled* before_;
  std::string text_;
  std::map<std::string, std::string> symbols_;
  std::size_t term_count_ = 0;
};

}  // namespace fusile::detail::checking
