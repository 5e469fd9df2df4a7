#pragma once

#include "fusile/ops/detail/elementwise.hpp"
#include "fusile/ops/gather.hpp"

// Operators that copy their first operand, then update it where another operand points.
namespace fusile::detail::kit {

/// Updates are applied in row-major order, so without a reduction the last one for a place wins.
class Scatterer {
 public:
  explicit Scatterer(const Attributes& given)
      : reduction_(static_cast<Reduction>(
            choice(given, "reduction", {"none", "add", "mul", "max", "min"}))) {}

  /// Update `i` goes to the flat position `places[i]` of the result tile, unless that is negative.
  void run(const Call& call, const Integers& places) const {
    with_wide_type(call.output().dtype, [&]<class T>(T) {
      std::vector<T> values = read<T>(call.input(0));
      const std::vector<T> updates = read<T>(call.input(2));
      for (std::size_t i = 0; i < places.size(); ++i) {
        if (places[i] >= 0) values[places[i]] = combined(values[places[i]], updates[i]);
      }
      write(call.output(), values);
    });
  }

 private:
  enum class Reduction : std::uint8_t { none, add, mul, max, min };

  template <class T>
  [[nodiscard]] T combined(T old, T update) const {
    switch (reduction_) {
      case Reduction::add: return plus(old, update);
      case Reduction::mul: return times(old, update);
      case Reduction::max: return larger(old, update);
      case Reduction::min: return smaller(old, update);
      case Reduction::none: break;
    }
    return update;
  }

  Reduction reduction_;
};

/// Extends a flat position in `tile` by one more axis. Negative once it has left the tile.
inline std::int64_t place_in(const OutputTile& tile, std::int64_t outer, std::size_t axis,
                             std::int64_t at) {
  const std::int64_t own = at - tile.origin[axis];
  return outer < 0 || own < 0 || own >= tile.extents[axis] ? -1
                                                           : (outer * tile.extents[axis]) + own;
}

}  // namespace fusile::detail::kit

namespace fusile::op {

struct ScatterElements : kit::AlongAxis {
  static constexpr std::string_view name = "ScatterElements";
  static constexpr std::array operands{operand("data"), operand("indices"), operand("updates")};
  static constexpr std::array attributes{attribute("axis", 0), attribute("reduction", "none")};
  static constexpr OpClass op_class = OpClass::gather;

  static TensorTypes infer(const Signature& node) {
    (void)kit::Scatterer(node.attributes);
    kit::require_element_indices(node);
    kit::require_type(node, 2, node.dtype(0));
    kit::require_shape(node, 2, node.shape(1));
    return {node.type(0)};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    const std::size_t axis = kit::axis_of(node.attributes);
    IndexMap map{std::vector(3, kit::same_axes(results[0].rank()))};
    map.inputs[1][axis] = map.inputs[2][axis] = AxisAccess::whole();
    return map;
  }

  static void evaluate(const Call& call) {
    const std::size_t along = kit::axis_of(call.attributes);
    const OutputTile& y = call.output();
    kit::Integers places = kit::integers_of(call, 1);
    Extents at(y.rank(), 0);
    for (std::int64_t& place : places) {
      const std::int64_t index = kit::resolve_index(std::exchange(place, 0), y.whole[along]);
      for (std::size_t axis = 0; axis < at.size(); ++axis) {
        place = kit::place_in(y, place, axis, axis == along ? index : y.origin[axis] + at[axis]);
      }
      next_index(at, call.input(1).extents);
    }
    kit::Scatterer(call.attributes).run(call, places);
  }
};

struct ScatterND : kit::Builtin {
  static constexpr std::string_view name = "ScatterND";
  static constexpr std::array operands{operand("data"), operand("indices"), operand("updates")};
  static constexpr std::array attributes{attribute("reduction", "none")};
  static constexpr OpClass op_class = OpClass::gather;

  static TensorTypes infer(const Signature& node) {
    (void)kit::Scatterer(node.attributes);
    kit::require_type(node, 2, node.dtype(0));
    kit::require_shape(node, 2, kit::picked_slices(node, 0));
    return {node.type(0)};
  }

  static kit::MaybeMap index_map(const Signature& node, kit::Results results) {
    IndexMap map = kit::whole_operands(node);
    map.inputs[0] = kit::same_axes(results[0].rank());
    std::copy_backward(map.inputs[0].begin() + node.shape(1).back().value(), map.inputs[0].end(),
                       map.inputs[2].end());
    return map;
  }

  static void evaluate(const Call& call) {
    const OutputTile& y = call.output();
    const auto tuple = static_cast<std::size_t>(call.input(1).extents.back());
    const std::int64_t slice = kit::count_between(y.extents, tuple);
    const kit::Integers indices = kit::integers_of(call, 1);
    const std::int64_t* next = indices.data();
    kit::Integers places;
    while (std::ssize(places) < call.input(2).size()) {
      std::int64_t start = 0;
      for (std::size_t axis = 0; axis < tuple; ++axis) {
        start = kit::place_in(y, start, axis, kit::resolve_index(*next++, y.whole[axis]));
      }
      for (std::int64_t i = 0; i < slice; ++i) places.push_back((start * slice) + i);
    }
    kit::Scatterer(call.attributes).run(call, places);
  }
};

/// Writes `update` into a cache along `axis`, from each batch element's own position.
struct TensorScatter : kit::AlongAxis {
  static constexpr std::string_view name = "TensorScatter";
  static constexpr std::array operands{operand("past_cache"), operand("update"),
                                       operand("write_indices").optional()};
  static constexpr std::array attributes{attribute("axis", -2), attribute("mode", "linear")};
  static constexpr OpClass op_class = OpClass::gather;

  static TensorTypes infer(const Signature& node) {
    const std::size_t axis = kit::axis_of(node.attributes);
    kit::require(axis != 0, {"axis cannot be the batch"});
    kit::choice(node.attributes, "mode", {"linear", "circular"});
    fusile::Shape update = node.shape(0);
    update[axis] = Dim::unknown();
    kit::require_shape(node, 1, update);
    kit::require_type(node, 2, kit::Types::indices);
    kit::require_shape(node, 2, {update[0]});
    return {{kit::common_type(node, kit::Types::any, 0, 2), node.shape(0)}};
  }

  static void evaluate(const Call& call) {
    const std::size_t axis = kit::axis_of(call.attributes);
    const InputTile& update = call.input(1);
    const std::int64_t room = call.output().extents[axis];
    const bool circular = call.attributes.text("mode") == "circular" && room > 0;
    kit::Integers starts = kit::integers_of(call, 2);
    starts.resize(update.extents[0]);
    copy(call.input(0), call.output());
    for (std::int64_t n = 0; n < update.extents[0]; ++n) {
      if (starts[n] < 0 || (!circular && starts[n] > room - update.extents[axis])) {
        kit::refuse(ErrorKind::bad_argument, {"the update does not fit the cache at ", starts[n]});
      }
      for (std::int64_t i = 0; i < update.extents[axis]; ++i) {
        copy(kit::sliced(kit::sliced(update, 0, n, 1), axis, i, 1),
             kit::sliced(kit::sliced(call.output(), 0, n, 1), axis, ((starts[n] % room) + i) % room,
                         1));
      }
    }
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using ScatterOps = OpList<op::ScatterElements, op::ScatterND, op::TensorScatter>;
}  // namespace fusile::detail::kit
