#pragma once

#include <cmath>

#include "fusile/ops/detail/elementwise.hpp"
#include "fusile/ops/dtype_codes.hpp"

// Operators that make a tensor from a few numbers.
namespace fusile::detail::kit {

/// An operator that reads its operands whole, and can make any part of its result.
struct Generator : Builtin {
  static MaybeMap index_map(const Signature& node, Results /*results*/) {
    return whole_operands(node);
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct ConstantOfShape : kit::Generator {
  static constexpr std::string_view name = "ConstantOfShape";
  static constexpr std::array operands{operand("input").deciding_shape()};
  static constexpr std::array attributes{attribute("value", AttributeKind::tensor)};

  static void normalize(const Signature& /*node*/, Attributes& given) {
    if (!given.contains("value")) given.set("value", Tensor(DType::float32, {1}));
  }

  static TensorTypes infer(const Signature& node) {
    const Tensor& value = node.attributes.tensor("value");
    kit::require(value.size() == 1, {"value must have one element, not shape ", value.extents()});
    return {{value.dtype(), kit::listed_shape(node, 0)}};
  }

  static void evaluate(const Call& call) {
    kit::fill(call.output(), call.attributes.tensor("value").view());
  }
};

struct Range : kit::Generator {
  static constexpr std::string_view name = "Range";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{operand("start").deciding_shape(),
                                       operand("limit").deciding_shape(),
                                       operand("delta").deciding_shape()};
  static constexpr std::array attributes{attribute("stash_type", 1)};

  static TensorTypes infer(const Signature& node) {
    for (const std::size_t index : {0, 1, 2}) kit::require_one_element(node, index);
    const DType dtype = kit::common_type(node, kit::Types::numbers);
    return {{dtype, {is_float(dtype) ? float_count(node) : integer_count(node)}}};
  }

  static void evaluate(const Call& call) {
    kit::with_wide_type(call.output().dtype, [&]<class T>(T) {
      const T start = read<T>(call.input(0))[0];
      const T delta = read<T>(call.input(2))[0];
      std::vector<T> values(call.output().size());
      std::int64_t at = call.output().origin[0];
      for (T& value : values) value = kit::plus(start, kit::times(static_cast<T>(at++), delta));
      write(call.output(), values);
    });
  }

 private:
  static Dim integer_count(const Signature& node) {
    const auto start = node.dims(0);
    const auto limit = node.dims(1);
    const auto delta = kit::known_integers(node, 2);
    if (!start || !limit || !delta) return Dim::unknown();
    kit::require(delta->front() != 0, {"delta cannot be 0"});
    const Dim sign = delta->front() < 0 ? -1 : 1;
    return ceil_div(max((limit->front() - start->front()) * sign, 0), sign * delta->front());
  }

  static Dim float_count(const Signature& node) {
    const auto start = kit::known_reals(node, 0);
    const auto limit = kit::known_reals(node, 1);
    const auto delta = kit::known_reals(node, 2);
    if (!start || !limit || !delta) return Dim::unknown();
    const double count = std::ceil((limit->front() - start->front()) / delta->front());
    kit::require(std::isfinite(count),
                 {"no range goes from ", *start, " to ", *limit, " by ", *delta});
    return convert<std::int64_t>(std::max(count, 0.0));
  }
};

/// Ones on diagonal `k` of a matrix with the operand's shape.
struct EyeLike : kit::Builtin {
  static constexpr std::string_view name = "EyeLike";
  static constexpr std::array operands{operand("input")};
  static constexpr std::array attributes{attribute("dtype", AttributeKind::integer),
                                         attribute("k", 0)};

  static void normalize(const Signature& node, Attributes& given) {
    if (!given.contains("dtype")) given.set("dtype", onnx_code(node.dtype(0)));
  }

  static TensorTypes infer(const Signature& node) {
    kit::require_rank(node, 0, 2, 2);
    return {{dtype_from_onnx_code(node.attributes.integer("dtype")), node.shape(0)}};
  }

  static void evaluate(const Call& call) {
    const std::int64_t k = call.attributes.integer("k");
    const std::int64_t width = call.output().extents[1];
    kit::Integers values(call.output().size());
    for (std::int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = (i % width) - (i / width) == k ? 1 : 0;
    }
    write(call.output(), values);
  }
};

/// `values` is [off, on]. A negative index counts from the end, and one out of range is all off.
struct OneHot : kit::Builtin {
  static constexpr std::string_view name = "OneHot";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{operand("indices"), operand("depth").deciding_shape(),
                                       operand("values")};
  static constexpr std::array attributes{attribute("axis", -1)};
  static constexpr OpClass op_class = OpClass::gather;

  static void normalize(const Signature& node, Attributes& given) {
    given.set("axis", kit::resolve_axis(given.integer("axis"), node.type(0).rank() + 1));
  }

  static TensorTypes infer(const Signature& node) {
    kit::require_one_element(node, 1);
    kit::require_shape(node, 2, {2});
    Dim depth = Dim::unknown();
    if (const auto dims = node.dims(1)) {
      depth = dims->front();
    } else if (const auto reals = kit::known_reals(node, 1)) {
      depth = convert<std::int64_t>(reals->front());
    }
    fusile::Shape shape = node.shape(0);
    shape.insert(shape.begin() + node.attributes.integer("axis"), depth);
    return {{node.dtype(2), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map = kit::whole_operands(node);
    map.inputs[0] = kit::same_axes(results[0].rank());
    map.inputs[0].erase(map.inputs[0].begin() + node.attributes.integer("axis"));
    return map;
  }

  static void evaluate(const Call& call) {
    const std::size_t axis = kit::axis_of(call.attributes);
    const OutputTile& y = call.output();
    const MutableTensorView rows = kit::permuted(y, kit::axes_last(y.rank(), {axis}));
    kit::fill(y, kit::sliced(call.input(2), 0, 0, 1));
    Extents row(y.rank() - 1, 0);
    for (const std::int64_t index : kit::integers_of(call, 0)) {
      const std::int64_t hot = index < 0 ? index + y.whole[axis] : index;
      if (hot >= y.origin[axis] && hot < y.origin[axis] + y.extents[axis]) {
        std::memcpy(rows.at(row) + ((hot - y.origin[axis]) * y.strides[axis] * size_of(y.dtype)),
                    call.input(2).at({1}), size_of(y.dtype));
      }
      next_index(row, rows.extents);
    }
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using GeneratorOps = OpList<op::ConstantOfShape, op::Range, op::EyeLike, op::OneHot>;
}  // namespace fusile::detail::kit
