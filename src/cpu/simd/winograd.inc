// The transforms of Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity. The
// filter's transform runs often, so its constant factors are left to the output's.

using Six = std::array<Vector, 6>;

HWY_INLINE Six transform_inputs(const Six& d) {
  const Vector even = hn::NegMulAdd(splat(4), d[2], d[4]);
  const Vector odd = hn::NegMulAdd(splat(4), d[1], d[3]);
  const Vector far_even = hn::Sub(d[4], d[2]);
  const Vector far_odd = hn::Sub(d[3], d[1]);
  return {hn::MulAdd(splat(4), hn::Sub(d[0], d[2]), far_even),
          hn::Add(even, odd),
          hn::Sub(even, odd),
          hn::MulAdd(splat(2), far_odd, far_even),
          hn::NegMulAdd(splat(2), far_odd, far_even),
          hn::NegMulAdd(splat(4), far_odd, hn::Sub(d[5], d[3]))};
}

HWY_INLINE Six transform_taps(Vector first, Vector middle, Vector last) {
  const Vector even = hn::Add(first, last);
  const Vector far_even = hn::MulAdd(splat(4), last, first);
  return {first,
          hn::Add(even, middle),
          hn::Sub(even, middle),
          hn::MulAdd(splat(2), middle, far_even),
          hn::NegMulAdd(splat(2), middle, far_even),
          last};
}

HWY_INLINE std::array<Vector, 4> transform_sums(const Six& m) {
  const Vector even = hn::Mul(hn::Add(m[1], m[2]), splat(-1.0F / 6));
  const Vector odd = hn::Mul(hn::Sub(m[1], m[2]), splat(-1.0F / 6));
  const Vector far_even = hn::Add(m[3], m[4]);
  const Vector far_odd = hn::Sub(m[3], m[4]);
  return {hn::MulAdd(m[0], splat(0.25F), hn::MulAdd(far_even, splat(1.0F / 24), even)),
          hn::MulAdd(far_odd, splat(1.0F / 12), odd), hn::MulAdd(far_even, splat(1.0F / 6), even),
          hn::Add(hn::MulAdd(far_odd, splat(1.0F / 3), odd), m[5])};
}

void winograd_input(const float* const* pixels, Index first, Index channels, float* out,
                    Index step) {
  // The last vector overlaps the one before it, rather than being partial.
  for (Index next = 0; next < channels; next += lanes) {
    const Index at = std::min(next, channels - lanes);
    std::array<Six, 6> rows;
    for (std::size_t row = 0; row < 6; ++row) {
      const auto pixel = [&](std::size_t column) {
        return pixels[(6 * row) + column] + first + at;
      };
      rows[row] = transform_inputs({load(pixel(0)), load(pixel(1)), load(pixel(2)), load(pixel(3)),
                                    load(pixel(4)), load(pixel(5))});
    }
    for (Index column = 0; column < 6; ++column) {
      const Six made = transform_inputs({rows[0][column], rows[1][column], rows[2][column],
                                         rows[3][column], rows[4][column], rows[5][column]});
#pragma GCC unroll 6
      for (Index row = 0; row < 6; ++row)
        store(made[row], out + (((6 * row) + column) * step) + at);
    }
  }
}

void winograd_filter(const float* taps, Index tap_step, Index count, float* out, Index step) {
  for (Index at = 0; at < count; at += lanes) {
    std::array<Six, 3> columns;
#pragma GCC unroll 3
    for (Index column = 0; column < 3; ++column) {
      const float* tap = taps + (column * tap_step) + at;
      columns[column] =
          transform_taps(load(tap), load(tap + (3 * tap_step)), load(tap + (6 * tap_step)));
    }
    float* to = out + at;
#pragma GCC unroll 6
    for (Index row = 0; row < 6; ++row) {
      const Six made = transform_taps(columns[0][row], columns[1][row], columns[2][row]);
#pragma GCC unroll 6
      for (const Vector value : made) store(value, std::exchange(to, to + step));
    }
  }
}

bool winograd_output(const WinogradOutput& work) {
  std::array<std::array<Vector, 4>, 6> rows;
  for (Index row = 0; row < 6; ++row) {
    const auto sum = [&](Index column) { return work.sums + (((6 * row) + column) * work.step); };
    rows[row] = transform_sums(
        {load(sum(0)), load(sum(1)), load(sum(2)), load(sum(3)), load(sum(4)), load(sum(5))});
  }
  std::array<std::array<Vector, 4>, 4> columns;
  Vector all = splat(0);
  for (std::size_t x = 0; x < 4; ++x) {
    const auto made =
        transform_sums({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]});
    all = hn::Add(all, hn::Add(hn::Add(made[0], made[1]), hn::Add(made[2], made[3])));
    columns[x] = made;
  }
  const Index count = work.columns;
  if (!hn::AllTrue(tag, hn::IsFinite(hn::IfThenElseZero(hn::FirstN(tag, count), all))))
    return false;
  const Index column = work.column;
  const float* biases = work.epilogue.bias;
  const Vector bias = biases != nullptr ? load_some(biases + column, count) : splat(0);
  const Vector low = splat(work.epilogue.low);
  const Vector high = splat(work.epilogue.high);
  const float* const* residual = work.residual;
  float* const* out = work.out;
#pragma GCC unroll 16
  for (std::size_t pixel = 0; pixel < 16; ++pixel) {
    if (out[pixel] == nullptr) continue;
    Vector sum = hn::Add(columns[pixel % 4][pixel / 4], bias);
    if (residual != nullptr) sum = hn::Add(sum, load_some(residual[pixel] + column, count));
    store_some(clamp(sum, low, high), out[pixel] + column, count);
  }
  return true;
}
