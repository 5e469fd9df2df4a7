#pragma once

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstddef>
#include <tuple>
#include <utility>
#include <vector>

#include "fusile/testing/detail/trace.hpp"
#include "fusile/testing/detail/values.hpp"

namespace fusile::detail::checking {

/// Runs either side of a rewrite as if each rounding had gone a little differently. How far the
/// outputs then move is how much of a difference between the sides rounding can explain.
///
/// What was exact stays exact, so a tie, a zero or a NaN is no excuse by itself.
class ShakenRun {
 public:
  ShakenRun(const Rewritten& rewritten, Random& random) : rewritten_(&rewritten), random_(&random) {
    add_landmarks(rewritten.before, given_numbers_);
  }

  Tensors operator()(const Graph& graph) {
    const auto leaf = [&](ValueId value) {
      const Tensor tensor = leaf_tensor(graph, value, rewritten_->inputs);
      const bool made_by_rule = index_of(value) >= rewritten_->before.value_limit();
      return made_by_rule && may_be_rounded(tensor) ? shaken(tensor, false) : tensor;
    };
    const auto step = [&](NodeId node, Tensors operands) {
      return run(graph, node, std::move(operands));
    };
    return Trace<Tensor>(graph, leaf, step).outputs();
  }

  /// Whether any run so far had something to shake.
  [[nodiscard]] bool rounded() const { return rounded_; }
  /// Whether a node that rounds gave an infinity or a NaN.
  [[nodiscard]] bool may_have_overflowed() const { return may_have_overflowed_; }
  /// Whether one did so from operands so extreme that a product of four would leave the range.
  /// Where that happens depends on the order of the arithmetic.
  [[nodiscard]] bool left_range() const { return left_range_; }

 private:
  static bool any_float(const Tensors& tensors, const auto& test) {
    return std::any_of(tensors.begin(), tensors.end(), [&](const Tensor& tensor) {
      if (!is_float(tensor.dtype())) return false;
      const std::vector<double> elements = tensor.values<double>();
      return std::any_of(elements.begin(), elements.end(),
                         [&](double x) { return test(x, format_of(tensor.dtype())); });
    });
  }

  /// A number that the graph had already, the largest, or one with few digits, is not a rounded
  /// one.
  [[nodiscard]] bool may_be_rounded(const Tensor& constant) const {
    return any_float({constant}, [&](double x, FloatFormat format) {
      int exponent = 0;
      const double digits = std::ldexp(std::frexp(x, &exponent), format.digits - 12);
      return std::abs(x) < largest_finite(constant.dtype()) && digits != std::trunc(digits) &&
             std::count(given_numbers_.begin(), given_numbers_.end(), x) == 0;
    });
  }

  /// Also says whether the processor rounded. Its flag is read from within the evaluation, as the
  /// caller's floating-point state is put back afterwards.
  static std::pair<Tensors, bool> evaluate_with_flag(const Graph& graph, NodeId node,
                                                     const Tensors& operands) {
    thread_local void (*arithmetic)(const Call&) = nullptr;
    thread_local bool inexact = false;
    OpInfo watched = graph.op(node);
    arithmetic = std::exchange(watched.evaluate, [](const Call& call) {
      std::feclearexcept(FE_INEXACT);
      arithmetic(call);
      inexact = std::fetestexcept(FE_INEXACT) != 0;
    });
    Tensors results =
        evaluate_on(watched, operands, graph.attributes(node), graph.result_count(node));
    return {std::move(results), inexact};
  }

  Tensors run(const Graph& graph, NodeId node, Tensors operands) {
    const OpInfo& op = graph.op(node);
    Tensors results;
    bool flagged = false;
    std::tie(results, flagged) = evaluate_with_flag(graph, node, operands);
    if (op.op_class == OpClass::view || op.op_class == OpClass::movement) return results;
    // A cast rounds because the graph says so, and a rule may not forget that.
    if (is_builtin(op, "Cast")) return results;
    // The processor's flag misses 16-bit floats, which are rounded in software.
    const bool narrow = is_float(results[0].dtype()) && size_of(results[0].dtype()) == 2;
    if (!flagged && !narrow) return results;
    rounded_ = true;
    const auto is_extreme = [](double x, FloatFormat format) {
      return std::isfinite(x) && x != 0 && std::abs(std::ilogb(x)) >= format.top() / 4;
    };
    const bool extreme = any_float(operands, is_extreme);
    if (any_float(results, [](double x, FloatFormat) { return !std::isfinite(x); })) {
      may_have_overflowed_ = true;
      left_range_ = left_range_ || extreme;
    }
    // Shaking the operands stands for the roundings within the operator.
    for (std::size_t at = 0; at < operands.size(); ++at) {
      const bool exponent = at == 1 && is_builtin(op, "Pow");
      if (!exponent && !op.operand(at).decides_shape) operands[at] = shaken(operands[at], false);
    }
    results = evaluate_on(graph, node, operands);
    for (Tensor& result : results)
      result = shaken(result, extreme || result.dtype() == DType::float16);
    return results;
  }

  Tensor shaken(const Tensor& tensor, bool may_underflow) {
    if (!is_float(tensor.dtype())) return tensor;
    rounded_ = true;
    const FloatFormat format = format_of(tensor.dtype());
    // Attributes have single precision even in a graph of doubles.
    const double reach = 2 * std::max(format.epsilon(), format_of(DType::float32).epsilon());
    std::vector<double> elements = tensor.values<double>();
    for (double& x : elements) {
      x *= 1 + random_->real(-reach, reach);
      if (may_underflow) x += std::copysign(format.least() * random_->real(0, 2), x);
    }
    return {tensor.dtype(), tensor.extents(), elements};
  }

  const Rewritten* rewritten_;
  Random* random_;
  std::vector<double> given_numbers_;
  bool rounded_ = false;
  bool may_have_overflowed_ = false;
  bool left_range_ = false;
};

}  // namespace fusile::detail::checking
