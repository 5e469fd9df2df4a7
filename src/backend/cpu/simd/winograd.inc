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

/// One pixel's plain sum. Each tap has its own, so that none waits for another.
HWY_NOINLINE Vector sum_directly(const WinogradOutput& work, std::size_t pixel) {
  const float* const* window = work.patch + (6 * (pixel / 4)) + (pixel % 4);
  const Index tap_step = work.depth * panel_width;
  Vector all = splat(0);
  for (Index row = 0; row < 3; ++row, window += 6) {
    const float* weights = work.filters + (3 * row * tap_step);
    std::array sums{splat(0), splat(0), splat(0)};
    for (Index k = 0; k < work.depth; ++k, weights += panel_width) {
#pragma GCC unroll 3
      for (Index tap = 0; tap < 3; ++tap)
        sums[tap] = hn::MulAdd(splat(window[tap][k]), load(weights + (tap * tap_step)), sums[tap]);
    }
    all = hn::Add(all, hn::Add(hn::Add(sums[0], sums[1]), sums[2]));
  }
  return all;
}

/// All 16 results of a filter carry rounding errors in proportion to the largest of its 36 sums,
/// which is 30 to 100 times an ordinary result. A result far smaller than that may come from a
/// window far smaller than its neighbours', whose plain sum would be far more exact.
class RoundingRisk {
 public:
  /// `largest` is that of each filter; those from `filters` on do not count.
  HWY_INLINE RoundingRisk(Vector largest, Index filters)
      : counted_(hn::FirstN(tag, filters)),
        largest_(hn::IfThenElseZero(counted_, largest)),
        faint_(hn::Mul(largest_, splat(0x1p-9F))),
        small_(hn::Mul(largest_, splat(0x1p-12F))),
        small_count_(hn::Zero(integer_tag)),
        has_scale_(!hn::AllTrue(tag, hn::Eq(largest_, splat(0)))) {}

  /// The transforms spread a NaN, an infinity or an overflow over the block.
  [[nodiscard]] HWY_INLINE bool spoils_all() const {
    return !hn::AllTrue(tag, hn::Lt(largest_, splat(0x1p120F)));
  }

  /// Each result is noted before any is judged.
  HWY_INLINE void note(Vector result) {
    const Vector minus_one_if_small = hn::VecFromMask(tag, hn::Lt(hn::Abs(result), small_));
    small_count_ = hn::Sub(small_count_, hn::BitCast(integer_tag, minus_one_if_small));
  }

  /// Terms cancel by chance, but seldom four times in one filter. Below the lower bound, even a
  /// result's sign is in doubt.
  [[nodiscard]] HWY_INLINE Vector least_trusted() const {
    const auto crowded = hn::RebindMask(tag, hn::Gt(small_count_, hn::Set(integer_tag, 3)));
    return hn::IfThenElse(crowded, small_, hn::Mul(largest_, splat(0x1p-19F)));
  }

  /// Nor do they often cancel in all the filters of one pixel.
  [[nodiscard]] HWY_INLINE bool spoils(Vector result, Vector least) const {
    const Vector size = hn::IfThenElseZero(counted_, hn::Abs(result));
    return !hn::AllFalse(tag, hn::Lt(size, least)) ||
           (hn::AllFalse(tag, hn::Gt(size, faint_)) && has_scale_);
  }

 private:
  hn::Mask<Tag> counted_;
  Vector largest_;
  Vector faint_;
  Vector small_;
  hn::Vec<decltype(integer_tag)> small_count_;
  bool has_scale_;
};

/// A block's results lie in lines far apart, which hardware cannot guess.
HWY_INLINE void fetch_next_block(const WinogradOutput& work) {
#pragma GCC unroll 16
  for (std::size_t pixel = 16; pixel < 32; ++pixel) {
    if (work.out[pixel] == nullptr) continue;
    fetch_to_write(work.out[pixel] + work.column);
    if (work.residual != nullptr) __builtin_prefetch(work.residual[pixel] + work.column);
  }
}

void winograd_output(const WinogradOutput& work) {
  if (work.fetches) fetch_next_block(work);
  std::array<std::array<Vector, 4>, 6> rows;
  // As integers, magnitudes keep their order, and NaN is the largest.
  auto largest = hn::Zero(integer_tag);
  for (Index row = 0; row < 6; ++row) {
    Six sums;
#pragma GCC unroll 6
    for (Index column = 0; column < 6; ++column) {
      sums[column] = load(work.sums + (((6 * row) + column) * work.step));
      largest = hn::Max(largest, hn::BitCast(integer_tag, hn::Abs(sums[column])));
    }
    rows[row] = transform_sums(sums);
  }
  const Index count = work.columns;
  float* const* out = work.out;
  RoundingRisk risk(hn::BitCast(tag, largest), count);
  std::array<Vector, 16> results;
  for (std::size_t x = 0; x < 4; ++x) {
    const auto made =
        transform_sums({rows[0][x], rows[1][x], rows[2][x], rows[3][x], rows[4][x], rows[5][x]});
#pragma GCC unroll 4
    for (std::size_t y = 0; y < 4; ++y) {
      results[(4 * y) + x] = made[y];
      if (out[(4 * y) + x] != nullptr) risk.note(made[y]);
    }
  }
  const Vector least = risk.least_trusted();
  const bool all_spoilt = risk.spoils_all();
  for (std::size_t pixel = 0; pixel < 16; ++pixel) {
    if (out[pixel] != nullptr && HWY_UNLIKELY(all_spoilt || risk.spoils(results[pixel], least)))
      results[pixel] = sum_directly(work, pixel);
  }
  const Index column = work.column;
  const float* biases = work.epilogue.bias;
  const Vector bias = biases != nullptr ? load_some(biases + column, count) : splat(0);
  const Vector low = splat(work.epilogue.low);
  const Vector high = splat(work.epilogue.high);
  const float* const* residual = work.residual;
#pragma GCC unroll 16
  for (std::size_t pixel = 0; pixel < 16; ++pixel) {
    if (out[pixel] == nullptr) continue;
    Vector sum = hn::Add(results[pixel], bias);
    if (residual != nullptr) sum = hn::Add(sum, load_some(residual[pixel] + column, count));
    store_some(clamp(sum, low, high), out[pixel] + column, count);
  }
}
