#pragma once

#include <algorithm>
#include <cmath>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/cast.hpp"
#include "fusile/ops/reduction.hpp"

namespace fusile::detail::kit {

/// Passes each row along `axis` through `Op::transform`, in place.
template <class Op>
struct RowWise : AlongAxis {
  static constexpr std::array operands{operand("input")};
  static constexpr std::array attributes{attribute("axis", -1)};
  static constexpr OpClass op_class = OpClass::normalization;

  static TensorTypes infer(const Signature& node) {
    return {{common_type(node, Types::floats), node.shape(0)}};
  }

  static MaybeMap index_map(const Signature& node, Results results) {
    return IndexMap{std::vector(node.operands.size(), same_axes(results[0].rank())),
                    {},
                    {static_cast<int>(axis_of(node.attributes))}};
  }

  static void evaluate(const Call& call) {
    const std::size_t axis = axis_of(call.attributes);
    const Axes order = axes_last(call.output().rank(), {axis});
    const auto width = static_cast<std::size_t>(call.output().extents[axis]);
    Reals rows = read<double>(permuted(call.input(0), order));
    for (std::size_t start = 0; start < rows.size(); start += width) {
      Op::transform(std::span(rows).subspan(start, width), call.attributes);
    }
    write(permuted(call.output(), order), rows);
  }
};

/// Subtracts the row's maximum, and returns the sum of the exponentials of what is left.
inline double shift_to_maximum(std::span<double> row) {
  double most = -HUGE_VAL;
  for (const double x : row) most = larger(most, x);
  double sum = 0;
  for (double& x : row) sum += std::exp(x -= most);
  return sum;
}

/// The same, as nodes: the shifted rows, their exponentials, and the sums of those. All have at
/// least 32 bits, since a long row's sum overflows 16.
inline std::array<ValueId, 3> shift_to_maximum(Expansion& b) {
  const ValueId x = cast_to(b, b.operand(0), accumulator_dtype(b.result_type().dtype));
  const ValueId axes = b.integers({b.attributes().integer("axis")});
  const ValueId shifted = b.add<op::Sub>({x, b.add<op::ReduceMax>({x, axes})});
  const ValueId exponentials = b.add<op::Exp>({shifted});
  return {shifted, exponentials, b.add<op::ReduceSum>({exponentials, axes})};
}

}  // namespace fusile::detail::kit

namespace fusile::op {

/// A row that is all minus infinity gives NaN.
struct Softmax : kit::RowWise<Softmax> {
  static constexpr std::string_view name = "Softmax";

  static void transform(std::span<double> row, const Attributes& /*attributes*/) {
    const double sum = kit::shift_to_maximum(row);
    for (double& x : row) x = std::exp(x) / sum;
  }
  static void decompose(Expansion& b) {
    const auto [shifted, exponentials, sums] = kit::shift_to_maximum(b);
    b.yield(kit::cast_to(b, b.add<Div>({exponentials, sums}), b.result_type().dtype));
  }
};

struct LogSoftmax : kit::RowWise<LogSoftmax> {
  static constexpr std::string_view name = "LogSoftmax";

  static void transform(std::span<double> row, const Attributes& /*attributes*/) {
    const double log_sum = std::log(kit::shift_to_maximum(row));
    for (double& x : row) x -= log_sum;
  }
  static void decompose(Expansion& b) {
    const auto [shifted, exponentials, sums] = kit::shift_to_maximum(b);
    b.yield(kit::cast_to(b, b.add<Sub>({shifted, b.add<Log>({sums})}), b.result_type().dtype));
  }
};

/// 1 at each row's first maximum, and 0 elsewhere.
struct Hardmax : kit::RowWise<Hardmax> {
  static constexpr std::string_view name = "Hardmax";

  static void transform(std::span<double> row, const Attributes& /*attributes*/) {
    const auto winner = std::max_element(row.begin(), row.end());
    std::fill(row.begin(), row.end(), 0);
    *winner = 1;
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using SoftmaxOps = OpList<op::Softmax, op::LogSoftmax, op::Hardmax>;
}  // namespace fusile::detail::kit
