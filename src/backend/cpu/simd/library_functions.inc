// Highway's mathematical functions. Each serves a range, and the C library takes any lane beyond.

template <MapKind Kind, class Lanes, class V = hn::Vec<Lanes>>
HWY_INLINE V within_range(Lanes d, V a) {
  using enum MapKind;
  if constexpr (Kind == log) return hn::Log(d, a);
  if constexpr (Kind == asin) return hn::Asin(d, a);
  if constexpr (Kind == acos) return hn::Acos(d, a);
  if constexpr (Kind == atan) return hn::Atan(d, a);
  if constexpr (Kind == sinh) return hn::Sinh(d, a);
  if constexpr (Kind == cosh) {
    const V grown = hn::Exp(d, a);
    return hn::MulAdd(grown, hn::Set(d, 0.5), hn::Div(hn::Set(d, 0.5), grown));
  }
  if constexpr (Kind == asinh) return hn::Asinh(d, a);
  if constexpr (Kind == acosh) return hn::Acosh(d, a);
  if constexpr (Kind == atanh) return hn::Atanh(d, a);
  if constexpr (Kind == sin) return hn::Sin(d, a);
  if constexpr (Kind == cos) return hn::Cos(d, a);
  if constexpr (Kind == tan) return hn::Div(hn::Sin(d, a), hn::Cos(d, a));
}

// Angles and exponents magnify rounding, so their functions work in doubles.
inline constexpr hn::ScalableTag<double> wide_tag;
inline constexpr hn::Rebind<float, hn::ScalableTag<double>> demoted_tag;

/// A vector's lanes as doubles, in two halves. Scalar code has the one number twice.
using Doubles = std::array<hn::Vec<hn::ScalableTag<double>>, 2>;

HWY_INLINE Doubles promoted(Vector x) {
#if HWY_TARGET == HWY_SCALAR
  return {hn::PromoteTo(wide_tag, x), hn::PromoteTo(wide_tag, x)};
#else
  return {hn::PromoteTo(wide_tag, hn::LowerHalf(x)),
          hn::PromoteTo(wide_tag, hn::UpperHalf(demoted_tag, x))};
#endif
}

HWY_INLINE Vector demoted(const Doubles& x) {
#if HWY_TARGET == HWY_SCALAR
  return hn::DemoteTo(demoted_tag, x[0]);
#else
  return hn::Combine(tag, hn::DemoteTo(demoted_tag, x[1]), hn::DemoteTo(demoted_tag, x[0]));
#endif
}

/// |a| to the power `b`, or, near and beyond the ends of the floats, e^88 or e^-88.
HWY_INLINE Vector power_of_magnitude(Vector a, Vector b) {
  const Doubles bases = promoted(hn::Abs(a));
  const Doubles powers = promoted(b);
  const Doubles exact{hn::Mul(powers[0], hn::Log(wide_tag, bases[0])),
                      hn::Mul(powers[1], hn::Log(wide_tag, bases[1]))};
  const Vector exponent = demoted(exact);
  const Doubles rounded = promoted(exponent);
  const Vector rest = demoted({hn::Sub(exact[0], rounded[0]), hn::Sub(exact[1], rounded[1])});
  const Vector y = hn::Exp(tag, clamp(exponent, splat(-88), splat(88)));
  return hn::MulAdd(y, clamp(rest, splat(-1e-5F), splat(1e-5F)), y);
}

struct LibraryFunction {
  float low;
  float high;
  double (*exact)(double);
};

/// From `MapKind::log` to `MapKind::tan`.
constexpr std::array<LibraryFunction, 12> library_functions{{
    {std::numeric_limits<float>::min(), largest_float, ::log},
    {-1, 1, ::asin},
    {-1, 1, ::acos},
    {-1e30F, 1e30F, ::atan},
    {-80, 80, ::sinh},
    {-80, 80, ::cosh},
    {-1e18F, 1e18F, ::asinh},
    {1, 1e18F, ::acosh},
    {-0.999F, 0.999F, ::atanh},
    {-1e7F, 1e7F, ::sin},
    {-1e7F, 1e7F, ::cos},
    {-1e7F, 1e7F, ::tan},
}};

constexpr const LibraryFunction& library_function(MapKind kind) {
  return library_functions[static_cast<int>(kind) - static_cast<int>(MapKind::log)];
}

/// Works out again each lane of `y` that is NaN.
HWY_NOINLINE Vector mended(MapKind kind, Vector y, Vector a, Vector b) {
  std::array<std::array<float, lanes>, 3> spilled;
  auto& [results, firsts, seconds] = spilled;
  store(y, results.data());
  store(a, firsts.data());
  store(b, seconds.data());
  for (Index lane = 0; lane < lanes; ++lane) {
    if (!std::isnan(results[lane])) continue;
    const double x = firsts[lane];
    results[lane] = static_cast<float>(kind == MapKind::pow ? std::pow(x, double{seconds[lane]})
                                                            : library_function(kind).exact(x));
  }
  return load(results.data());
}

HWY_INLINE hn::Mask<Tag> lies_within(Vector x, float low, float high) {
  return hn::And(hn::Ge(x, splat(low)), hn::Le(x, splat(high)));
}

template <MapKind Kind>
HWY_INLINE Vector from_library(Vector a, Vector b) {
  hn::Mask<Tag> serves;
  Vector y;
  if constexpr (Kind == MapKind::pow) {
    serves = hn::And(lies_within(hn::Abs(a), 1e-38F, largest_float), lies_within(b, -1e6F, 1e6F));
    y = power_of_magnitude(hn::IfThenElse(serves, a, splat(1)), hn::IfThenElseZero(serves, b));
    const auto vanishes = hn::And(hn::Eq(a, splat(0)), hn::Gt(b, splat(0)));
    serves = hn::Or(hn::And(serves, lies_within(y, 1e-37F, 1e38F)), vanishes);
    const Vector half = hn::Mul(b, splat(0.5F));
    const auto is_whole = hn::Eq(hn::Floor(b), b);
    y = hn::IfThenZeroElse(vanishes, y);
    y = hn::IfThenElse(hn::AndNot(hn::Eq(hn::Floor(half), half), is_whole), hn::CopySign(y, a), y);
    serves = hn::And(serves, hn::Or(is_whole, hn::Ge(a, splat(0))));
  } else {
    constexpr LibraryFunction function = library_function(Kind);
    serves = lies_within(a, function.low, function.high);
    const Vector x = hn::IfThenElse(serves, a, splat(function.low));
    if constexpr (Kind >= MapKind::sin) {
      const Doubles angles = promoted(x);
      y = demoted(
          {within_range<Kind>(wide_tag, angles[0]), within_range<Kind>(wide_tag, angles[1])});
    } else {
      y = within_range<Kind>(tag, x);
    }
  }
  if (HWY_LIKELY(hn::AllTrue(tag, serves))) return y;
  return mended(Kind, hn::IfThenElse(serves, y, splat(std::numeric_limits<float>::quiet_NaN())), a,
                b);
}

/// e^x - 1 where x is negative, and else 0.
HWY_INLINE Vector decay(Vector x) {
  const auto is_negative = hn::Lt(x, splat(0));
  return hn::Expm1(tag, hn::IfThenElseZero(is_negative, at_least(x, splat(-80))));
}

HWY_INLINE Vector soft_plus(Vector x) {
  const Vector tail = hn::IfThenElse(hn::Lt(hn::Abs(x), splat(110)), hn::Abs(x), splat(110));
  return hn::Add(at_least(x, splat(0)), hn::Log1p(tag, hn::Exp(tag, hn::Neg(tail))));
}
