// One level of Strassen's method, in Winograd's form. Two rows, two halves of the depth and two
// panels make the quarters A11 to B22:
//
//   S1 = A21 + A22   T1 = B12 - B11   P1 = A11 B11   P5 = S1 T1   C11 = P1 + P2
//   S2 = S1 - A11    T2 = B22 - T1    P2 = A12 B21   P6 = S2 T2   C12 = P1 + P6 + P5 + P3
//   S3 = A11 - A21   T3 = B22 - B12   P3 = S4 B22    P7 = S3 T3   C21 = P1 + P6 + P7 + P4
//   S4 = A12 - S2    T4 = B21 - T2    P4 = A22 T4                 C22 = P1 + P6 + P7 + P5
//
// It has been tuned and measured only for AVX2.
#if HWY_TARGET == HWY_AVX2

/// The products, in the order that they are made.
enum Term : std::uint8_t { p1, p2, p5, p6, p7, p3, p4, term_count };

/// [term][pair of rows][column]
using Terms = std::array<std::array<std::array<float, panel_width>, block_rows>, term_count>;

/// One block of rows against one pair of panels.
struct StrassenBlock {
  const float* left = nullptr;  ///< [term][depth / lanes][pair of rows][lane]
  Index half = 0;
  std::array<const float*, term_count> right{};
  /// What each T is the difference of.
  std::array<std::array<const float*, 2>, term_count> operands{};
  std::array<const char*, 2> ahead{};  ///< In the next two panels.
  Index ahead_step = 0;
};

HWY_NOINLINE void pack_pairs(const Product& work, Index first_row, Index pairs, float* to) {
  const Index half = work.depth / 2;
  // A last row without a partner is paired with itself.
  std::array<const float*, std::size_t{2} * block_rows> rows{};
  for (Index row = 0; row < 2 * pairs; ++row)
    rows[row] = work.rows[std::min(first_row + row, work.row_count - 1)] + work.row_offset;
  for (Index k = 0; k < half; k += lanes) {
    for (Index pair = 0; pair < pairs; ++pair, to += lanes) {
      const Vector a11 = load(rows[2 * pair] + k);
      const Vector a12 = load(rows[2 * pair] + half + k);
      const Vector a21 = load(rows[(2 * pair) + 1] + k);
      const Vector a22 = load(rows[(2 * pair) + 1] + half + k);
      const Vector s1 = hn::Add(a21, a22);
      const Vector s2 = hn::Sub(s1, a11);
      float* out = to;
#pragma GCC unroll 7
      for (const Vector value : {a11, a12, s1, s2, hn::Sub(a11, a21), hn::Sub(a12, s2), a22})
        store(value, std::exchange(out, out + (half * pairs)));
    }
  }
}

/// Left to itself in an unrolled loop, GCC moves the sums from one register to another.
HWY_INLINE void add_product(Vector a, Vector b, Vector& sum) {
  asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
}

/// With `Forms`, it makes the T as it goes, while the adders would be idle.
template <int Pairs, bool Forms>
HWY_NOINLINE void multiply_term(StrassenBlock& block, Index term, Terms& terms) {
  std::array<std::array<Vector, 2>, Pairs> sums;
#pragma GCC unroll 6
  for (int pair = 0; pair < Pairs; ++pair) sums[pair] = {splat(0), splat(0)};
  const float* left = block.left + (term * block.half * Pairs);
  auto* right = const_cast<float*>(block.right[term]);
  [[maybe_unused]] auto [minuend, subtrahend] = block.operands[term];
  const char* ahead = block.ahead[term % 2];
  const Index ahead_step = term == p4 ? 0 : block.ahead_step;
  for (const float* end = left + (block.half * Pairs); left != end;) {
#pragma GCC unroll 8
    for (int k = 0; k < lanes; ++k) {
      std::array<Vector, 2> columns;
#pragma GCC unroll 2
      for (int vector = 0; vector < 2; ++vector) {
        const Index at = (k * panel_width) + (vector * lanes);
        columns[vector] =
            Forms ? hn::Sub(load(minuend + at), load(subtrahend + at)) : load(right + at);
        if constexpr (Forms) store(columns[vector], right + at);
      }
      if (k % 4 == 0) __builtin_prefetch(std::exchange(ahead, ahead + ahead_step), 0, 2);
      if (k % 2 == 1 && k < Pairs + 1) __builtin_prefetch(left + (32 * lanes) + (k * lanes));
#pragma GCC unroll 6
      for (int pair = 0; pair < Pairs; ++pair) {
        const Vector factor = splat(left[(pair * lanes) + k]);
        add_product(factor, columns[0], sums[pair][0]);
        add_product(factor, columns[1], sums[pair][1]);
      }
    }
    left += Pairs * lanes;
    right += lanes * panel_width;
    if constexpr (Forms) minuend += lanes * panel_width, subtrahend += lanes * panel_width;
  }
  block.ahead[term % 2] = ahead;
#pragma GCC unroll 6
  for (int pair = 0; pair < Pairs; ++pair) {
    store(sums[pair][0], terms[term][pair].data());
    store(sums[pair][1], terms[term][pair].data() + lanes);
  }
}

/// Turns the first four terms into C11, C12, C21 and C22. It gives false if one of them is not
/// finite, or is so much smaller than its terms that their rounding errors would show.
HWY_NOINLINE bool combine_terms(Terms& terms, Index pairs) {
  constexpr float most_cancellation = 64;
  Vector all = splat(0);
  Vector least_margin = splat(0);
  for (Index pair = 0; pair < pairs; ++pair) {
    std::array<Vector, 3> sizes{splat(0), splat(0), splat(0)};
    Vector term_size = splat(0);
#pragma GCC unroll 2
    for (Index at = 0; at < panel_width; at += lanes) {
      std::array<Vector, term_count> term;
#pragma GCC unroll 7
      for (std::size_t which = 0; which < term_count; ++which)
        term[which] = load(&terms[which][pair][at]);
      const Vector shared = hn::Add(term[p1], term[p6]);
      const Vector lower = hn::Add(shared, term[p7]);
      const std::array made{hn::Add(hn::Add(shared, term[p5]), term[p3]), hn::Add(lower, term[p4]),
                            hn::Add(lower, term[p5])};
      term_size = hn::Add(term_size, hn::Add(hn::Add(hn::Abs(term[p1]), hn::Abs(term[p5])),
                                             hn::Add(hn::Abs(term[p6]), hn::Abs(term[p7]))));
      store(hn::Add(term[p1], term[p2]), &terms[0][pair][at]);
#pragma GCC unroll 3
      for (std::size_t quarter = 0; quarter < 3; ++quarter) {
        store(made[quarter], &terms[quarter + 1][pair][at]);
        sizes[quarter] = hn::Add(sizes[quarter], hn::Abs(made[quarter]));
      }
    }
    all = hn::Add(all, hn::Add(hn::Add(sizes[0], sizes[1]), hn::Add(sizes[2], term_size)));
    const Vector least = hn::Min(hn::Min(sizes[0], sizes[1]), sizes[2]);
    least_margin = hn::Min(
        least_margin, hn::SumOfLanes(tag, hn::MulSub(least, splat(most_cancellation), term_size)));
  }
  // Sums this far from overflowing keep the margins finite too.
  return total(all) < 1e35F && hn::GetLane(least_margin) >= 0;
}

HWY_NOINLINE void store_quarters(const Product& work, Index first_row, Index rows,
                                 const Terms& terms) {
  const Vector low = splat(work.epilogue.low);
  const Vector high = splat(work.epilogue.high);
  const float* bias = work.epilogue.bias;
  const Index column = work.column;
  const bool resume = work.resume;
  for (Index row = 0; row < rows; ++row) {
    float* out = work.out[first_row + row] + column;
    const float* residual =
        work.residual != nullptr ? work.residual[first_row + row] + column : nullptr;
#pragma GCC unroll 4
    for (Index at = 0; at < 2 * panel_width; at += lanes) {
      Vector sum = load(&terms[(row % 2 * 2) + (at / panel_width)][row / 2][at % panel_width]);
      if (resume) sum = hn::Add(sum, load(out + at));
      if (bias != nullptr) sum = hn::Add(sum, load(bias + column + at));
      if (residual != nullptr) sum = hn::Add(sum, load(residual + at));
      store(clamp(sum, low, high), out + at);
    }
  }
}

/// Whether each column is of about its partner's size, and is not mostly zeros. A sample cannot
/// take a small column for a large one, and `combine_terms` notices a large weight that it missed.
HWY_NOINLINE bool columns_balance(const float* first, const float* second, Index depth) {
  constexpr Index samples = 16;
  bool balanced = true;
  for (Index at = 0; at < panel_width; at += lanes) {
    Vector a = splat(0);
    Vector b = splat(0);
    for (Index sample = 0; sample < samples; ++sample) {
      const Index offset = (sample * (depth / samples) * panel_width) + at;
      a = hn::Add(a, hn::Abs(load(first + offset)));
      b = hn::Add(b, hn::Abs(load(second + offset)));
    }
    balanced =
        balanced && hn::AllTrue(tag, hn::Gt(hn::Mul(hn::Min(a, b), splat(32)), hn::Max(a, b)));
  }
  return balanced;
}

/// Some rows against two panels, by the direct method.
void multiply_directly(Product work, Index first_row, Index rows, Index panel_step) {
  work.rows += first_row;
  work.out += first_row;
  if (work.residual != nullptr) work.residual += first_row;
  work.row_count = rows;
  for (int side = 0; side < 2; ++side, work.panel += panel_step, work.column += panel_width) {
    product(work);
    if (work.next_panel != nullptr) work.next_panel += panel_step;
  }
}

void strassen(const Product& given, Index panel_step, Index panel_pairs, float* scratch) {
  using Multiply = void (*)(StrassenBlock&, Index, Terms&);
  static constexpr std::array<std::array<Multiply, 2>, 3> multiplies{
      {{multiply_term<4, false>, multiply_term<4, true>},
       {multiply_term<5, false>, multiply_term<5, true>},
       {multiply_term<6, false>, multiply_term<6, true>}}};
  Product work = given;
  work.columns = panel_width;
  const Index half = work.depth / 2;
  const Index pairs = (work.row_count + 1) / 2;
  const Index blocks = (pairs + block_rows - 1) / block_rows;
  // Blocks are as even as can be, which is at least four pairs each.
  std::array<Index, (strassen_most_rows / 2 / block_rows) + 1> starts{};
  for (Index block = 0; block <= blocks; ++block) starts[block] = (block * pairs) / blocks;
  float* left = scratch + (4 * half * panel_width);
  for (Index block = 0; block < blocks; ++block) {
    pack_pairs(work, 2 * starts[block], starts[block + 1] - starts[block],
               left + (starts[block] * term_count * half));
  }
  // Rows that did not suit one pair of panels are unlikely to suit the next.
  std::array<bool, starts.size()> direct{};
  alignas(64) Terms terms;
  const Index quarter = half * panel_width;
  const auto t = [&](Index number) { return scratch + ((number - 1) * quarter); };
  StrassenBlock block{.half = half};
  for (Index done = 0; done < panel_pairs;
       ++done, work.panel += 2 * panel_step, work.column += 2 * panel_width) {
    const float* b11 = work.panel + work.taps[0];
    const float* b12 = b11 + panel_step;
    const float* b21 = b11 + quarter;
    const float* b22 = b12 + quarter;
    const bool fetches = done + 1 < panel_pairs || given.next_panel != nullptr;
    if (!columns_balance(b11, b12, work.depth)) {
      work.next_panel = fetches ? work.panel + (2 * panel_step) : nullptr;
      multiply_directly(work, 0, work.row_count, panel_step);
      continue;
    }
    work.next_panel = nullptr;
    block.right = {b11, b21, t(1), t(2), t(3), b22, t(4)};
    block.operands = {{{}, {}, {b12, b11}, {b22, t(1)}, {b22, b12}, {}, {b21, t(2)}}};
    block.ahead = {reinterpret_cast<const char*>(b11 + (fetches ? 2 * panel_step : 0)),
                   reinterpret_cast<const char*>(b12 + (fetches ? 2 * panel_step : 0))};
    // Three terms of each block fetch from each panel, once in four steps.
    block.ahead_step = fetches ? 8 * panel_width * Index{sizeof(float)} / 3 / blocks : 0;
    bool formed = false;
    for (Index index = 0; index < blocks; ++index) {
      const Index count = starts[index + 1] - starts[index];
      const Index first_row = 2 * starts[index];
      const Index rows = std::min(2 * count, work.row_count - first_row);
      if (!direct[index]) {
        block.left = left + (starts[index] * term_count * half);
        for (Index term = 0; term < term_count; ++term) {
          // What the epilogue touches is seldom in cache.
          for (Index row = 2 * term; row < std::min((2 * term) + 2, rows); ++row) {
            for (const Index column : {work.column, work.column + panel_width}) {
              __builtin_prefetch(work.out[first_row + row] + column, 1);
              if (work.residual != nullptr)
                __builtin_prefetch(work.residual[first_row + row] + column);
            }
          }
          multiplies[count - 4][!formed && block.operands[term][0] != nullptr ? 1 : 0](block, term,
                                                                                       terms);
        }
        formed = true;
        direct[index] = !combine_terms(terms, count);
      }
      if (direct[index]) {
        multiply_directly(work, first_row, rows, panel_step);
      } else {
        store_quarters(work, first_row, rows, terms);
      }
    }
  }
}

#else
inline constexpr decltype(Microkernels::strassen) strassen = nullptr;
#endif
