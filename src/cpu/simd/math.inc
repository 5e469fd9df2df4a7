// Vectors, and functions of them that keep NaN and infinities as the reference does.

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
inline constexpr Tag tag;
inline constexpr auto lanes = static_cast<Index>(hn::MaxLanes(tag));

HWY_INLINE Vector splat(float value) { return hn::Set(tag, value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(tag, from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, tag, to); }

/// The first `count` lanes from memory, and `fill` in the rest.
HWY_INLINE Vector load_some(const float* from, Index count, float fill = 0) {
  if (HWY_LIKELY(count >= lanes)) return load(from);
  std::array<float, lanes> padded;
  for (Index lane = 0; lane < lanes; ++lane) padded[lane] = lane < count ? from[lane] : fill;
  return load(padded.data());
}

HWY_INLINE void store_some(Vector value, float* to, Index count) {
  if (HWY_LIKELY(count >= lanes)) return store(value, to);
  std::array<float, lanes> padded;
  store(value, padded.data());
  std::memcpy(to, padded.data(), count * sizeof(float));
}

/// NaN stays NaN, and `high` wins where the bounds cross.
HWY_INLINE Vector clamp(Vector x, Vector low, Vector high) {
  const Vector raised = hn::IfThenElse(hn::Lt(x, low), low, x);
  return hn::IfThenElse(hn::Gt(raised, high), high, raised);
}

HWY_INLINE Vector larger(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Gt(b, a), hn::IsNaN(b)), b, a);
}
HWY_INLINE Vector smaller(Vector a, Vector b) {
  return hn::IfThenElse(hn::Or(hn::Lt(b, a), hn::IsNaN(b)), b, a);
}

/// Results that would be subnormal are 0: some processors are very slow to make them.
HWY_INLINE Vector exponential(Vector x) {
  const auto vanishes = hn::Lt(x, splat(-87.3F));
  const Vector safe = hn::IfThenZeroElse(vanishes, hn::Min(x, splat(89)));
  return hn::IfThenElse(hn::IsNaN(x), x, hn::IfThenZeroElse(vanishes, hn::Exp(tag, safe)));
}

/// numerator * sigmoid(x)
HWY_INLINE Vector gated(Vector numerator, Vector x) {
  return hn::Div(numerator, hn::Add(splat(1), exponential(hn::Neg(x))));
}

/// erfc(|x|), within 1.5e-7: formula 7.1.26 of Abramowitz and Stegun.
HWY_INLINE Vector erfc_of_magnitude(Vector x) {
  const Vector t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0.3275911F), splat(1)));
  Vector series = hn::MulAdd(splat(1.061405429F), t, splat(-1.453152027F));
  series = hn::MulAdd(series, t, splat(1.421413741F));
  series = hn::MulAdd(series, t, splat(-0.284496736F));
  series = hn::MulAdd(series, t, splat(0.254829592F));
  return hn::Mul(hn::Mul(series, t), exponential(hn::Neg(hn::Mul(x, x))));
}

HWY_INLINE Vector error_function(Vector x) {
  // Near 0, 1 - erfc would lose its digits, so Taylor's series takes over.
  const Vector square = hn::Mul(x, x);
  Vector series = hn::MulAdd(splat(-1.0F / 42), square, splat(1.0F / 10));
  series = hn::MulAdd(hn::MulAdd(series, square, splat(-1.0F / 3)), square, splat(1));
  const Vector near_zero =
      hn::Mul(hn::Mul(x, splat(2 * std::numbers::inv_sqrtpi_v<float>)), series);
  return hn::IfThenElse(hn::Lt(square, splat(0.0625F)), near_zero,
                        hn::CopySign(hn::Sub(splat(1), erfc_of_magnitude(x)), x));
}
