#include "baked_rooms.hpp"

#include <algorithm>
#include <range/v3/algorithm/equal.hpp>
#include <set>
#include <utility>

namespace fusile::detail {
namespace {

class RoomComparison {
 public:
  RoomComparison(const Graph& a, const Graph& b) : a_(a), b_(b) {}

  bool agree(NodeId mine, NodeId theirs) {
    if (&a_.op(mine) != &b_.op(theirs) || a_.attributes(mine) != b_.attributes(theirs) ||
        a_.operand_count(mine) != b_.operand_count(theirs))
      return false;
    const Shape& made = a_.type(a_.result(mine)).shape;
    const Shape& other = b_.type(b_.result(theirs)).shape;
    if (made.size() != other.size()) return false;
    for (std::size_t axis = 0; axis < made.size(); ++axis)
      extents_.emplace(made[axis].value(), other[axis].value());
    for (std::size_t index = 0; index < a_.operand_count(mine); ++index) {
      if (!agree(a_.operand(mine, index), b_.operand(theirs, index),
                 a_.op(mine).operand(index).decides_shape))
        return false;
    }
    return true;
  }

 private:
  [[nodiscard]] bool agree(ValueId mine, ValueId theirs, bool states_shape) const {
    if (mine == ValueId::none || theirs == ValueId::none) return mine == theirs;
    const Constant* first = a_.constant(mine);
    const Constant* second = b_.constant(theirs);
    if (first == nullptr || second == nullptr) return first == second;
    if (first->extents().size() != second->extents().size()) return false;
    // These are weights, which have nothing to do with a room and are costly to make.
    if (first->extents() == second->extents() && first->size() > Constant::small_size) return true;
    const std::array both{first->evaluate(), second->evaluate()};
    if (states_shape && !is_float(first->dtype())) {
      return ranges::equal(both[0].values<std::int64_t>(), both[1].values<std::int64_t>(),
                           [&](auto x, auto y) { return x == y || extents_.contains({x, y}); });
    }
    std::array starts{both[0].view(), both[1].view()};
    for (std::size_t axis = 0; axis < starts[0].rank(); ++axis) {
      starts[0].extents[axis] = starts[1].extents[axis] =
          std::min(starts[0].extents[axis], starts[1].extents[axis]);
    }
    return Tensor(starts[0]) == Tensor(starts[1]);
  }

  const Graph& a_;
  const Graph& b_;
  std::set<std::pair<std::int64_t, std::int64_t>> extents_;  ///< Of the same axes, so far.
};

}  // namespace

bool has_baked_room(const Graph& a, const Graph& b) {
  RoomComparison comparison(a, b);
  return !ranges::equal(a.sorted_nodes(), b.sorted_nodes(),
                        [&](NodeId mine, NodeId theirs) { return comparison.agree(mine, theirs); });
}

}  // namespace fusile::detail
