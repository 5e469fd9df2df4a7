// The microkernel of matrix products and convolutions.

/// Six rows of this many vectors fill the registers, leaving enough for a row of weights.
inline constexpr int panel_vectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
inline constexpr Index panel_width = panel_vectors * lanes;
inline constexpr int block_rows = 6;

/// Finishes a block of sums. It is shared by all shapes of block, and small beside their loops.
HWY_NOINLINE void store_block(const Product& work, Index first_row, int rows, const float* sums) {
  const Vector low = splat(work.epilogue.low);
  const Vector high = splat(work.epilogue.high);
  for (int row = 0; row < rows; ++row) {
    float* out = work.out[first_row + row] + work.column;
    for (Index at = 0; at < work.columns; at += lanes) {
      const Index left = work.columns - at;
      Vector sum = load(sums + (row * panel_width) + at);
      if (work.resume) sum = hn::Add(sum, load_some(out + at, left));
      if (work.epilogue.bias != nullptr)
        sum = hn::Add(sum, load_some(work.epilogue.bias + work.column + at, left));
      if (work.residual != nullptr)
        sum = hn::Add(sum, load_some(work.residual[first_row + row] + work.column + at, left));
      store_some(clamp(sum, low, high), out + at, left);
    }
  }
}

HWY_NOINLINE void store_integer_block(const Product& work, Index first_row, int rows,
                                      const float* sums) {
  for (int row = 0; row < rows; ++row) {
    float* out = work.out[first_row + row] + work.column;
    for (Index at = 0; at < work.columns; at += lanes) {
      auto sum = hn::BitCast(integer_tag, load(sums + (row * panel_width) + at));
      if (work.resume)
        sum = hn::Add(sum, hn::BitCast(integer_tag, load_some(out + at, work.columns - at)));
      store_some(hn::BitCast(tag, sum), out + at, work.columns - at);
    }
  }
}

/// `sum + a[0] * b[0] + a[1] * b[1]` in each lane.
HWY_INLINE Vector multiply_add_pairs(Vector a, Vector b, Vector sum) {
#if HWY_TARGET == HWY_SCALAR
  const auto pair = [](Vector word) { return std::bit_cast<std::array<std::int16_t, 2>>(word); };
  const auto products = hn::Set(integer_tag, (pair(a)[0] * pair(b)[0]) + (pair(a)[1] * pair(b)[1]));
#else
  const hn::Repartition<std::int16_t, Tag> half_tag;
  auto second = hn::Zero(integer_tag);
  const auto first =
      hn::ReorderWidenMulAccumulate(integer_tag, hn::BitCast(half_tag, a), hn::BitCast(half_tag, b),
                                    hn::Zero(integer_tag), second);
  const auto products = hn::RearrangeToOddPlusEven(first, second);
#endif
  return hn::BitCast(tag, hn::Add(hn::BitCast(integer_tag, sum), products));
}

/// The part of the next panel that a block of rows fetches: `step` bytes for each step of depth.
struct Lookahead {
  const char* start;
  Index step;
};

template <int Rows, int Vectors, bool InPairs>
void product_block(const Product& work, Index first_row, Lookahead lookahead) {
  const bool spills = InPairs || work.columns != Vectors * lanes;
  std::array<Vector, Vectors> biases;
#pragma GCC unroll 4
  for (int vector = 0; vector < Vectors; ++vector) {
    biases[vector] = spills || work.epilogue.bias == nullptr
                         ? hn::Zero(tag)
                         : load(work.epilogue.bias + work.column + (vector * lanes));
  }
  std::array<std::array<Vector, Vectors>, Rows> sums;
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector) sums[row][vector] = biases[vector];
    // What the epilogue touches is seldom in cache, and there is time to fetch it meanwhile.
    __builtin_prefetch(work.out[first_row + row] + work.column, 1);
    if (work.residual != nullptr) __builtin_prefetch(work.residual[first_row + row] + work.column);
  }
  const float* const* pointers = work.rows + first_row;
  for (const Index tap : work.taps) {
    std::array<const float*, Rows> ends;
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) ends[row] = pointers[row] + work.row_offset + work.depth;
    pointers += work.rows_per_tap;
    const float* weights = work.panel + tap;
    const char* ahead = lookahead.start + (tap * Index{sizeof(float)});
    for (Index k = -work.depth; k != 0; ++k, weights += panel_width, ahead += lookahead.step) {
      std::array<Vector, Vectors> columns;
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector)
        columns[vector] = load(weights + (vector * lanes));
      __builtin_prefetch(ahead, 0, 2);
#pragma GCC unroll 6
      for (int row = 0; row < Rows; ++row) {
        const Vector factor = splat(ends[row][k]);
#pragma GCC unroll 4
        for (int vector = 0; vector < Vectors; ++vector)
          sums[row][vector] = InPairs
                                  ? multiply_add_pairs(factor, columns[vector], sums[row][vector])
                                  : hn::MulAdd(factor, columns[vector], sums[row][vector]);
      }
    }
  }
  if (spills) {
    std::array<float, block_rows * panel_width> spilled;
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector)
        store(sums[row][vector], &spilled[(row * panel_width) + (vector * lanes)]);
    }
    (InPairs ? store_integer_block : store_block)(work, first_row, Rows, spilled.data());
    return;
  }
  const Index column = work.column;
  const auto add_rows = [&](const auto& row_at) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 6
    for (int row = 0; row < Rows; ++row) {
      const float* addends = row_at(first_row + row) + column;
#pragma GCC unroll 4
      for (int vector = 0; vector < Vectors; ++vector)
        sums[row][vector] = hn::Add(sums[row][vector], load(addends + (vector * lanes)));
    }
  };
  if (work.resume) add_rows([&](Index row) { return work.out[row]; });
  if (work.residual != nullptr) add_rows([&](Index row) { return work.residual[row]; });
  const Vector low = splat(work.epilogue.low);
  const Vector high = splat(work.epilogue.high);
  float* const* rows = work.out + first_row;
#pragma GCC unroll 6
  for (int row = 0; row < Rows; ++row) {
    float* out = rows[row] + column;
#pragma GCC unroll 4
    for (int vector = 0; vector < Vectors; ++vector)
      store(clamp(sums[row][vector], low, high), out + (vector * lanes));
  }
}

/// By vectors and then by rows. Integers come last, and always take the whole width.
template <std::size_t... Shape>
constexpr auto product_blocks(std::index_sequence<Shape...> /*shapes*/) {
  return std::array{product_block < (Shape % block_rows) + 1,
                    std::min<int>((Shape / block_rows) + 1, panel_vectors),
                    Shape / block_rows == panel_vectors > ...};
}

void product(const Product& work) {
  static constexpr auto blocks =
      product_blocks(std::make_index_sequence<std::size_t{block_rows} * (panel_vectors + 1)>());
  const auto* by_rows =
      &blocks[(work.in_pairs ? panel_vectors : (work.columns - 1) / lanes) * block_rows];
  const auto count = static_cast<unsigned>((work.row_count + block_rows - 1) / block_rows);
  Lookahead lookahead{reinterpret_cast<const char*>(work.panel), 0};
  if (work.next_panel != nullptr && count > 0) {
    constexpr unsigned row_bytes = panel_width * sizeof(float);
    lookahead = {reinterpret_cast<const char*>(work.next_panel), (row_bytes + count - 1) / count};
  }
  for (Index row = 0; row < work.row_count; lookahead.start += lookahead.step * work.depth) {
    // The last two blocks share their rows evenly: a very short one cannot hide its latency.
    const Index left = work.row_count - row;
    const Index rows = left <= block_rows ? left : std::min<Index>(block_rows, (left + 1) / 2);
    by_rows[rows - 1](work, row, lookahead);
    row += rows;
  }
}
