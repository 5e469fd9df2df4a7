// Operators that order the elements of each row along one axis, or run through them in order.
#include <algorithm>
#include <bit>
#include <cmath>

#include "fusile/ops/detail/elementwise.hpp"
#include "merged_axes.hpp"
#include "whole_tiles.hpp"

namespace fusile::cpu::detail {
namespace {

/// Calls `visit(offsets)` for each row along `axis`, in the operand and in up to two results.
void for_each_line(const InputTile& x, std::size_t axis, const Extents& first,
                   const Extents* second, const auto& visit) {
  Extents others = x.extents;
  others[axis] = 1;
  const Merged merged(others, x.strides, first, second);
  merged.for_each_row([&](auto offsets) {
    for (Index left = merged.extents.back(); left > 0; --left) {
      visit(offsets);
      for (std::size_t which = 0; which < 3; ++which) offsets[which] += merged.step(which);
    }
  });
}

template <class T>
Index find_extreme(const std::byte* data, Index count, bool largest, bool later_wins,
                   const Microkernels& kernels) {
  const auto* row = reinterpret_cast<const T*>(data);
  Index best = 0;
  if constexpr (std::is_same_v<T, float>) {
    best = kernels.find_extreme(row, count, largest);
  } else {
    best =
        (largest ? std::max_element(row, row + count) : std::min_element(row, row + count)) - row;
  }
  if (!later_wins) return best;
  Index last = count - 1;
  while (row[last] != row[best] && !std::isnan(row[last])) --last;
  return last;
}

class ArgExtreme final : public Routine {
 public:
  using Find = decltype(&find_extreme<float>);

  ArgExtreme(const Operation& operation, Find find)
      : find_(find),
        axis_(static_cast<int>(operation.attributes.integer("axis"))),
        largest_(operation.name == "ArgMax"),
        later_wins_(operation.attributes.integer("select_last_index") != 0) {}

  [[nodiscard]] Needs needs() const override { return {{axis_}}; }

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    Extents strides = call.output.strides;
    if (strides.size() < x.rank()) strides.insert(strides.begin() + axis_, 0);
    const Bytes size = size_of(x.dtype);
    for_each_line(x, axis_, strides, nullptr, [&](const auto& offsets) {
      reinterpret_cast<std::int64_t*>(call.output.data)[offsets[1]] = find_(
          x.data + (offsets[0] * size), x.extents[axis_], largest_, later_wins_, *worker.kernels);
    });
  }

 private:
  Find find_;
  int axis_;
  bool largest_;
  bool later_wins_;
};

class Hardmax final : public Routine {
 public:
  explicit Hardmax(Index axis) : axis_(static_cast<int>(axis)) {}

  [[nodiscard]] Needs needs() const override { return {{axis_}, axis_}; }

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const Index count = x.extents[axis_];
    for_each_line(x, axis_, call.output.strides, nullptr, [&](const auto& offsets) {
      const float* row = floats(x) + offsets[0];
      Index best = worker.kernels->find_extreme(row, count, true);
      // Here NaN is no larger than any number, nor any number than it.
      if (std::isnan(row[best])) best = std::max_element(row, row + count) - row;
      float* out = floats(call.output) + offsets[1];
      std::fill_n(out, count, 0.0F);
      out[best] = 1;
    });
  }

 private:
  int axis_;
};

/// Of floats or 32-bit integers. Each element gets a key that holds its rank and then its position.
class TopK final : public Routine {
 public:
  explicit TopK(const Operation& operation)
      : axis_(static_cast<int>(operation.attributes.integer("axis"))),
        flip_(operation.attributes.integer("largest") != 0 ? -1 : 0) {}

  [[nodiscard]] Needs needs() const override { return {{axis_}}; }

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const OutputTile& y = call.output;
    const OutputTile* positions = call.second;
    const Index count = x.extents[axis_];
    const Index wanted = y.extents[axis_];
    Index* keys = room(worker.taps, count);
    const Extents* position_strides = positions != nullptr ? &positions->strides : nullptr;
    for_each_line(x, axis_, y.strides, position_strides, [&](const auto& offsets) {
      const std::byte* row = x.data + (offsets[0] * word);
      list_keys(row, x.dtype == DType::float32, {keys, keys + count});
      sort_best({keys, keys + count}, wanted);
      for (Index rank = 0; rank < wanted; ++rank) {
        const Index at = keys[rank] & UINT32_MAX;
        std::memcpy(y.data + ((offsets[1] + (rank * y.strides[axis_])) * word), row + (at * word),
                    word);
        if (positions != nullptr)
          reinterpret_cast<std::int64_t*>(
              positions->data)[offsets[2] + (rank * positions->strides[axis_])] = at;
      }
    });
  }

 private:
  static constexpr Bytes word = 4;

  /// The better, the smaller. NaN counts as the largest number, and -0 as 0.
  void list_keys(const std::byte* row, bool of_floats, std::span<Index> keys) const {
    for (Index at = 0; Index & key : keys) {
      std::int32_t rank = 0;
      std::memcpy(&rank, row + (at * word), word);
      if (of_floats) {
        const std::int32_t magnitude = rank & INT32_MAX;
        const std::int32_t sign = rank >> 31;
        rank = magnitude > std::bit_cast<std::int32_t>(infinity) ? INT32_MAX
                                                                 : (magnitude ^ sign) - sign;
      }
      key = (Index{rank ^ flip_} << 32) + at++;
    }
  }

  static void sort_best(std::span<Index> keys, Index wanted) {
    const auto end = keys.begin() + wanted;
    if (wanted > 16) {
      std::nth_element(keys.begin(), end - 1, keys.end());
      return std::sort(keys.begin(), end);
    }
    // Few keys get past the worst of the best so far, and those sink in without a branch.
    for (auto next = keys.begin(); next != keys.end(); ++next) {
      Index key = *next;
      if (next >= end && key > end[-1]) continue;
      for (Index& held : std::span(keys.begin(), std::min(next, end))) {
        const Index better = std::min(held, key);
        key ^= std::exchange(held, better) ^ better;
      }
      *next = key;
    }
  }

  int axis_;
  std::int32_t flip_;
};

template <class T>
class Cumulative final : public Routine {
 public:
  Cumulative(const Operation& operation, std::size_t axis)
      : axis_(static_cast<int>(axis)),
        multiplies_(operation.name == "CumProd"),
        exclusive_(operation.attributes.integer("exclusive") != 0),
        reverse_(operation.attributes.integer("reverse") != 0) {}

  [[nodiscard]] Needs needs() const override { return {{axis_}, axis_}; }

  void run(const StepCall& call, Worker& /*worker*/) const override {
    const InputTile& x = call.inputs[0];
    for_each_line(x, axis_, call.output.strides, nullptr, [&](const auto& offsets) {
      run_through(reinterpret_cast<const T*>(x.data) + offsets[0],
                  reinterpret_cast<T*>(call.output.data) + offsets[1], x.extents[axis_]);
    });
  }

 private:
  void run_through(const T* row, T* out, Index count) const {
    using Total = std::conditional_t<std::is_integral_v<T>, std::uint64_t, double>;
    const bool multiplies = multiplies_;
    const bool exclusive = exclusive_;
    const Index step = reverse_ ? -1 : 1;
    Total total = multiplies ? 1 : 0;
    for (Index at = reverse_ ? count - 1 : 0; count-- > 0; at += step) {
      const auto x = static_cast<Total>(row[at]);
      const Total before = std::exchange(total, multiplies ? total * x : total + x);
      out[at] = static_cast<T>(exclusive ? before : total);
    }
  }

  int axis_;
  bool multiplies_;
  bool exclusive_;
  bool reverse_;
};

}  // namespace

std::unique_ptr<Routine> ranking_routine(const Operation& operation) {
  const std::string_view name = operation.name;
  const DType dtype = operation.node.dtype(0);
  if (name == "ArgMax" || name == "ArgMin") {
    const auto find = for_number_type(dtype, []<class T>(T) { return &find_extreme<T>; });
    return find != nullptr ? std::make_unique<ArgExtreme>(operation, find) : nullptr;
  }
  if (name == "Hardmax" && dtype == DType::float32)
    return std::make_unique<Hardmax>(operation.attributes.integer("axis"));
  if (name == "TopK" && (dtype == DType::float32 || dtype == DType::int32) &&
      element_count(operation.extents(0)) <= UINT32_MAX)
    return std::make_unique<TopK>(operation);
  if (name != "CumSum" && name != "CumProd") return nullptr;
  const auto axes = fusile::detail::kit::listed_axes(operation.node, 1, 1);
  if (!axes) return nullptr;
  return for_number_type(dtype, [&]<class T>(T) -> std::unique_ptr<Routine> {
    return std::make_unique<Cumulative<T>>(operation, axes->front());
  });
}

}  // namespace fusile::cpu::detail
