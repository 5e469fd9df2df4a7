#include "fusile/ops/detail/views.hpp"

#include <algorithm>

#include "fusile/ops/detail/elementwise.hpp"

namespace fusile {
template std::vector<double> read<double>(const TensorView&);
template std::vector<std::int64_t> read<std::int64_t>(const TensorView&);
template std::vector<std::uint64_t> read<std::uint64_t>(const TensorView&);
template void write<double>(const MutableTensorView&, const std::vector<double>&);
template void write<std::int64_t>(const MutableTensorView&, const std::vector<std::int64_t>&);
template void write<std::uint64_t>(const MutableTensorView&, const std::vector<std::uint64_t>&);
}  // namespace fusile

namespace fusile::detail::kit {
namespace {

template <class View>
View permuted_view(const View& view, const Axes& order) {
  View result = view;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    result.extents[axis] = view.extents[order[axis]];
    result.strides[axis] = view.strides[order[axis]];
  }
  return result;
}

template <class View>
View sliced_view(View view, std::size_t axis, std::int64_t start, std::int64_t count) {
  view.extents[axis] = count;
  if (view.size() != 0) view.data += start * view.strides[axis] * size_of(view.dtype);
  return view;
}

template <class View>
View view_at(const View& view, const Extents& index) {
  const auto fixed = std::ssize(index);
  return {view.size() == 0 ? view.data : view.at(index), view.dtype,
          Extents(view.extents.begin() + fixed, view.extents.end()),
          Extents(view.strides.begin() + fixed, view.strides.end())};
}

/// Cuts `extents` into boxes of at most `limit` elements, in row-major order.
void for_each_block(const Extents& extents, std::int64_t limit,
                    const std::function<void(const Box&)>& visit) {
  if (element_count(extents) == 0) return;
  Extents steps = extents;
  Extents counts = extents;
  for (std::size_t axis = extents.size(); axis-- > 0; limit /= steps[axis]) {
    steps[axis] = std::min(extents[axis], limit);
    counts[axis] = ceil_div(extents[axis], steps[axis]);
  }
  Extents block(extents.size(), 0);
  Box box{block, steps};
  do {
    for (std::size_t axis = 0; axis < extents.size(); ++axis) {
      box.origin[axis] = block[axis] * steps[axis];
      box.extents[axis] = std::min(steps[axis], extents[axis] - box.origin[axis]);
    }
    visit(box);
  } while (next_index(block, counts));
}

/// `move_row` with the steps of dense rows as constants, which lets the compiler vectorise it.
template <class From, class To>
void move_float_row(const std::byte* from, Bytes from_step, std::byte* to, Bytes to_step,
                    std::int64_t count) {
  if (from_step != sizeof(From) || to_step != sizeof(To)) {
    return move_row<From, To>(from, from_step, to, to_step, count);
  }
  for (std::int64_t i = 0; i < count; ++i) {
    From value{};
    std::memcpy(&value, from + (i * sizeof(From)), sizeof value);
    const auto converted = static_cast<To>(value);
    std::memcpy(to + (i * sizeof(To)), &converted, sizeof converted);
  }
}

// Folding a model's weights sends every one of them through these two.

template <class T>
void load_block(const TensorView& from, std::vector<T>& values) {
  if (!std::is_same_v<T, double> || from.dtype != DType::float32) {
    values = read<T>(from);
    return;
  }
  values.resize(from.size());
  move_rows(from,
            {reinterpret_cast<std::byte*>(values.data()), DType::float64, from.extents,
             dense_strides(from.extents)},
            move_float_row<float, double>);
}

template <class T>
void store_block(const std::vector<T>& values, const MutableTensorView& to) {
  if (!std::is_same_v<T, double> || to.dtype != DType::float32) return write(to, values);
  move_rows(dense_view(values, to.extents), to, move_float_row<double, float>);
}

template <class Word>
void copy_words(const std::byte* from, const Integers& offsets, std::byte* to, Bytes step) {
  for (std::size_t i = 0; i < offsets.size(); ++i, to += step) {
    if (offsets[i] != INT64_MIN) std::memcpy(to, from + offsets[i], sizeof(Word));
  }
}

}  // namespace

TensorView permuted(const TensorView& view, const Axes& order) {
  return permuted_view(view, order);
}

MutableTensorView permuted(const MutableTensorView& view, const Axes& order) {
  return permuted_view(view, order);
}

Axes axes_last(std::size_t rank, const Axes& axes) {
  Axes order;
  for (const bool moved : {false, true}) {
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (contains(axes, axis) == moved) order.push_back(axis);
    }
  }
  return order;
}

Axes axes_first(std::size_t rank, const Axes& axes) {
  Axes order = axes_last(rank, axes);
  std::rotate(order.begin(), order.end() - std::ssize(axes), order.end());
  return order;
}

TensorView slice_at(const TensorView& view, const Extents& index) { return view_at(view, index); }

MutableTensorView slice_at(const MutableTensorView& view, const Extents& index) {
  return view_at(view, index);
}

TensorView sliced(const TensorView& view, std::size_t axis, std::int64_t start,
                  std::int64_t count) {
  return sliced_view(view, axis, start, count);
}

MutableTensorView sliced(const MutableTensorView& view, std::size_t axis, std::int64_t start,
                         std::int64_t count) {
  return sliced_view(view, axis, start, count);
}

TensorView along_axis(const TensorView& vector, std::size_t axis, std::size_t rank) {
  TensorView view{vector.data, vector.dtype, Extents(rank, 1), Extents(rank, 0)};
  if (vector.size() != 1) {
    view.extents[axis] = vector.extents[0];
    view.strides[axis] = vector.strides[0];
  }
  return view;
}

void copy_reshaped(const TensorView& from, const MutableTensorView& to) {
  if (to.strides == dense_strides(to.extents)) {
    copy(from, {to.data, to.dtype, from.extents, dense_strides(from.extents)});
  } else {
    copy(Tensor(from).reshaped(to.extents).view(), to);
  }
}

void copy_picked(const InputTile& from, const OutputTile& to,
                 const std::function<std::int64_t(std::size_t, std::int64_t)>& pick) {
  if (to.rank() == 0) return copy(from, to);
  if (to.size() == 0) return;
  const Bytes size = size_of(to.dtype);
  std::vector<Integers> offsets(to.rank());
  for (std::size_t axis = 0; axis < to.rank(); ++axis) {
    for (std::int64_t at = 0; at < to.extents[axis]; ++at) {
      const std::int64_t picked = pick(axis, to.origin[axis] + at);
      offsets[axis].push_back(
          picked < 0 ? INT64_MIN : (picked - from.origin[axis]) * from.strides[axis] * size);
    }
  }
  const auto copy_row = size == 1   ? copy_words<std::uint8_t>
                        : size == 2 ? copy_words<std::uint16_t>
                        : size == 4 ? copy_words<std::uint32_t>
                                    : copy_words<std::uint64_t>;
  Extents row(to.rank() - 1, 0);
  do {
    Bytes start = 0;
    for (std::size_t axis = 0; axis < row.size() && start != INT64_MIN; ++axis) {
      const Bytes offset = offsets[axis][row[axis]];
      start = offset == INT64_MIN ? offset : start + offset;
    }
    if (start != INT64_MIN) {
      copy_row(from.data + start, offsets.back(), to.at(row), to.strides.back() * size);
    }
  } while (next_index(row, to.extents));
}

void copy_converted(const TensorView& from, const MutableTensorView& to) {
  with_wide_type(from.dtype, [&]<class T>(T) { write(to, read<T>(from)); });
}

void fill(const MutableTensorView& view, double value) {
  fill(view, Tensor(view.dtype, {}, Reals{value}).view());
}

void fill(const MutableTensorView& view, const TensorView& element) {
  copy({element.data, element.dtype, view.extents, Extents(view.rank(), 0)}, view);
}

Integers integers_of(const Call& call, std::size_t operand) {
  return call.has(operand) ? read<std::int64_t>(call.input(operand)) : Integers();
}

double scalar_of(const Call& call, std::size_t operand, double fallback) {
  return call.has(operand) ? read<double>(call.input(operand))[0] : fallback;
}

Reals broadcast_reals(const Call& call, std::size_t operand, const Extents& extents,
                      double fallback) {
  return call.has(operand) ? read<double>(call.input(operand).broadcast_to(extents))
                           : Reals(element_count(extents), fallback);
}

template <class T>
void map_blocks(const Call& call, void (*kernel)(const Block<T>&)) {
  constexpr std::int64_t cached_elements = 2048;
  const Extents& extents = call.output().extents;
  std::vector<TensorView> views;
  for (const InputTile& input : call.inputs) {
    views.push_back(input.dtype == DType::none ? TensorView() : input.broadcast_to(extents));
  }
  std::vector<std::vector<T>> operands(views.size());
  std::vector<std::vector<T>> results(call.outputs.size());
  std::vector<const T*> inputs(operands.size());
  std::vector<T*> outputs(results.size());
  for_each_block(extents, cached_elements, [&](const Box& box) {
    const auto size = static_cast<std::size_t>(element_count(box.extents));
    for (std::size_t i = 0; i < views.size(); ++i) {
      if (!call.has(i)) continue;
      load_block(views[i].part(box), operands[i]);
      inputs[i] = operands[i].data();
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i].resize(size);
      outputs[i] = results[i].data();
    }
    kernel({inputs, outputs, size, call.attributes});
    for (std::size_t i = 0; i < results.size(); ++i)
      store_block(results[i], call.output(i).part(box));
  });
}

template void map_blocks(const Call&, void (*)(const Block<double>&));
template void map_blocks(const Call&, void (*)(const Block<std::int64_t>&));
template void map_blocks(const Call&, void (*)(const Block<std::uint64_t>&));

}  // namespace fusile::detail::kit
