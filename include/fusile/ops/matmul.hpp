#pragma once

#include <cmath>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/cast.hpp"
#include "fusile/ops/detail/products.hpp"
#include "fusile/ops/movement.hpp"

namespace fusile::op {

/// NumPy's `matmul`: leading axes broadcast, and either operand may be a vector.
struct MatMul : kit::MatrixProduct<MatMul> {
  static constexpr std::string_view name = "MatMul";
  static constexpr OpProperties properties{.stands_for = {"Gemm", "Linear"}};
  static constexpr std::array operands{operand("A"), operand("B")};

  static TensorTypes infer(const Signature& node) {
    return {{kit::common_type(node, kit::Types::numbers),
             kit::matmul_shape(node.shape(0), node.shape(1))}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const auto [a, b] = kit::matmul_accesses(node.shape(0), node.shape(1), results[0].rank());
    return IndexMap{{a, b}};
  }

  template <class T>
  static std::vector<T> sums(const Call& call) {
    const InputTile& a = call.input(0);
    const InputTile& b = call.input(1);
    return kit::matmul(read<T>(a), a.extents, read<T>(b), b.extents);
  }
};

/// alpha * A @ B + beta * C, where `A` and `B` may be stored transposed.
struct Gemm : kit::MatrixProduct<Gemm> {
  static constexpr std::string_view name = "Gemm";
  static constexpr OpProperties properties{.stands_for = {"MatMul", "Linear"}};
  static constexpr std::array operands{operand("A"), operand("B"), operand("C").optional()};
  static constexpr std::array attributes{attribute("alpha", 1.0), attribute("beta", 1.0),
                                         attribute("transA", 0), attribute("transB", 0)};

  static TensorTypes infer(const Signature& node) {
    const DType dtype = kit::common_type(node, kit::Types::numbers);
    for (const char* factor : {"alpha", "beta"}) {
      const double value = node.attributes.real(factor);
      kit::require_supported(
          is_float(dtype) || (std::abs(value) < 0x1p31 && std::trunc(value) == value &&
                              (value >= 0 || is_signed_integer(dtype))),
          {"Gemm of ", dtype, " cannot scale by ", value});
    }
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

  template <class T>
  static std::vector<T> sums(const Call& call) {
    const auto upright = [&](std::size_t side) -> TensorView {
      if (is_transposed(call.attributes, side)) return kit::permuted(call.input(side), {1, 0});
      return call.input(side);
    };
    const TensorView a = upright(0);
    const TensorView b = upright(1);
    return kit::matmul(read<T>(a), a.extents, read<T>(b), b.extents);
  }

  static void finish(const Call& call, const TensorView& partial) {
    kit::in_type_of_sums(call, [&]<class T>(T) {
      const auto factor = [&](std::string_view which) {
        const double value = call.attributes.real(which);
        return std::is_integral_v<T> ? static_cast<T>(static_cast<std::int64_t>(value))
                                     : static_cast<T>(value);
      };
      const T alpha = factor("alpha");
      const T beta = factor("beta");
      std::vector<T> y = read<T>(partial);
      for (T& sum : y) sum *= alpha;
      // As in BLAS, a `beta` of zero hides even a NaN.
      if (call.has(2) && beta != 0) {
        const std::vector<T> c = read<T>(call.input(2).broadcast_to(partial.extents));
        for (std::size_t i = 0; i < y.size(); ++i) y[i] += beta * c[i];
      }
      write(call.output(), y);
    });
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
