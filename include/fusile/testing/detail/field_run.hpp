#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/ops/builtin.hpp"
#include "fusile/testing/detail/field.hpp"
#include "fusile/testing/detail/sampled.hpp"

namespace fusile::detail::checking {

/// Runs a graph at a random point of a prime field, on tensors of residues. Where two graphs agree
/// there, they agree for all inputs, but for a chance of their degree in 2^61.
///
/// Over the reals, sums, products and quotients are the field's. Over the floats they obey no laws,
/// so only moving elements is understood. Whatever is not understood is a hash of its operands.
/// Operators that move or contract run their own reference code, so no indexing is written twice.
class FieldRun {
 public:
  static Tensors outputs(const Sampled& side, std::uint64_t point) {
    const FieldRun run(side);
    return Trace<Tensor>(
               side.graph, [&](ValueId value) { return run.leaf(value, point); },
               [&](NodeId node, const Tensors& operands) { return run.step(node, operands); })
        .outputs();
  }

 private:
  using Residue = field::Residue;
  using Residues = std::vector<Residue>;

  explicit FieldRun(const Sampled& side) : side_(&side), graph_(&side.graph) {}

  static Tensor generated(const Extents& extents, const auto& element) {
    Residues elements(element_count(extents));
    for (std::size_t at = 0; at < elements.size(); ++at) elements[at] = element(at);
    return {DType::uint64, extents, elements};
  }

  static Tensor mapped(const Tensor& tensor, const auto& function) {
    const Residues old = tensor.values<Residue>();
    return generated(tensor.extents(), [&](std::size_t at) { return function(old[at]); });
  }

  [[nodiscard]] bool is(NodeId node, std::initializer_list<std::string_view> names) const {
    return std::any_of(names.begin(), names.end(),
                       [&](std::string_view name) { return is_builtin(graph_->op(node), name); });
  }

  [[nodiscard]] Tensor leaf(ValueId value, std::uint64_t point) const {
    const Tensor& sample = side_->samples[value];
    if (graph_->is_input(value)) {
      const Residue name = field::hashed(point, graph_->name(value));
      return generated(sample.extents(), [&](std::size_t at) { return field::hashed(name, at); });
    }
    if (sample.dtype() == DType::uint64) {
      return mapped(sample, [](std::uint64_t x) { return x % field::prime; });
    }
    if (!is_float(sample.dtype())) {
      const std::vector<std::int64_t> integers = sample.values<std::int64_t>();
      return generated(sample.extents(),
                       [&](std::size_t at) { return field::of_integer(integers[at]); });
    }
    const std::vector<double> reals = sample.values<double>();
    return generated(sample.extents(), [&](std::size_t at) {
      const bool minus_zero = !side_->over_reals && reals[at] == 0 && std::signbit(reals[at]);
      return minus_zero ? field::hashed(0, "-0") : field::of_real(reals[at]);
    });
  }

  [[nodiscard]] Tensors step(NodeId node, const Tensors& operands) const {
    if (side_->only_copies(node)) return {operands[0].reshaped(side_->result(node).extents())};
    if (auto results = moved(node, operands)) return std::move(*results);
    if (side_->is_pointwise(node)) return pointwise(node, operands);
    if (side_->over_reals) {
      if (auto result = contracted(node, operands)) return {std::move(*result)};
    }
    Residue whole = field::hashed(0, side_->function_of(node));
    for (const Tensor& operand : operands) {
      if (operand.dtype() == DType::none) continue;
      whole = field::hashed(whole, join_text(operand.extents()));
      for (const Residue x : operand.values<Residue>()) whole = field::hashed(whole, x);
    }
    Tensors results;
    for (std::size_t index = 0; index < graph_->result_count(node); ++index) {
      const Residue result = field::hashed(whole, index);
      results.push_back(generated(side_->result(node, index).extents(),
                                  [&](std::size_t at) { return field::hashed(result, at); }));
    }
    return results;
  }

  // Moving.

  [[nodiscard]] std::optional<Tensors> moved(NodeId node, const Tensors& operands) const {
    const OpInfo& op = graph_->op(node);
    if (op.op_class != OpClass::movement && !is(node, {"Gather", "GatherElements", "GatherND"})) {
      return std::nullopt;
    }
    Tensors given = side_->operands(node);
    for (std::size_t at = 0; at < given.size(); ++at) {
      const OperandSpec& spec = op.operand(at);
      const ValueId value = graph_->operand(node, at);
      if (at == 0 || spec.arity == OperandSpec::Arity::variadic || spec.name == "constant_value") {
        given[at] = operands[at];
      } else if (value != ValueId::none && !spec.decides_shape &&
                 (!graph_->is_constant(value) || is_float(given[at].dtype()))) {
        return std::nullopt;
      }
    }
    try {
      return evaluate_on(*graph_, node, given);
    } catch (const Error&) {
      return std::nullopt;  // It moves only floats.
    }
  }

  // Element by element.

  using Formula = Residue (*)(std::span<const Residue>);

  static Residue root(Residue x) { return field::hashed(field::hashed(0, "root"), x); }
  static Residue inverse(Residue x) {
    return x == 0 ? field::hashed(0, "1/0") : field::power(x, -1);
  }
  static Residue sum(std::span<const Residue> terms) {
    Residue total = 0;
    for (const Residue term : terms) total = field::plus(total, term);
    return total;
  }

  /// Null if the field does not have the node's arithmetic. Integers, which wrap, have only a
  /// ring's.
  [[nodiscard]] Formula formula_for(NodeId node) const {
    using X = std::span<const Residue>;
    if (!side_->over_reals) return nullptr;
    if (is(node, {"Add", "Sum"})) return sum;
    if (is(node, {"Sub"})) return [](X x) { return field::plus(x[0], field::negated(x[1])); };
    if (is(node, {"Neg"})) return [](X x) { return field::negated(x[0]); };
    if (is(node, {"Mul"})) return [](X x) { return field::times(x[0], x[1]); };
    if (!is_float(side_->result(node).dtype())) return nullptr;
    if (is(node, {"Div"})) return [](X x) { return field::times(x[0], inverse(x[1])); };
    if (is(node, {"Reciprocal"})) return [](X x) { return inverse(x[0]); };
    if (is(node, {"Mean"})) return [](X x) { return field::times(sum(x), inverse(x.size())); };
    if (is(node, {"Sqrt"})) return [](X x) { return root(x[0]); };
    if (is(node, {"Pow"}) && graph_->is_constant(graph_->operand(node, 1))) {
      return [](X x) {
        const Residue twice = field::plus(x[1], x[1]);
        if (twice == 1) return root(x[0]);
        if (twice == field::negated(1)) return inverse(root(x[0]));
        constexpr Residue most = 16;
        if (x[1] <= most) return field::power(x[0], static_cast<std::int64_t>(x[1]));
        const Residue opposite = field::negated(x[1]);
        return opposite <= most
                   ? field::power(inverse(x[0]), static_cast<std::int64_t>(opposite))
                   : field::hashed(field::hashed(field::hashed(0, "power"), x[0]), x[1]);
      };
    }
    return nullptr;
  }

  [[nodiscard]] Tensors pointwise(NodeId node, const Tensors& operands) const {
    const Extents& extents = side_->result(node).extents();
    std::vector<Residues> columns;
    for (const Tensor& operand : operands) {
      if (operand.dtype() == DType::none) continue;
      const Tensor fitted = operand.size() == 1 ? operand.reshaped({}) : operand;
      columns.push_back(read<Residue>(fitted.view().broadcast_to(extents)));
    }
    const Formula formula = formula_for(node);
    const Residue function = formula == nullptr ? field::hashed(0, side_->function_of(node)) : 0;
    const bool commutes = side_->over_reals && graph_->op(node).commutative && columns.size() > 1;
    Residues row(columns.size());
    Tensors results;
    for (std::size_t index = 0; index < graph_->result_count(node); ++index) {
      results.push_back(generated(extents, [&](std::size_t at) {
        for (std::size_t column = 0; column < row.size(); ++column)
          row[column] = columns[column][at];
        if (formula != nullptr) return formula(row);
        if (commutes && row[1] < row[0]) std::swap(row[0], row[1]);
        Residue hash = field::hashed(function, index);
        for (const Residue x : row) hash = field::hashed(hash, x);
        return hash;
      }));
    }
    return results;
  }

  // Sums over axes.

  [[nodiscard]] std::optional<Tensor> contracted(NodeId node, const Tensors& operands) const {
    Tensors given = side_->operands(node);
    const auto applied = [&](const OpInfo& op, const Tensors& factors) {
      return multilinear(op, graph_->attributes(node), given, factors,
                         side_->result(node).extents());
    };
    const auto summed = [&](const Tensor& terms) {
      return applied(*builtin_ops().find("", "ReduceSum"), {terms});
    };
    const bool averages = is(node, {"ReduceMean", "AveragePool", "GlobalAveragePool"}) &&
                          is_float(side_->result(node).dtype());
    if (averages || is(node, {"ReduceSum"})) return applied(graph_->op(node), {operands[0]});
    if (is(node, {"MatMul", "Einsum"}) && operands.size() <= 2) {
      return applied(graph_->op(node), operands);
    }
    if (is(node, {"ReduceSumSquare"})) {
      return summed(mapped(operands[0], [](Residue x) { return field::times(x, x); }));
    }
    if (is(node, {"ReduceMax", "ReduceMin"})) {
      // A function of the elements in any order, however its axes are spelt.
      const Residue name =
          field::hashed(0, join_text(graph_->op(node).key.name, side_->kind_of(given[0].dtype())));
      const auto hash = [&](Residue x) { return field::hashed(name, x); };
      return mapped(summed(mapped(operands[0], hash)), hash);
    }
    if (!is(node, {"Conv", "ConvTranspose"})) return std::nullopt;
    given.resize(2);
    Tensor products = applied(graph_->op(node), {operands[0], operands[1]});
    if (operands.size() == 2) return products;
    Extents channels(products.extents().size() - 1, 1);
    channels[0] = operands[2].size();
    const Residues sums = products.values<Residue>();
    const Residues biases =
        read<Residue>(operands[2].reshaped(channels).view().broadcast_to(products.extents()));
    return generated(products.extents(),
                     [&](std::size_t at) { return field::plus(sums[at], biases[at]); });
  }

  /// An operator that is linear in each of its first operands, which are `factors`. It runs on
  /// their 16-bit digits, whose sums of products doubles hold exactly.
  static Tensor multilinear(const OpInfo& op, const Attributes& attributes, Tensors operands,
                            const Tensors& factors, const Extents& extents) {
    constexpr std::size_t digits = 4;
    constexpr std::size_t digit_bits = 16;
    std::vector<std::array<Tensor, digits>> split(factors.size());
    for (std::size_t factor = 0; factor < factors.size(); ++factor) {
      if (factors[factor].size() > (1 << 20)) fail(ErrorKind::unsupported, "a sum is too long");
      for (std::size_t digit = 0; digit < digits; ++digit) {
        Residues parts = factors[factor].values<Residue>();
        for (Residue& x : parts) x = (x >> (digit * digit_bits)) % (1U << digit_bits);
        split[factor][digit] = Tensor(DType::float64, factors[factor].extents(), parts);
      }
    }
    Residues total(element_count(extents));
    for (std::size_t choice = 0; choice < (factors.size() == 1 ? digits : digits * digits);
         ++choice) {
      operands[0] = split[0][choice % digits];
      if (factors.size() == 2) operands[1] = split[1][choice / digits];
      const Residue weight = field::power(
          2, static_cast<std::int64_t>(((choice % digits) + (choice / digits)) * digit_bits));
      const std::vector<double> sums = evaluate_on(op, operands, attributes)[0].values<double>();
      for (std::size_t at = 0; at < total.size(); ++at) {
        total[at] = field::plus(total[at], field::times(weight, of_fraction(sums[at])));
      }
    }
    return {DType::uint64, extents, total};
  }

  /// A sum of digits, or an average of them, whose count it finds again.
  static Residue of_fraction(double value) {
    for (Residue count = 1; count <= Constant::small_size; ++count) {
      const double sum = value * static_cast<double>(count);
      if (std::abs(sum - std::round(sum)) < 1e-6) {
        const auto whole = static_cast<Residue>(std::round(sum));
        return count == 1 ? whole : field::times(whole, inverse(count));
      }
    }
    fail(ErrorKind::unsupported, "an average is of no elements, or of too many");
  }

  const Sampled* side_;
  const Graph* graph_;
};

}  // namespace fusile::detail::checking
