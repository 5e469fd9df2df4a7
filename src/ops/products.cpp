#include "fusile/ops/detail/products.hpp"

#include <algorithm>

#include "fusile/ops/detail/elementwise.hpp"

namespace fusile::detail::kit {
namespace {

/// Four rows of `b` at a time, so that each element of `c` is loaded and stored a quarter as often.
template <class T>
void multiply_add_row(const T* a, const T* b, std::int64_t b_step, T* __restrict c,
                      std::int64_t depth, std::int64_t width) {
  for (; depth >= 4; depth -= 4, a += 4, b += 4 * b_step) {
    for (std::int64_t j = 0; j < width; ++j) {
      c[j] += ((a[0] * b[j]) + (a[1] * b[j + b_step])) +
              ((a[2] * b[j + (2 * b_step)]) + (a[3] * b[j + (3 * b_step)]));
    }
  }
  for (; depth > 0; --depth, ++a, b += b_step) {
    for (std::int64_t j = 0; j < width; ++j) c[j] += a[0] * b[j];
  }
}

}  // namespace

template <class T>
void multiply_add(const T* a, const T* b, T* c, std::int64_t rows, std::int64_t depth,
                  std::int64_t columns) {
  // A panel of `b` this size stays in cache while every row of `a` passes over it.
  constexpr std::int64_t panel_width = 256;
  constexpr std::int64_t panel_depth = 64;
  for (std::int64_t j = 0; j < columns; j += panel_width) {
    for (std::int64_t k = 0; k < depth; k += panel_depth) {
      for (std::int64_t i = 0; i < rows; ++i) {
        multiply_add_row(a + (i * depth) + k, b + (k * columns) + j, columns, c + (i * columns) + j,
                         std::min(panel_depth, depth - k), std::min(panel_width, columns - j));
      }
    }
  }
}

template <class T>
std::vector<T> matmul(const std::vector<T>& a, Extents a_extents, const std::vector<T>& b,
                      Extents b_extents) {
  if (a_extents.size() == 1) a_extents.insert(a_extents.begin(), 1);
  if (b_extents.size() == 1) b_extents.push_back(1);
  const std::size_t batch_rank = std::max(a_extents.size(), b_extents.size()) - 2;
  a_extents.insert(a_extents.begin(), batch_rank + 2 - a_extents.size(), 1);
  b_extents.insert(b_extents.begin(), batch_rank + 2 - b_extents.size(), 1);
  const std::int64_t rows = a_extents[batch_rank];
  const std::int64_t depth = a_extents.back();
  const std::int64_t columns = b_extents.back();
  Extents batch(batch_rank);
  for (std::size_t axis = 0; axis < batch_rank; ++axis) {
    batch[axis] = a_extents[axis] == 1 ? b_extents[axis] : a_extents[axis];
  }
  std::vector<T> c(element_count(batch) * rows * columns);
  Extents index(batch_rank, 0);
  const auto matrix_in = [&](const Extents& extents) {
    std::int64_t matrix = 0;
    for (std::size_t axis = 0; axis < batch_rank; ++axis) {
      matrix = (matrix * extents[axis]) + (index[axis] % extents[axis]);
    }
    return matrix;
  };
  for (std::int64_t start = 0; start < std::ssize(c); start += rows * columns) {
    multiply_add(a.data() + (matrix_in(a_extents) * rows * depth),
                 b.data() + (matrix_in(b_extents) * depth * columns), c.data() + start, rows, depth,
                 columns);
    next_index(index, batch);
  }
  return c;
}

template void multiply_add(const double*, const double*, double*, std::int64_t, std::int64_t,
                           std::int64_t);
template Reals matmul(const Reals&, Extents, const Reals&, Extents);
template std::vector<std::uint64_t> matmul(const std::vector<std::uint64_t>&, Extents,
                                           const std::vector<std::uint64_t>&, Extents);

Shape matmul_shape(const Shape& a, const Shape& b) {
  require(!a.empty() && !b.empty() && may_equal(a.back(), b[b.size() == 1 ? 0 : b.size() - 2]),
          {"cannot multiply ", a, " by ", b});
  const auto batch = [](const Shape& shape) {
    return Shape(shape.begin(), shape.end() - (shape.size() == 1 ? 1 : 2));
  };
  Shape shape = broadcast(batch(a), batch(b));
  if (a.size() > 1) shape.push_back(a[a.size() - 2]);
  if (b.size() > 1) shape.push_back(b.back());
  return shape;
}

std::array<Access, 2> matmul_accesses(const Shape& a, const Shape& b, std::size_t result_rank) {
  const std::size_t batch_rank = result_rank - (a.size() > 1 ? 1 : 0) - (b.size() > 1 ? 1 : 0);
  Access left = broadcast_access(a, batch_rank + 2);
  Access right = broadcast_access(b, batch_rank + 2);
  if (a.size() > 1) left[a.size() - 2] = AxisAccess::same(batch_rank);
  left.back() = right[b.size() == 1 ? 0 : b.size() - 2] = AxisAccess::reduced(0);
  if (b.size() > 1) right.back() = AxisAccess::same(result_rank - 1);
  return {left, right};
}

double product_work(const Signature& node, std::size_t w, const Shape& result) {
  const Shape& x = node.shape(0);
  if (!node.attributes.contains("kernel_shape")) {
    // Multiply-adds run several at a time.
    constexpr double per_term = 0.125;
    const bool turned =
        node.attributes.contains("transA") && node.attributes.integer("transA") != 0;
    return per_term * size_for_work(result) * size_for_work({turned ? x.front() : x.back()});
  }
  const auto positions = [](const Shape& shape) {
    return size_for_work(shape) / size_for_work({shape[1]});
  };
  const double taps = size_for_work(to_shape(node.attributes.integers("kernel_shape")));
  return (size_for_work(node.shape(w)) * std::max(positions(x), positions(result))) +
         (step_work * taps);
}

void add_into(const MutableTensorView& total, const TensorView& more) {
  const auto add = [&]<class T>(T) {
    std::vector<T> sums = read<T>(total);
    const std::vector<T> terms = read<T>(more);
    for (std::size_t i = 0; i < sums.size(); ++i) sums[i] = plus(sums[i], terms[i]);
    write(total, sums);
  };
  is_float(total.dtype) ? add(double{}) : add(std::int64_t{});
}

}  // namespace fusile::detail::kit
