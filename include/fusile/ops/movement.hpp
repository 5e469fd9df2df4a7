#pragma once

#include <algorithm>

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/views.hpp"

// Operators that reorder, join, part or repeat elements.
namespace fusile::op {

struct Transpose : kit::Builtin {
  static constexpr std::string_view name = "Transpose";
  static constexpr OpProperties properties{.aliasing = Aliasing::permutes};
  static constexpr std::array operands{operand("data")};
  static constexpr std::array attributes{attribute("perm", AttributeKind::integers)};
  static constexpr OpClass op_class = OpClass::movement;

  static void normalize(const Signature& node, Attributes& given) {
    const std::size_t rank = node.type(0).rank();
    kit::Axes order = kit::axis_range(0, rank);
    std::reverse(order.begin(), order.end());
    if (given.contains("perm")) {
      const Extents& perm = given.integers("perm");
      kit::require(perm.size() == rank, {"perm ", perm, " does not suit shape ", node.shape(0)});
      order = kit::resolve_axes({perm.begin(), perm.end()}, rank);
    }
    given.set("perm", Extents(order.begin(), order.end()));
  }

  static TensorTypes infer(const Signature& node) {
    fusile::Shape shape;
    for (const auto axis : node.attributes.integers("perm")) shape.push_back(node.shape(0)[axis]);
    return {{node.dtype(0), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    const Extents& perm = node.attributes.integers("perm");
    IndexMap map = kit::whole_operands(node);
    for (std::size_t to = 0; to < perm.size(); ++to) map.inputs[0][perm[to]] = AxisAccess::same(to);
    return map;
  }

  static void evaluate(const Call& call) {
    const Extents& perm = call.attributes.integers("perm");
    copy(kit::permuted(call.input(0), {perm.begin(), perm.end()}), call.output());
  }
};

struct Concat : kit::AlongAxis {
  static constexpr std::string_view name = "Concat";
  static constexpr OpProperties properties{.aliasing = Aliasing::joins};
  static constexpr std::array operands{operand("inputs").variadic()};
  static constexpr std::array attributes{attribute("axis", AttributeKind::integer)};
  static constexpr OpClass op_class = OpClass::movement;

  static TensorTypes infer(const Signature& node) {
    const std::size_t joined = kit::axis_of(node.attributes);
    fusile::Shape shape = node.shape(0);
    for (std::size_t index = 1; index < node.operands.size(); ++index) {
      kit::require_rank(node, index, shape.size(), shape.size());
      for (std::size_t axis = 0; axis < shape.size(); ++axis) {
        const Dim& dim = node.shape(index)[axis];
        shape[axis] = axis == joined ? shape[axis] + dim
                                     : kit::unify(shape[axis], dim, "extents beside the axis");
      }
    }
    return {{kit::common_type(node, kit::Types::any), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const std::size_t axis = kit::axis_of(node.attributes);
    IndexMap map;
    std::int64_t start = 0;
    for (const OperandFacts& part : node.operands) {
      map.inputs.push_back(kit::same_axes(results[0].rank()));
      map.inputs.back()[axis].offset = -start;
      start += part.type->shape[axis].value();
    }
    return map;
  }

  static void evaluate(const Call& call) {
    const std::size_t axis = kit::axis_of(call.attributes);
    std::int64_t start = -call.output().origin[axis];
    for (const InputTile& part : call.inputs) {
      copy(part, kit::sliced(call.output(), axis, start + part.origin[axis], part.extents[axis]));
      start += part.whole[axis];
    }
  }

  static std::optional<Dims> fold_dims(const Signature& node) {
    if (node.type(0).rank() != 1) return std::nullopt;
    Dims joined;
    for (std::size_t index = 0; index < node.operands.size(); ++index) {
      const std::optional<Dims> part = node.dims(index);
      if (!part) return std::nullopt;
      for (const Dim& dim : *part) joined.push_back(dim);
    }
    return joined;
  }
};

struct Split : kit::AlongAxis {
  static constexpr std::string_view name = "Split";
  static constexpr OpProperties properties{.aliasing = Aliasing::splits};
  static constexpr std::array operands{operand("input"),
                                       operand("split").optional().deciding_shape()};
  static constexpr std::array attributes{attribute("axis", 0),
                                         attribute("num_outputs", AttributeKind::integer)};
  static constexpr OpClass op_class = OpClass::movement;
  static constexpr std::size_t max_results = any_number;

  static TensorTypes infer(const Signature& node) {
    const std::size_t axis = kit::axis_of(node.attributes);
    const Dim& extent = node.shape(0)[axis];
    const auto count = static_cast<std::int64_t>(node.result_count);
    fusile::Shape sizes(node.result_count, ceil_div(extent, count));
    sizes.back() = extent - (sizes.front() * (count - 1));
    if (node.has(1)) {
      sizes = kit::listed_shape(node, 1);
    } else if (node.attributes.contains("num_outputs")) {
      kit::require(node.attributes.integer("num_outputs") == count,
                   {"num_outputs must be ", count, ", the number of results"});
    }
    TensorTypes types;
    Dim total = 0;
    for (const Dim& size : sizes) {
      kit::require(!size.is_static() || size.value() >= 0, {"cannot split into ", sizes});
      types.push_back(node.type(0));
      types.back().shape[axis] = size;
      total = total + size;
    }
    kit::require(sizes.size() == node.result_count && kit::may_equal(total, extent),
                 {"cannot split ", extent, " into ", count, " parts of ", sizes});
    return types;
  }

  static void evaluate(const Call& call) {
    const std::size_t axis = kit::axis_of(call.attributes);
    std::int64_t start = 0;
    for (const OutputTile& part : call.outputs) {
      copy(kit::sliced(call.input(0), axis, start, part.extents[axis]), part);
      start += part.extents[axis];
    }
  }
};

struct Expand : kit::Builtin {
  static constexpr std::string_view name = "Expand";
  static constexpr OpProperties properties{.aliasing = Aliasing::repeats};
  static constexpr std::array operands{operand("input"), operand("shape").deciding_shape()};
  static constexpr OpClass op_class = OpClass::movement;

  static TensorTypes infer(const Signature& node) {
    return {{node.dtype(0), broadcast(node.shape(0), kit::listed_shape(node, 1))}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map = kit::whole_operands(node);
    map.inputs[0] = broadcast_access(node.shape(0), results[0].rank());
    return map;
  }

  static void evaluate(const Call& call) {
    copy(call.input(0).broadcast_to(call.output().extents), call.output());
  }

  static std::optional<Dims> fold_dims(const Signature& node) {
    std::optional<Dims> dims = node.dims(0);
    const std::int64_t count = element_count(infer(node)[0].shape).value();
    if (!dims || std::ssize(*dims) == count) return dims;
    return dims->size() == 1 ? std::optional(Dims(count, dims->front())) : std::nullopt;
  }
};

struct Tile : kit::Builtin {
  static constexpr std::string_view name = "Tile";
  static constexpr std::array operands{operand("input"), operand("repeats").deciding_shape()};
  static constexpr OpClass op_class = OpClass::movement;

  static TensorTypes infer(const Signature& node) {
    kit::require_shape(node, 1, {std::ssize(node.shape(0))});
    fusile::Shape shape = kit::listed_shape(node, 1);
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      shape[axis] = shape[axis] * node.shape(0)[axis];
    }
    return {{node.dtype(0), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map = kit::whole_operands(node);
    for (std::size_t axis = 0; axis < results[0].rank(); ++axis) {
      if (results[0].shape[axis] == node.shape(0)[axis]) {
        map.inputs[0][axis] = AxisAccess::same(axis);
      }
    }
    return map;
  }

  static void evaluate(const Call& call) {
    kit::copy_picked(call.input(0), call.output(), [&](std::size_t axis, std::int64_t at) {
      return at % call.input(0).whole[axis];
    });
  }
};

/// Keeps the upper or lower triangle of each matrix, from diagonal `k`.
struct Trilu : kit::Builtin {
  static constexpr std::string_view name = "Trilu";
  static constexpr std::array operands{operand("input"), operand("k").optional()};
  static constexpr std::array attributes{attribute("upper", 1)};
  static constexpr OpClass op_class = OpClass::movement;

  static TensorTypes infer(const Signature& node) {
    kit::require_rank(node, 0, 2, any_number);
    kit::require_type(node, 1, kit::Types::indices);
    kit::require_one_element(node, 1);
    return {node.type(0)};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    return kit::broadcast_operands(node, results);
  }

  static void evaluate(const Call& call) {
    const OutputTile& y = call.output();
    const std::size_t rows = y.rank() - 2;
    const std::int64_t width = y.extents.back();
    const bool upper = call.attributes.integer("upper") != 0;
    const std::int64_t k =
        std::clamp(call.has(1) ? kit::integers_of(call, 1)[0] : 0, -y.whole[rows], y.whole.back());
    copy(call.input(0), y);
    for (std::int64_t row = 0; row < y.extents[rows] && y.size() != 0; ++row) {
      const std::int64_t diagonal = y.origin[rows] + row + k - y.origin.back();
      const std::int64_t edge = std::clamp<std::int64_t>(diagonal + (upper ? 0 : 1), 0, width);
      kit::fill(kit::sliced(kit::sliced(y, rows, row, 1), rows + 1, upper ? 0 : edge,
                            upper ? edge : width - edge),
                0);
    }
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using MovementOps = OpList<op::Transpose, op::Concat, op::Split, op::Expand, op::Tile, op::Trilu>;
}  // namespace fusile::detail::kit
