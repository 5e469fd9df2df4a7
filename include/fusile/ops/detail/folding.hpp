#pragma once

#include <limits>

#include "fusile/ops/detail/elementwise.hpp"

namespace fusile::detail::kit {

/// The least and the greatest value of `dtype`, in its wide type.
template <class T>
std::array<T, 2> limits_of(DType dtype) {
  if constexpr (std::is_floating_point_v<T>) {
    return {-std::numeric_limits<T>::infinity(), std::numeric_limits<T>::infinity()};
  } else {
    const bool is_signed = is_signed_integer(dtype);
    const auto unused =
        dtype == DType::boolean ? 63 : 64 - (8 * size_of(dtype)) + (is_signed ? 1 : 0);
    const auto most = static_cast<T>(~std::uint64_t{} >> static_cast<unsigned>(unused));
    return {is_signed ? ~most : T{}, most};
  }
}

/// Reads operand 0 with `axes` reduced and the others in step with the result.
IndexMap reduction_map(const Signature& node, const Axes& axes, bool keeps_axes);
Shape reduced_shape(const Shape& shape, const Axes& axes, bool keeps_axes);

/// Folds `Op::axes(call)` of operand 0 away: the result is `last` of the `combine` of each
/// element's `term`, starting from `first`. As it stands, that is a sum.
template <class Op>
struct Folding : Builtin {
  static constexpr OpClass op_class = OpClass::reduction;

  template <class T>
  static T first(DType /*dtype*/) {
    return 0;
  }
  static auto term(auto x, const Attributes& /*attributes*/) { return x; }
  static auto combine(auto a, auto b) { return plus(a, b); }
  static auto last(auto total, std::int64_t /*count*/, const Attributes& /*attributes*/) {
    return total;
  }

  static void evaluate(const Call& call) {
    in_wide_type(call, [&]<class T>(T) { store(call, taken_in(call, firsts<T>(call))); });
  }
  static void init(const Call& call, const MutableTensorView& partial) {
    in_wide_type(call, [&]<class T>(T) { write(partial, firsts<T>(call)); });
  }
  static void update(const Call& call, const MutableTensorView& partial) {
    in_wide_type(call, [&]<class T>(T) { write(partial, taken_in(call, read<T>(partial))); });
  }
  static void merge(const Call& call, const MutableTensorView& partial, const TensorView& later) {
    in_wide_type(call, [&]<class T>(T) {
      std::vector<T> totals = read<T>(partial);
      const std::vector<T> more = read<T>(later);
      for (std::size_t i = 0; i < more.size(); ++i) totals[i] = Op::combine(totals[i], more[i]);
      write(partial, totals);
    });
  }
  static void finish(const Call& call, const TensorView& partial) {
    in_wide_type(call, [&]<class T>(T) { store(call, read<T>(partial)); });
  }

 private:
  static void in_wide_type(const Call& call, const auto& work) {
    if constexpr (Op::types == Types::floats) {
      work(double{});
    } else {
      with_wide_type(call.output().dtype, work);
    }
  }

  template <class T>
  static std::vector<T> firsts(const Call& call) {
    return std::vector<T>(call.output().size(), Op::template first<T>(call.output().dtype));
  }

  template <class T>
  static std::vector<T> taken_in(const Call& call, std::vector<T> totals) {
    const InputTile& x = call.input(0);
    const std::vector<T> rows = read<T>(permuted(x, axes_last(x.rank(), Op::axes(call))));
    const std::size_t width = totals.empty() ? 0 : rows.size() / totals.size();
    const T* next = rows.data();
    for (T& total : totals) {
      for (std::size_t i = 0; i < width; ++i) {
        total = Op::combine(total, Op::term(*next++, call.attributes));
      }
    }
    return totals;
  }

  template <class T>
  static void store(const Call& call, std::vector<T> totals) {
    std::int64_t count = 1;
    for (const std::size_t axis : Op::axes(call)) count *= call.input(0).whole[axis];
    for (T& total : totals) total = Op::last(total, count, call.attributes);
    write(call.output(), totals);
  }
};

}  // namespace fusile::detail::kit
