#pragma once

#include <algorithm>

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/views.hpp"

// Operators that change or measure a shape. Within `op`, the type is spelt `fusile::Shape`.
namespace fusile::detail::kit {

struct View : Builtin {
  static constexpr OpClass op_class = OpClass::view;
  static void evaluate(const Call& call) { copy_reshaped(call.input(0), call.output()); }
  static std::optional<Dims> fold_dims(const Signature& node) { return node.dims(0); }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct Identity : kit::View {
  static constexpr std::string_view name = "Identity";
  static constexpr std::array operands{operand("input")};
  static TensorTypes infer(const Signature& node) { return {node.type(0)}; }
};

struct Reshape : kit::View {
  static constexpr std::string_view name = "Reshape";
  static constexpr std::array operands{operand("data"), operand("shape").deciding_shape()};
  static constexpr std::array attributes{attribute("allowzero", 0)};

  static TensorTypes infer(const Signature& node) {
    const fusile::Shape& from = node.shape(0);
    const fusile::Shape asked = kit::listed_shape(node, 1);
    fusile::Shape shape = asked;
    std::optional<std::size_t> open;
    Dim others = 1;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      Dim& dim = shape[axis];
      if (dim == -1 && !open) {
        open = axis;
        continue;
      }
      if (dim == 0 && node.attributes.integer("allowzero") == 0) {
        kit::require(axis < from.size(), {"cannot reshape ", from, " to ", asked});
        dim = from[axis];
      }
      kit::require(!dim.is_static() || dim.value() >= 0, {"cannot reshape ", from, " to ", asked});
      others = others * dim;
    }
    if (open) {
      kit::require(others != 0, {"cannot reshape ", from, " to ", asked});
      shape[*open] = floor_div(element_count(from), others);
    }
    kit::require(kit::may_equal(element_count(shape), element_count(from)),
                 {"cannot reshape ", from, " to ", asked});
    return {{node.dtype(0), shape}};
  }
};

struct Flatten : kit::View {
  static constexpr std::string_view name = "Flatten";
  static constexpr std::array operands{operand("input")};
  static constexpr std::array attributes{attribute("axis", 1)};

  static void normalize(const Signature& node, Attributes& given) {
    if (given.integer("axis") != std::ssize(node.shape(0))) kit::AlongAxis::normalize(node, given);
  }

  static TensorTypes infer(const Signature& node) {
    const std::size_t axis = kit::axis_of(node.attributes);
    return {
        {node.dtype(0),
         {kit::count_between(node.shape(0), 0, axis), kit::count_between(node.shape(0), axis)}}};
  }
};

struct Squeeze : kit::View {
  static constexpr std::string_view name = "Squeeze";
  static constexpr std::array operands{operand("data"),
                                       operand("axes").optional().deciding_shape()};

  static TensorTypes infer(const Signature& node) {
    const fusile::Shape& from = node.shape(0);
    const std::size_t count = kit::list_length(node, 1);
    kit::require(count <= from.size(), {"cannot squeeze ", count, " axes out of ", from});
    const auto listed = kit::known_integers(node, 1);
    if (!listed) return {{node.dtype(0), kit::unknown_shape(from.size() - count)}};
    const kit::Axes axes = kit::resolve_axes(*listed, from.size());
    fusile::Shape shape;
    for (std::size_t axis = 0; axis < from.size(); ++axis) {
      kit::require_supported(count != 0 || from[axis].is_static(),
                             {"Squeeze without axes of the unbound shape ", from});
      if (count == 0 ? from[axis] != 1 : !kit::contains(axes, axis)) {
        shape.push_back(from[axis]);
      } else {
        kit::require(kit::may_equal(from[axis], 1), {"cannot squeeze axis ", axis, " of ", from});
      }
    }
    return {{node.dtype(0), shape}};
  }
};

struct Unsqueeze : kit::View {
  static constexpr std::string_view name = "Unsqueeze";
  static constexpr std::array operands{operand("data"), operand("axes").deciding_shape()};

  static TensorTypes infer(const Signature& node) {
    const std::size_t rank = node.type(0).rank() + kit::list_length(node, 1);
    const auto listed = kit::known_integers(node, 1);
    if (!listed) return {{node.dtype(0), kit::unknown_shape(rank)}};
    const kit::Axes axes = kit::resolve_axes(*listed, rank);
    fusile::Shape shape;
    for (std::size_t axis = 0, next = 0; axis < rank; ++axis) {
      shape.push_back(kit::contains(axes, axis) ? Dim(1) : node.shape(0)[next++]);
    }
    return {{node.dtype(0), shape}};
  }
};

struct Shape : kit::Builtin {
  static constexpr std::string_view name = "Shape";
  static constexpr OpProperties properties{.measures = true};
  static constexpr std::array operands{operand("data")};
  static constexpr std::array attributes{attribute("start", 0),
                                         attribute("end", AttributeKind::integer)};

  static void normalize(const Signature& node, Attributes& given) {
    const std::int64_t rank = std::ssize(node.shape(0));
    const auto clamped = [&](std::int64_t at, std::int64_t least) {
      return std::clamp(at < 0 ? at + rank : at, least, rank);
    };
    given.set("start", clamped(given.integer("start"), 0));
    given.set("end",
              given.contains("end") ? clamped(given.integer("end"), given.integer("start")) : rank);
  }

  static TensorTypes infer(const Signature& node) {
    return {{DType::int64, {node.attributes.integer("end") - node.attributes.integer("start")}}};
  }

  static void evaluate(const Call& call) {
    const auto first = call.input(0).whole.begin() + call.attributes.integer("start");
    write(call.output(), kit::Integers(first, first + call.output().size()));
  }

  static std::optional<Dims> fold_dims(const Signature& node) {
    return Dims(node.shape(0).begin() + node.attributes.integer("start"),
                node.shape(0).begin() + node.attributes.integer("end"));
  }
};

struct Size : kit::Builtin {
  static constexpr std::string_view name = "Size";
  static constexpr OpProperties properties{.measures = true};
  static constexpr std::array operands{operand("data")};

  static TensorTypes infer(const Signature& /*node*/) { return {{DType::int64, {}}}; }
  static void evaluate(const Call& call) {
    write(call.output(), kit::Integers{element_count(call.input(0).whole)});
  }
  static std::optional<Dims> fold_dims(const Signature& node) {
    return Dims{element_count(node.shape(0))};
  }
};

/// Drops nothing: fusile has no random operators, so it refuses to run one that would.
struct Dropout : kit::Builtin {
  static constexpr std::string_view name = "Dropout";
  static constexpr std::array operands{operand("data"), operand("ratio").optional(),
                                       operand("training_mode").optional()};
  static constexpr std::array attributes{attribute("seed", AttributeKind::integer)};
  static constexpr OpClass op_class = OpClass::elementwise;
  static constexpr std::size_t max_results = 2;

  static TensorTypes infer(const Signature& node) {
    kit::require_type(node, 1, kit::Types::floats);
    kit::require_type(node, 2, DType::boolean);
    kit::require_one_element(node, 1);
    kit::require_one_element(node, 2);
    const auto training = node.tensor(2);
    const auto ratio = node.tensor(1);
    if (training && (ratio || !node.has(1))) {
      require_certain(training->values<double>()[0], ratio ? ratio->values<double>()[0] : 0.5);
    }
    return {node.type(0), {DType::boolean, node.shape(0)}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    return kit::broadcast_operands(node, results);
  }

  static void evaluate(const Call& call) {
    require_certain(kit::scalar_of(call, 2), kit::scalar_of(call, 1, 0.5));
    copy(call.input(0), call.output());
    if (call.outputs.size() > 1) kit::fill(call.output(1), 1);
  }

 private:
  static void require_certain(double training_mode, double ratio) {
    kit::require_supported(training_mode == 0 || ratio == 0,
                           {"Dropout in training mode needs new random numbers in each run"});
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using ShapeOps = OpList<op::Identity, op::Reshape, op::Flatten, op::Squeeze, op::Unsqueeze,
                        op::Shape, op::Size, op::Dropout>;
}  // namespace fusile::detail::kit
