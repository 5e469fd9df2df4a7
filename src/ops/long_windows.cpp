// A pool whose window fits no tile, as pools and reductions that do.
#include <algorithm>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/pooling.hpp"
#include "fusile/ops/reduction.hpp"
#include "fusile/ops/slicing.hpp"

namespace fusile::detail::kit {
namespace {

/// The most taps that one part of a long window has.
constexpr std::int64_t longest_part = 256;

class PoolSplitter {
 public:
  PoolSplitter(Expansion& b, const OpInfo& pool)
      : b_(b),
        pool_(pool),
        window_(b.attributes()),
        averages_(pool.key == schema_of<op::AveragePool>.key) {}

  /// A box's maximum or mean is that of its rows' maxima or means.
  ValueId split(ValueId x) {
    for (std::size_t axis = window_.rank(); axis-- > 0;) x = along(x, axis);
    return x;
  }

 private:
  ValueId along(ValueId x, std::size_t axis) {
    const std::int64_t taps = window_.kernel[axis];
    const std::int64_t extent = b_.type(x).shape[axis + 2].value();
    const bool plain = window_.dilations[axis] == 1 && window_.pads[axis] == 0 &&
                       window_.pads[axis + window_.rank()] == 0 &&
                       b_.attributes().integer("ceil_mode") == 0;
    const auto where = static_cast<std::int64_t>(axis) + 2;
    if (plain && taps == 1 && window_.strides[axis] == 1) return x;
    if (plain && taps == extent) {
      return averages_ ? b_.add<op::ReduceMean>({x, b_.integers({where})})
                       : b_.add<op::ReduceMax>({x, b_.integers({where})});
    }
    if (!plain || taps <= longest_part) return pool(x, axis, taps);
    ValueId total = ValueId::none;
    for (std::int64_t first = 0; first < taps; first += longest_part) {
      const std::int64_t count = std::min(longest_part, taps - first);
      const ValueId shifted =
          b_.add<op::Slice>({x, b_.integers({first}), b_.integers({extent - taps + first + count}),
                             b_.integers({where})});
      ValueId part = pool(shifted, axis, count);
      if (averages_)
        part =
            b_.add<op::Mul>({part, b_.scalar(static_cast<double>(count) / static_cast<double>(taps),
                                             b_.type(x).dtype)});
      total = total == ValueId::none ? part
              : averages_            ? b_.add<op::Add>({total, part})
                                     : b_.add<op::Max>({total, part});
    }
    return total;
  }

  ValueId pool(ValueId x, std::size_t axis, std::int64_t taps) {
    const std::size_t rank = window_.rank();
    const auto only = [&](std::int64_t value) {
      Extents list(rank, 1);
      list[axis] = value;
      return list;
    };
    Extents pads(2 * rank, 0);
    for (const std::size_t side : {axis, axis + rank}) pads[side] = window_.pads[side];
    Attributes given = b_.attributes();
    given.set("kernel_shape", only(taps));
    given.set("strides", only(window_.strides[axis]));
    given.set("dilations", only(window_.dilations[axis]));
    given.set("pads", pads);
    return b_.add(pool_, {x}, given).front();
  }

  Expansion& b_;
  const OpInfo& pool_;
  Window window_;
  bool averages_;
};

}  // namespace

void split_pool(Expansion& b, const OpInfo& pool) {
  const ValueId x = b.operand(0);
  if (b.result_count() == 1 && is_static(b.type(x).shape) && element_count(b.type(x).shape) != 0) {
    const ValueId y = PoolSplitter(b, pool).split(x);
    if (y != x) return b.yield(y);
  }
  for (const ValueId result : b.add(pool, {x}, b.attributes(), b.result_count())) b.yield(result);
}

}  // namespace fusile::detail::kit
