#pragma once

#include <array>
#include <numeric>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/activation.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/detail/real_form.hpp"
#include "fusile/ops/pooling.hpp"
#include "fusile/ops/quantization.hpp"
#include "fusile/ops/reduction.hpp"
#include "fusile/ops/softmax.hpp"

// Float operators between DequantizeLinear and QuantizeLinear, as one step from integers to
// integers. Planning makes them for a chip that has these and lacks floats.
namespace fusile::detail::kit {

/// Its operands are each input with its scale and zero point, and then those of the result.
struct IntegersToIntegers : Builtin {
  static constexpr std::string_view domain = "fusile";
  static constexpr std::array operands{operand("x"), operand("x_scale"), operand("x_zero_point"),
                                       operand("y_scale"), operand("y_zero_point")};

  static DType result_dtype(const Signature& node) {
    const std::size_t count = node.operands.size();
    for (std::size_t scale = 1; scale < count; scale += scale + 4 == count ? 2 : 3) {
      require_type(node, scale, DType::float32);
      require(is_narrow_integer(node.dtype(scale + 1)),
              {"a zero point must be an integer of 8 or 16 bits, not ", node.dtype(scale + 1)});
      require_rank(node, scale, 0, 0);
      require_rank(node, scale + 1, 0, 0);
      if (scale + 2 < count) require_type(node, scale - 1, node.dtype(scale + 1));
    }
    return node.dtype(count - 1);
  }

  static RealForm real_form(const Signature& node) {
    std::vector<Shape> shapes;
    for (std::size_t at = 0; at + 2 < node.operands.size(); at += 3)
      shapes.push_back(node.shape(at));
    return {shapes, node.attributes};
  }

  /// Yields `inner` of the dequantised inputs, quantised.
  static void expand(Expansion& b, const auto& inner) {
    std::vector<ValueId> reals;
    std::size_t at = 0;
    for (; at + 2 < b.operand_count(); at += 3)
      reals.push_back(
          b.add<op::DequantizeLinear>({b.operand(at), b.operand(at + 1), b.operand(at + 2)}));
    b.yield(b.add<op::QuantizeLinear>({inner(reals), b.operand(at), b.operand(at + 1)}));
  }

  static void evaluate_between(const OpInfo& inner, const Call& call) {
    const auto convert = [](const OpInfo& op, std::span<const InputTile> given,
                            const OutputTile& result) {
      Attributes defaults;
      for (const AttributeSpec& spec : op.attributes) defaults.set(spec.name, spec.default_integer);
      op.evaluate({given, {&result, 1}, defaults});
    };
    std::vector<Tensor> storage;
    const auto reals_like = [&](const auto& tile) {
      return OutputTile{storage.emplace_back(DType::float32, tile.extents).mutable_view(),
                        tile.origin, tile.whole};
    };
    std::vector<InputTile> reals;
    std::span<const InputTile> rest = call.inputs;
    for (; rest.size() > 2; rest = rest.subspan(3)) {
      const OutputTile real = reals_like(rest.front());
      convert(op_info<op::DequantizeLinear>(), rest.first(3), real);
      reals.push_back({real, real.origin, real.whole});
    }
    const OutputTile result = reals_like(call.output());
    inner.evaluate({reals, {&result, 1}, call.attributes});
    convert(op_info<op::QuantizeLinear>(),
            std::array{InputTile{result, result.origin, result.whole}, rest[0], rest[1]},
            call.output());
  }
};

/// It has the attributes, the shape and the index map of `Inner`.
template <class Inner>
struct BetweenQuantizations : IntegersToIntegers {
  static constexpr OpClass op_class = Inner::op_class;

  static void normalize(const Signature& node, Attributes& given) {
    if constexpr (requires { Inner::normalize; })
      Inner::normalize(real_form(node).signature(), given);
  }
  static TensorTypes infer(const Signature& node) {
    return {{result_dtype(node), Inner::infer(real_form(node).signature())[0].shape}};
  }
  static MaybeMap index_map(const Signature& node, Results results) {
    MaybeMap map = Inner::index_map(real_form(node).signature(), results);
    const std::vector<Access> inner = std::exchange(map->inputs, whole_operands(node).inputs);
    for (std::size_t at = 0; at < inner.size(); ++at) map->inputs[3 * at] = inner[at];
    return map;
  }
  static void evaluate(const Call& call) { evaluate_between(op_info<Inner>(), call); }
  static void decompose(Expansion& b) {
    expand(b,
           [&](const std::vector<ValueId>& reals) { return b.add<Inner>(reals, b.attributes()); });
  }
};

template <class Inner>
struct QuantizedBinary : BetweenQuantizations<Inner> {
  static constexpr std::array operands{
      operand("a"),       operand("a_scale"),     operand("a_zero_point"),
      operand("b"),       operand("b_scale"),     operand("b_zero_point"),
      operand("y_scale"), operand("y_zero_point")};
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct QLinearAdd : kit::QuantizedBinary<Add> {
  static constexpr std::string_view name = "QLinearAdd";
  static void finish_as(const Call& call, const TensorView& /*none*/, const Requantization& how) {
    kit::add_integers(call, 1, how);
  }
};

struct QLinearSub : kit::QuantizedBinary<Sub> {
  static constexpr std::string_view name = "QLinearSub";
  static void finish_as(const Call& call, const TensorView& /*none*/, const Requantization& how) {
    kit::add_integers(call, -1, how);
  }
};

struct QLinearMul : kit::QuantizedBinary<Mul> {
  static constexpr std::string_view name = "QLinearMul";
  static void finish_as(const Call& call, const TensorView& /*none*/, const Requantization& how) {
    kit::multiply_integers(call, how);
  }
};

struct QLinearPRelu : kit::QuantizedBinary<PRelu> {
  static constexpr std::string_view name = "QLinearPRelu";
  static void finish_as(const Call& call, const TensorView& /*none*/, const Requantization& how) {
    kit::prelu_integers(call, how);
  }
};

struct QLinearSoftmax : kit::BetweenQuantizations<Softmax> {
  static constexpr std::string_view name = "QLinearSoftmax";
  static constexpr auto attributes = Softmax::attributes;
  static void finish_as(const Call& call, const TensorView& /*none*/, const Requantization& how) {
    kit::softmax_integers(call, how);
  }
};

struct QLinearAveragePool : kit::BetweenQuantizations<AveragePool> {
  static constexpr std::string_view name = "QLinearAveragePool";
  static constexpr auto attributes = AveragePool::attributes;

  static double work(const Signature& node, kit::Results results) {
    return AveragePool::work(node, results);
  }

  static void finish_as(const Call& call, const TensorView& /*none*/, const Requantization& how) {
    const kit::Integers x = read<std::int64_t>(call.input(0));
    const auto zero = static_cast<std::int64_t>(kit::scalar_of(call, 2));
    kit::Integers counts;
    for (const double count : AveragePool::tap_counts(call))
      counts.push_back(std::max<std::int64_t>(static_cast<std::int64_t>(count), 1));
    // Padding that counts holds the zero point.
    kit::Integers sums(call.output().size());
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = counts[i % counts.size()] * zero;
    AveragePool::for_each_tap(
        call, [&](std::int64_t to, std::int64_t from) { sums[to] += x[from] - zero; });
    kit::average_integers(call, std::move(sums), counts, how);
  }
};

/// It reads whole planes. QLinearReduceMean takes them in parts.
struct QLinearGlobalAveragePool : kit::BetweenQuantizations<GlobalAveragePool> {
  static constexpr std::string_view name = "QLinearGlobalAveragePool";

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    IndexMap map = kit::whole_operands(node);
    map.inputs[0][0] = AxisAccess::same(0);
    map.inputs[0][1] = AxisAccess::same(1);
    return map;
  }

  static void finish_as(const Call& call, const TensorView& /*none*/, const Requantization& how) {
    const kit::Integers x = read<std::int64_t>(call.input(0));
    const std::int64_t count = kit::count_between(call.input(0).extents, 2);
    const auto zero = static_cast<std::int64_t>(kit::scalar_of(call, 2));
    const double scale =
        kit::scalar_of(call, 1) / static_cast<double>(count) / kit::scalar_of(call, 3);
    const auto y_zero = static_cast<std::int64_t>(kit::scalar_of(call, 4));
    kit::Integers means;
    for (auto first = x.begin(); first != x.end(); first += count) {
      const std::int64_t sum = std::accumulate(first, first + count, -count * zero);
      means.push_back(requantize(convert<std::int32_t>(static_cast<double>(sum)), scale, y_zero,
                                 call.output().dtype, how));
    }
    write(call.output(), means);
  }
};

/// The mean over the attribute `axes`. Its partial results are sums of the integers as they are.
struct QLinearReduceMean : kit::IntegersToIntegers {
  static constexpr std::string_view name = "QLinearReduceMean";
  static constexpr std::array attributes{attribute("axes", AttributeKind::integers),
                                         attribute("keepdims", 1)};
  static constexpr OpClass op_class = OpClass::reduction;

  /// Whether 32 bits hold the sum of so many, with or without their zero points.
  static constexpr bool sums_fit(std::int64_t count, DType dtype) {
    return count > 0 && count <= std::int64_t{1} << (31 - (8 * size_of(dtype)));
  }

  static TensorTypes infer(const Signature& node) {
    const DType dtype = result_dtype(node);
    const kit::Axes axes = axes_of(node.attributes, node.type(0).rank());
    Dim count = 1;
    for (const std::size_t axis : axes) count = count * node.shape(0)[axis];
    kit::require_supported(!count.is_static() || sums_fit(count.value(), node.dtype(0)),
                           {"32 bits cannot take the mean of ", count, " elements"});
    return {{dtype, kit::reduced_shape(node.shape(0), axes, keeps_axes(node.attributes))}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    return kit::reduction_map(node, axes_of(node.attributes, node.type(0).rank()),
                              keeps_axes(node.attributes));
  }

  static void evaluate(const Call& call) {
    Tensor sums(DType::int64, call.output().extents);
    update(call, sums.mutable_view());
    finish(call, sums.view());
  }
  static void init(const Call& /*call*/, const MutableTensorView& partial) {
    kit::fill(partial, 0);
  }
  static void update(const Call& call, const MutableTensorView& partial) {
    const InputTile& x = call.input(0);
    const kit::Axes order = kit::axes_last(x.rank(), axes_of(call.attributes, x.rank()));
    const kit::Integers rows = read<std::int64_t>(kit::permuted(x, order));
    kit::Integers sums = read<std::int64_t>(partial);
    for (std::size_t i = 0; i < rows.size(); ++i) sums[i / (rows.size() / sums.size())] += rows[i];
    write(partial, sums);
  }
  static void merge(const Call& /*call*/, const MutableTensorView& partial,
                    const TensorView& later) {
    kit::add_into(partial, later);
  }
  static void finish(const Call& call, const TensorView& partial) { finish_as(call, partial, {}); }
  static void finish_as(const Call& call, const TensorView& partial, const Requantization& how) {
    const InputTile& x = call.input(0);
    std::int64_t count = 1;
    for (const std::size_t axis : axes_of(call.attributes, x.rank())) count *= x.whole[axis];
    kit::mean_integers(call, read<std::int64_t>(partial), count, how);
  }

  static void decompose(Expansion& b) {
    expand(b, [&](const std::vector<ValueId>& reals) {
      return b.add<ReduceMean>(
          {reals[0], b.integers(to_shape(b.attributes().integers("axes")))},
          {{"keepdims", b.attributes().integer("keepdims")}, {"noop_with_empty_axes", 1}});
    });
  }

 private:
  static bool keeps_axes(const Attributes& given) { return given.integer("keepdims") != 0; }
  static kit::Axes axes_of(const Attributes& given, std::size_t rank) {
    const Extents& listed = given.integers("axes");
    return kit::resolve_axes({listed.begin(), listed.end()}, rank);
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using QuantizedVectorOps =
    OpList<op::QLinearAdd, op::QLinearSub, op::QLinearMul, op::QLinearPRelu, op::QLinearSoftmax,
           op::QLinearAveragePool, op::QLinearGlobalAveragePool, op::QLinearReduceMean>;
}  // namespace fusile::detail::kit
