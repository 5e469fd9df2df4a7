#pragma once

#include "fusile/graph/builder.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/cast.hpp"
#include "fusile/ops/detail/products.hpp"
#include "fusile/ops/movement.hpp"

namespace fusile::op {

/// NumPy's `matmul`: leading axes broadcast, and either operand may be a vector.
struct MatMul : kit::SumOfProducts<MatMul> {
  static constexpr std::string_view name = "MatMul";
  static constexpr std::array operands{operand("A"), operand("B")};

  static TensorTypes infer(const Signature& node) {
    return {{kit::common_type(node, kit::Types::numbers),
             kit::matmul_shape(node.shape(0), node.shape(1))}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const auto [a, b] = kit::matmul_accesses(node.shape(0), node.shape(1), results[0].rank());
    return IndexMap{{a, b}};
  }

  static void evaluate(const Call& call) {
    with_sums(call, [&](const TensorView& sums) { finish(call, sums); });
  }
  static void update(const Call& call, const MutableTensorView& partial) {
    with_sums(call, [&](const TensorView& sums) { kit::add_into(partial, sums); });
  }

 private:
  template <class Use>
  static void with_sums(const Call& call, const Use& use) {
    const auto multiply = [&]<class T>(T) {
      const InputTile& a = call.input(0);
      const InputTile& b = call.input(1);
      use(kit::dense_view(kit::matmul(read<T>(a), a.extents, read<T>(b), b.extents),
                          call.output().extents));
    };
    is_float(call.input(0).dtype) ? multiply(double{}) : multiply(std::uint64_t{});
  }
};

/// alpha * A @ B + beta * C, where `A` and `B` may be stored transposed.
struct Gemm : kit::SumOfProducts<Gemm> {
  static constexpr std::string_view name = "Gemm";
  static constexpr std::array operands{operand("A"), operand("B"), operand("C").optional()};
  static constexpr std::array attributes{attribute("alpha", 1.0), attribute("beta", 1.0),
                                         attribute("transA", 0), attribute("transB", 0)};

  static TensorTypes infer(const Signature& node) {
    const DType dtype = kit::common_type(node, kit::Types::numbers);
    kit::require_supported(is_float(dtype), {"Gemm of ", dtype, " is not supported; use MatMul"});
    std::array<fusile::Shape, 2> shapes;
    for (const std::size_t side : {0, 1}) {
      kit::require_rank(node, side, 2, 2);
      shapes[side] = node.shape(side);
      if (is_transposed(node.attributes, side)) std::swap(shapes[side][0], shapes[side][1]);
    }
    const fusile::Shape shape = kit::matmul_shape(shapes[0], shapes[1]);
    kit::require_broadcasts_to(node, 2, shape);
    return {{dtype, shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map = kit::broadcast_operands(node, results);
    map.inputs[0] = {AxisAccess::same(0), AxisAccess::reduced(0)};
    map.inputs[1] = {AxisAccess::reduced(0), AxisAccess::same(1)};
    for (const std::size_t side : {0, 1}) {
      if (is_transposed(node.attributes, side)) std::swap(map.inputs[side][0], map.inputs[side][1]);
    }
    return map;
  }

  static kit::Reals sums(const Call& call) {
    const auto upright = [&](std::size_t side) -> TensorView {
      if (is_transposed(call.attributes, side)) return kit::permuted(call.input(side), {1, 0});
      return call.input(side);
    };
    const TensorView a = upright(0);
    const TensorView b = upright(1);
    return kit::matmul(read<double>(a), a.extents, read<double>(b), b.extents);
  }

  static void finish(const Call& call, const TensorView& partial) {
    const double alpha = call.attributes.real("alpha");
    const double beta = call.attributes.real("beta");
    const kit::Reals c = kit::broadcast_reals(call, 2, partial.extents);
    kit::Reals y = read<double>(partial);
    // As in BLAS, a `beta` of zero hides even a NaN.
    for (std::size_t i = 0; i < y.size(); ++i)
      y[i] = (alpha * y[i]) + (beta == 0 ? 0 : beta * c[i]);
    write(call.output(), y);
  }

  static void decompose(Expansion& b) {
    const bool adds = b.has(2) && b.attributes().real("beta") != 0;
    const DType dtype = b.result_type().dtype;
    // A product may overflow 16 bits although the result does not.
    const DType wide = adds || b.attributes().real("alpha") != 1 ? accumulator_dtype(dtype) : dtype;
    const auto widened = [&](std::size_t index) { return kit::cast_to(b, b.operand(index), wide); };
    const auto upright = [&](std::size_t side) {
      const ValueId matrix = widened(side);
      return is_transposed(b.attributes(), side) ? b.add<Transpose>({matrix}) : matrix;
    };
    const auto scaled = [&](ValueId value, std::string_view by) {
      const double factor = b.attributes().real(by);
      return factor == 1 ? value : b.add<Mul>({value, b.scalar(factor, wide)});
    };
    const ValueId product = scaled(b.add<MatMul>({upright(0), upright(1)}), "alpha");
    b.yield(
        kit::cast_to(b, adds ? b.add<Add>({product, scaled(widened(2), "beta")}) : product, dtype));
  }

 private:
  static bool is_transposed(const Attributes& given, std::size_t side) {
    return given.integer(side == 0 ? "transA" : "transB") != 0;
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using MatMulOps = OpList<op::MatMul, op::Gemm>;
}  // namespace fusile::detail::kit
