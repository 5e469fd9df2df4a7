// Sums, products and extremes of rows and of columns.

/// A vector of partial totals. Squares and products are doubles, where they cannot overflow early.
/// The least number is found as the largest of the negatives.
template <FoldKind Kind>
struct Folder {
  static constexpr bool is_wide = Kind == FoldKind::squares || Kind == FoldKind::product;
  static constexpr bool is_extreme = Kind == FoldKind::max || Kind == FoldKind::min;
  using Number = std::conditional_t<is_wide, double, float>;
  using Lanes = hn::ScalableTag<Number>;
  using Totals = hn::Vec<Lanes>;
  static constexpr auto width = static_cast<Index>(hn::MaxLanes(Lanes()));
  static constexpr Number sign = Kind == FoldKind::min ? -1 : 1;

  static HWY_INLINE Totals terms(const float* from) {
    if constexpr (is_wide) {
      const Totals x = hn::PromoteTo(Lanes(), hn::LoadU(hn::Rebind<float, Lanes>(), from));
      return Kind == FoldKind::squares ? hn::Mul(x, x) : x;
    } else {
      if (Kind == FoldKind::min) return hn::Neg(load(from));
      return Kind == FoldKind::magnitudes ? hn::Abs(load(from)) : load(from);
    }
  }

  static HWY_INLINE Totals join(Totals a, Totals b) {
    if constexpr (is_extreme) return larger(a, b);
    return Kind == FoldKind::product ? hn::Mul(a, b) : hn::Add(a, b);
  }

  /// Of `count` vectors that lie `step` apart, in two chains. @pre count > 0
  static HWY_INLINE Totals of_vectors(const float* from, Index step, Index count) {
    Totals even = terms(from);
    if (count == 1) return even;
    Totals odd = terms(from + step);
    Index next = 2;
    for (; next + 4 <= count; next += 4) {
      const float* at = from + (next * step);
      even = join(even, join(terms(at), terms(at + step)));
      odd = join(odd, join(terms(at + (2 * step)), terms(at + (3 * step))));
    }
    for (; next < count; ++next) even = join(even, terms(from + (next * step)));
    return join(even, odd);
  }

  static HWY_INLINE double of_lanes(Totals totals) {
    if constexpr (is_extreme) {
      if (!hn::AllFalse(tag, hn::IsNaN(totals))) return std::numeric_limits<double>::quiet_NaN();
      return sign * hn::GetLane(hn::MaxOfLanes(tag, totals));
    }
    if (Kind != FoldKind::product) return hn::GetLane(hn::SumOfLanes(Lanes(), totals));
    std::array<Number, width> spilled;
    hn::StoreU(totals, Lanes(), spilled.data());
    double product = 1;
    for (const Number factor : spilled) product *= factor;
    return product;
  }

  static HWY_INLINE double with_row(double total, const float* row, Index count) {
    for (Index vectors = 0; count >= width; row += vectors * width, count -= vectors * width) {
      vectors = std::min<Index>(count / width, 256);
      total = folded(Kind, total, of_lanes(of_vectors(row, width, vectors)));
    }
    for (Index at = 0; at < count; ++at) total = folded(Kind, total, term_of(Kind, row[at]));
    return total;
  }

  static HWY_INLINE void take_band(const float* first, Index rows, Index step, double* totals,
                                   Index count) {
    Index at = 0;
    for (; at + width <= count; at += width) {
      std::array<Number, width> spilled;
      hn::StoreU(of_vectors(first + at, step, rows), Lanes(), spilled.data());
      for (Index lane = 0; lane < width; ++lane)
        totals[at + lane] = folded(Kind, totals[at + lane], sign * spilled[lane]);
    }
    for (Index row = 0; row < rows && at < count; ++row) {
      for (Index rest = at; rest < count; ++rest)
        totals[rest] = folded(Kind, totals[rest], term_of(Kind, first[(row * step) + rest]));
    }
  }

  static void fold(const RowFold& given) {
    const RowFold work = given;
    // So few rows can be added in floats without drifting.
    const Index band = work.by_column && work.total_step == 0 ? 32 : 1;
    for (Index row = 0; row < work.rows; row += band) {
      const float* first = work.first + (row * work.row_step);
      double* totals = work.totals + (row * work.total_step);
      if (work.by_column) {
        take_band(first, std::min(band, work.rows - row), work.row_step, totals, work.columns);
      } else {
        *totals = with_row(*totals, first, work.columns);
      }
    }
  }
};

void fold(const RowFold& work) {
  using enum FoldKind;
  static constexpr std::array loops{Folder<sum>::fold,     Folder<magnitudes>::fold,
                                    Folder<squares>::fold, Folder<product>::fold,
                                    Folder<max>::fold,     Folder<min>::fold};
  loops[static_cast<std::size_t>(work.kind)](work);
}

Index find_extreme(const float* row, Index count, bool largest) {
  const FoldKind kind = largest ? FoldKind::max : FoldKind::min;
  double extreme = empty_total(kind);
  fold({kind, row, 1, 0, count, &extreme});
  const auto wanted = static_cast<float>(extreme);
  Index at = 0;
  for (; at + lanes <= count; at += lanes) {
    const auto found = hn::Or(hn::Eq(load(row + at), splat(wanted)), hn::IsNaN(load(row + at)));
    if (!hn::AllFalse(tag, found)) return at + hn::FindFirstTrue(tag, found);
  }
  while (row[at] != wanted && !std::isnan(row[at])) ++at;
  return at;
}
