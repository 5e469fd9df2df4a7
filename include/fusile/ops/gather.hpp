#pragma once

#include <cstring>

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/views.hpp"

// Operators that read where another operand points. A negative index counts from the end, and one
// out of range is an error.
namespace fusile::detail::kit {

inline std::int64_t resolve_index(std::int64_t index, std::int64_t extent) {
  if (index < -extent || index >= extent) {
    refuse(ErrorKind::bad_argument,
           {"index ", index, " is out of range for an extent of ", extent});
  }
  return index < 0 ? index + extent : index;
}

/// Checks that `indices` picks single elements of operand 0 along `axis`.
inline void require_element_indices(const Signature& node) {
  const Shape& data = node.shape(0);
  require_type(node, 1, Types::indices);
  require_rank(node, 1, data.size(), data.size());
  for (std::size_t axis = 0; axis < data.size(); ++axis) {
    const Dim spare = data[axis] - node.shape(1)[axis];
    require(axis == axis_of(node.attributes) || !spare.is_static() || spare.value() >= 0,
            {"indices ", node.shape(1), " reach beyond data ", data});
  }
}

/// The shape of the slices of operand 0 that the tuples along the last axis of operand 1 pick.
inline Shape picked_slices(const Signature& node, std::int64_t batch_dims) {
  const Shape& data = node.shape(0);
  const Shape& indices = node.shape(1);
  require_type(node, 1, Types::indices);
  require(batch_dims >= 0 && batch_dims < std::min(std::ssize(data), std::ssize(indices)),
          {"indices ", indices, " with ", batch_dims, " batch axes do not suit data ", data});
  require_supported(indices.back().is_static(), {"the last extent of the indices must be fixed"});
  require(indices.back().value() <= std::ssize(data) - batch_dims,
          {"indices ", indices, " name more axes than data ", data, " has"});
  Shape shape(indices.begin(), indices.end() - 1);
  for (std::int64_t axis = 0; axis < batch_dims; ++axis) {
    // A batch extent of 1 in the data repeats.
    if (data[axis] != 1) shape[axis] = unify(shape[axis], data[axis], "the batch extents");
  }
  shape.insert(shape.end(), data.begin() + batch_dims + indices.back().value(), data.end());
  return shape;
}

}  // namespace fusile::detail::kit

namespace fusile::op {

struct Gather : kit::AlongAxis {
  static constexpr std::string_view name = "Gather";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static constexpr std::array operands{operand("data"), operand("indices")};
  static constexpr std::array attributes{attribute("axis", 0)};
  static constexpr OpClass op_class = OpClass::gather;

  static TensorTypes infer(const Signature& node) {
    kit::require_type(node, 1, kit::Types::indices);
    fusile::Shape shape = node.shape(0);
    shape.insert(shape.erase(shape.begin() + node.attributes.integer("axis")),
                 node.shape(1).begin(), node.shape(1).end());
    return {{node.dtype(0), shape}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    Access data = kit::same_axes(results[0].rank());
    auto* const first = data.data() + node.attributes.integer("axis");
    const Access indices(first, first + node.type(1).rank());
    const auto place = data.begin() + node.attributes.integer("axis");
    data.insert(data.erase(place, place + std::ssize(indices)), AxisAccess::indexed());
    return IndexMap{{data, indices}};
  }

  static void evaluate(const Call& call) {
    const std::size_t axis = kit::axis_of(call.attributes);
    const InputTile& x = call.input(0);
    const OutputTile& y = call.output();
    const std::size_t rank = call.input(1).rank();
    const kit::Axes rest_last = kit::axes_first(y.rank(), kit::axis_range(axis, axis + rank));
    const TensorView from = kit::permuted(x, kit::axes_first(x.rank(), {axis}));
    const MutableTensorView to = kit::permuted(y, rest_last);
    Extents at(rank, 0);
    for (const std::int64_t index : kit::integers_of(call, 1)) {
      const std::int64_t picked = kit::resolve_index(index, x.whole[axis]) - x.origin[axis];
      copy(kit::slice_at(from, {picked}), kit::slice_at(to, at));
      next_index(at, to.extents);
    }
  }

  static std::optional<Dims> fold_dims(const Signature& node) {
    const std::optional<Dims> dims = node.dims(0);
    const auto indices = kit::known_integers(node, 1);
    if (!dims || !indices || node.type(0).rank() != 1) return std::nullopt;
    Dims picked;
    for (const std::int64_t index : *indices) {
      picked.push_back((*dims)[kit::resolve_index(index, std::ssize(*dims))]);
    }
    return picked;
  }
};

struct GatherElements : kit::AlongAxis {
  static constexpr std::string_view name = "GatherElements";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static constexpr std::array operands{operand("data"), operand("indices")};
  static constexpr std::array attributes{attribute("axis", 0)};
  static constexpr OpClass op_class = OpClass::gather;

  static TensorTypes infer(const Signature& node) {
    kit::require_element_indices(node);
    return {{node.dtype(0), node.shape(1)}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map{std::vector(2, kit::same_axes(results[0].rank()))};
    map.inputs[0][kit::axis_of(node.attributes)] = AxisAccess::indexed();
    return map;
  }

  static void evaluate(const Call& call) {
    const std::size_t axis = kit::axis_of(call.attributes);
    const InputTile& x = call.input(0);
    const OutputTile& y = call.output();
    Extents at(y.rank(), 0);
    for (const std::int64_t index : kit::integers_of(call, 1)) {
      Extents from = at;
      from[axis] = kit::resolve_index(index, x.whole[axis]) - x.origin[axis];
      std::memcpy(y.at(at), x.at(from), size_of(y.dtype));
      next_index(at, y.extents);
    }
  }
};

struct GatherND : kit::Builtin {
  static constexpr std::string_view name = "GatherND";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::exact};
  static constexpr std::array operands{operand("data"), operand("indices")};
  static constexpr std::array attributes{attribute("batch_dims", 0)};
  static constexpr OpClass op_class = OpClass::gather;

  static TensorTypes infer(const Signature& node) {
    return {{node.dtype(0), kit::picked_slices(node, node.attributes.integer("batch_dims"))}};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const auto batch = static_cast<std::size_t>(node.attributes.integer("batch_dims"));
    const auto tuple = static_cast<std::size_t>(node.shape(1).back().value());
    const std::size_t rank = node.type(0).rank();
    IndexMap map{{kit::whole_axes(rank), kit::same_axes(node.type(1).rank())}};
    map.inputs[1].back() = AxisAccess::whole();
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (axis < batch && node.shape(0)[axis] == 1) continue;
      map.inputs[0][axis] = axis < batch ? AxisAccess::same(axis)
                            : axis < batch + tuple
                                ? AxisAccess::indexed()
                                : AxisAccess::same(results[0].rank() + axis - rank);
    }
    return map;
  }

  static void evaluate(const Call& call) {
    const auto batch = static_cast<std::size_t>(call.attributes.integer("batch_dims"));
    const InputTile& x = call.input(0);
    const OutputTile& y = call.output();
    if (y.size() == 0) return;
    const kit::Integers indices = kit::integers_of(call, 1);
    const std::int64_t* next = indices.data();
    Extents at(call.input(1).rank() - 1, 0);
    Extents from(batch + call.input(1).extents.back());
    do {
      for (std::size_t axis = 0; axis < from.size(); ++axis) {
        from[axis] = axis < batch ? at[axis] % x.extents[axis]
                                  : kit::resolve_index(*next++, x.whole[axis]) - x.origin[axis];
      }
      copy(kit::slice_at(x, from), kit::slice_at(y, at));
    } while (next_index(at, y.extents));
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using GatherOps = OpList<op::Gather, op::GatherElements, op::GatherND>;
}  // namespace fusile::detail::kit
