#pragma once

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/views.hpp"

// What matrix products and convolutions share, whether in floats or in integers.
namespace fusile::detail::kit {

/// c[rows, columns] += a[rows, depth] @ b[depth, columns], all dense. `T` is double or uint64_t.
template <class T>
void multiply_add(const T* a, const T* b, T* c, std::int64_t rows, std::int64_t depth,
                  std::int64_t columns);

/// The shape of NumPy's `matmul`.
Shape matmul_shape(const Shape& a, const Shape& b);
/// How a product of `result_rank` reads its left and its right operand.
std::array<Access, 2> matmul_accesses(const Shape& a, const Shape& b, std::size_t result_rank);
/// NumPy's `matmul` of dense operands. `T` is double or uint64_t.
template <class T>
std::vector<T> matmul(const std::vector<T>& a, Extents a_extents, const std::vector<T>& b,
                      Extents b_extents);

/// The `work` of a matrix product or a convolution of operands 0 and `w`.
double product_work(const Signature& node, std::size_t w, const Shape& result);

/// Adds in the wide type of `total`; integers wrap.
void add_into(const MutableTensorView& total, const TensorView& more);

/// An operator that is `Op::finish` of `Op::sums`: the sums, as a vector of double or uint64_t,
/// over those parts of the reduced axes that a call's inputs cover.
template <class Op>
struct SumOfProducts : Builtin {
  static constexpr OpClass op_class = OpClass::contraction;

  static double work(const Signature& node, Results results) {
    if constexpr (requires { Op::at.w; }) {
      return product_work(node, Op::at.w, results[0].shape);
    } else {
      return product_work(node, 1, results[0].shape);
    }
  }
  static void evaluate(const Call& call) {
    Op::finish(call, dense_view(Op::sums(call), call.output().extents));
  }
  static void init(const Call& /*call*/, const MutableTensorView& partial) { fill(partial, 0); }
  static void update(const Call& call, const MutableTensorView& partial) {
    add_into(partial, dense_view(Op::sums(call), partial.extents));
  }
  static void merge(const Call& /*call*/, const MutableTensorView& partial,
                    const TensorView& later) {
    add_into(partial, later);
  }
  static void finish(const Call& call, const TensorView& partial) {
    copy_converted(partial, call.output());
  }
};

/// Calls `work` with a double for floats, and with a uint64_t for integers, which wrap.
void in_type_of_sums(const Call& call, const auto& work) {
  is_float(call.output().dtype) ? work(double{}) : work(std::uint64_t{});
}

/// One of floats or of integers, whose `Op::sums<T>` takes the type that they are summed in.
template <class Op>
struct MatrixProduct : SumOfProducts<Op> {
  static void evaluate(const Call& call) {
    with_sums(call, [&](const TensorView& sums) { Op::finish(call, sums); });
  }
  static void update(const Call& call, const MutableTensorView& partial) {
    with_sums(call, [&](const TensorView& sums) { add_into(partial, sums); });
  }

 private:
  static void with_sums(const Call& call, const auto& use) {
    in_type_of_sums(call, [&]<class T>(T) {
      use(dense_view(Op::template sums<T>(call), call.output().extents));
    });
  }
};

}  // namespace fusile::detail::kit
