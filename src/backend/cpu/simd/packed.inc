// Weights of four bits, of which each lane holds a word of eight. The rows are floats, or are
// `Rounded` to 16-bit integers that share a scale with a few neighbours.

inline constexpr int nibbles_in_word = 8;

/// A row of floats is this much larger, and each number then smaller by the place of its nibble. So
/// a nibble need not be shifted, and no small number underflows.
inline constexpr float nibble_lift = 0x1p24F;

/// What `arrange_for_nibbles` makes of each vector of words, after the factors for their nibbles.
enum ArrangedSlot : std::uint8_t {
  scale_slot = nibbles_in_word - 1,  ///< Rounded rows leave room for it.
  sum_slot,                          ///< Negated.
  block_slot,                        ///< Counted from the block of the first lane.
  arranged_slots,
};

HWY_INLINE int log2_of(Index power) { return std::countr_zero(static_cast<std::uint64_t>(power)); }

/// Whether such sums of magnitudes are finite, and stay so.
HWY_INLINE bool is_moderate(Vector sizes) { return hn::AllTrue(tag, hn::Lt(sizes, splat(1e20F))); }

/// The step between 16-bit integers that reach `largest`. Its inverse is finite.
HWY_INLINE Vector rounding_step(Vector largest) {
  return hn::Max(hn::Mul(largest, splat(1.0F / INT16_MAX)), splat(0x1p-126F));
}

HWY_INLINE Vector pair_of(Words low, Words high) {
  return hn::BitCast(tag, hn::Or(hn::And(hn::BitCast(word_tag, low), hn::Set(word_tag, UINT16_MAX)),
                                 hn::ShiftLeft<16>(hn::BitCast(word_tag, high))));
}

bool arrange_for_nibbles(const float* row, const NibbleColumns& weights, float* to) {
  for (Index next = 0; next < weights.words; next += lanes, to += arranged_slots * lanes) {
    // The last vector overlaps the one before, and its repeated lanes count for nothing.
    const Words word =
        hn::Iota(integer_tag, static_cast<std::int32_t>(std::min(next, weights.words - lanes)));
    const auto is_new =
        hn::RebindMask(tag, hn::Gt(word, word_of(static_cast<std::int32_t>(next - 1))));
    std::array<Vector, nibbles_in_word> x;
    Vector sizes = splat(0);
    Vector largest = splat(0);
    for (int nibble = 0; nibble < nibbles_in_word; ++nibble) {
      x[nibble] =
          hn::IfThenElseZero(is_new, hn::GatherIndex(tag, row + nibble, hn::ShiftLeft<3>(word)));
      sizes = hn::Add(sizes, hn::Abs(x[nibble]));
      largest = hn::Max(largest, hn::Abs(x[nibble]));
    }
    if (!is_moderate(sizes)) return false;
    const Vector step = rounding_step(largest);
    const Vector factor = weights.rounds_rows ? hn::Div(splat(1), step) : splat(nibble_lift);
    Vector sums = splat(0);
    for (Vector& number : x) {
      number = hn::Mul(number, factor);
      if (weights.rounds_rows) number = hn::Round(number);
      sums = hn::Sub(sums, number);
    }
    if (weights.rounds_rows) {
      for (int nibble = 0; nibble < 4; ++nibble) {
        store(pair_of(hn::ConvertTo(integer_tag, x[nibble]),
                      hn::ConvertTo(integer_tag, x[nibble + 4])),
              to + (nibble * lanes));
      }
      store(step, to + (scale_slot * lanes));
    } else {
      for (int nibble = 0; nibble < nibbles_in_word; ++nibble) {
        const int place = nibble + 1 < nibbles_in_word ? 1 << (4 * nibble) : 1;
        store(hn::Mul(x[nibble], splat(1 / static_cast<float>(place))), to + (nibble * lanes));
      }
    }
    store(sums, to + (sum_slot * lanes));
    store(hn::BitCast(tag,
                      hn::ShiftRightSame(hn::Iota(integer_tag, 0), log2_of(weights.block_words))),
          to + (block_slot * lanes));
  }
  return true;
}

HWY_INLINE Vector load_codes(const std::uint8_t* from) {
#if HWY_TARGET == HWY_SCALAR
  float word = 0;
  std::memcpy(&word, from, sizeof word);
  return splat(word);
#else
  return hn::BitCast(tag, hn::LoadU(hn::Repartition<std::uint8_t, Tag>(), from));
#endif
}

HWY_INLINE Vector masked(Vector words, std::int32_t mask) {
  return hn::And(words, hn::BitCast(tag, word_of(mask)));
}
template <int Bits>
HWY_INLINE Vector shifted_down(Vector words) {
  return hn::BitCast(tag, hn::ShiftRight<Bits>(hn::BitCast(word_tag, words)));
}

/// In each lane, its eight codes less `zero`, times its eight numbers of the arranged row.
template <bool Rounded>
HWY_INLINE Vector word_products(Vector codes, Vector zero, const float* row) {
  const Vector row_sums = load(row + (sum_slot * lanes));
  if constexpr (Rounded) {
    Vector sum = splat(0);
#pragma GCC unroll 4
    for (int nibble = 0; nibble < 4; ++nibble, codes = shifted_down<4>(codes))
      sum = dot_short_pairs(masked(codes, 0x000f000f), load(row + (nibble * lanes)), sum);
    return hn::Mul(hn::MulAdd(zero, row_sums, hn::ConvertTo(tag, as_integers(sum))),
                   load(row + (scale_slot * lanes)));
  }
  Vector sum = hn::Mul(zero, row_sums);
#pragma GCC unroll 8
  for (int nibble = 0; nibble < nibbles_in_word; ++nibble) {
    const Vector code =
        nibble + 1 < nibbles_in_word ? masked(codes, 15 << (4 * nibble)) : shifted_down<28>(codes);
    sum = hn::MulAdd(hn::ConvertTo(tag, as_integers(code)), load(row + (nibble * lanes)), sum);
  }
  return sum;
}

template <bool Rounded, bool Plain>
void nibble_columns(const NibbleColumns& given, const float* arranged, float* out) {
  const NibbleColumns weights = given;
  const int block_shift = log2_of(weights.block_words);
  const Vector flip = hn::BitCast(tag, word_of(weights.flip));
  const Vector plain_zero = splat(*weights.zeros.data);
  for (Index step = 0; step * streams < weights.count; ++step) {
    const std::array<Index, streams> columns = stream_places(step, weights.count);
    Sums<streams, 1> sums;
    start_sums<streams, 1>(sums, nullptr, 0);
    const float* row = arranged;
    for (Index next = 0; next < weights.words; next += lanes, row += arranged_slots * lanes) {
      const Index first = std::min(next, weights.words - lanes);
      const auto blocks = hn::IndicesFromVec(tag, as_integers(load(row + (block_slot * lanes))));
      for_each_sum<streams, 1>(sums, [&](Vector& sum, int stream, Index) FUSILE_INLINED {
        const auto by_lane = [&](const BlockNumbers& numbers) FUSILE_INLINED {
          const float* column = numbers.data + (columns[stream] * numbers.column_step);
          return hn::TableLookupLanes(load(column + (first >> block_shift)), blocks);
        };
        const std::uint8_t* from =
            weights.bytes + (columns[stream] * weights.column_step) + (4 * first);
        __builtin_prefetch(from + fetch_distance);
        const Vector products = Plain ? word_products<Rounded>(load_codes(from), plain_zero, row)
                                      : word_products<Rounded>(hn::Xor(load_codes(from), flip),
                                                               by_lane(weights.zeros), row);
        sum = hn::MulAdd(products, by_lane(weights.scales), sum);
      });
    }
    for_each_sum<streams, 1>(sums, [&](Vector& sum, int stream, Index) FUSILE_INLINED {
      out[columns[stream]] = total(sum) * (Rounded ? 1 : 1 / nibble_lift);
    });
  }
}

void nibble_product(const NibbleColumns& weights, const float* arranged, float* out) {
  static constexpr std::array kinds{nibble_columns<false, false>, nibble_columns<false, true>,
                                    nibble_columns<true, false>, nibble_columns<true, true>};
  const bool plain = weights.flip == 0 && weights.zeros.column_step == 0;
  kinds[(weights.rounds_rows ? 2 : 0) + (plain ? 1 : 0)](weights, arranged, out);
}

void expand_nibbles(const NibblePanel& given, float* to) {
  const NibblePanel from = given;
  const Vector flip = hn::BitCast(tag, word_of(from.flip));
  for (Index block = 0; block < from.blocks; ++block) {
    for (Index lane = 0; lane < panel_width; lane += lanes) {
      const Vector scale = load(from.scales + (block * panel_width) + lane);
      const Vector zero = load(from.zeros + (block * panel_width) + lane);
      for (Index word = block * from.block_words; word < (block + 1) * from.block_words; ++word) {
        Vector codes = hn::Xor(load(from.words + (word * panel_width) + lane), flip);
#pragma GCC unroll 8
        for (int nibble = 0; nibble < nibbles_in_word; ++nibble, codes = shifted_down<4>(codes)) {
          const Vector code = hn::ConvertTo(tag, as_integers(masked(codes, 15)));
          store(hn::Mul(hn::Sub(code, zero), scale),
                to + (((word * nibbles_in_word) + nibble) * panel_width) + lane);
        }
      }
    }
  }
}

bool round_blocks(const float* row, Index blocks, Index block_size, float* to) {
  for (Index block = 0; block < blocks;
       ++block, row += block_size, to += rounded_block_size(block_size)) {
    Vector sizes = splat(0);
    Vector largest = splat(0);
    for (Index at = 0; at < block_size; at += lanes) {
      sizes = hn::Add(sizes, hn::Abs(load(row + at)));
      largest = hn::Max(largest, hn::Abs(load(row + at)));
    }
    if (!is_moderate(sizes)) return false;
    const Vector step = rounding_step(hn::MaxOfLanes(tag, largest));
    const Vector factor = hn::Div(splat(1), step);
    const hn::Rebind<std::int16_t, Tag> short_tag;
    Vector sums = splat(0);
    for (Index at = 0; at < block_size; at += lanes) {
      const Vector levels = hn::Round(hn::Mul(load(row + at), factor));
      sums = hn::Add(sums, levels);
      hn::StoreU(hn::DemoteTo(short_tag, hn::ConvertTo(integer_tag, levels)), short_tag,
                 reinterpret_cast<std::int16_t*>(to) + at);
    }
    to[block_size / 2] = hn::GetLane(step);
    to[(block_size / 2) + 1] = -total(sums);
  }
  return true;
}

/// Each block is summed in integers, and then scaled.
template <int Rows>
void rounded_rows(const Product& work, Index first_row, const NibblePanel& weights) {
  const Index pairs = weights.block_words * nibbles_in_word / 2;
  const float* const* rows = work.rows + first_row;
  std::array<float, Rows * panel_width> totals{};
  const Index ahead_step = 1 + (panel_width * Index{sizeof(float)} / 4 * Rows / work.row_count);
  const char* ahead = reinterpret_cast<const char*>(work.next_panel) +
                      (first_row / Rows * ahead_step * work.depth / 2);
  for (Index block = 0, end = pairs; block < weights.blocks;
       ++block, end += rounded_block_size(2 * pairs)) {
    Sums<Rows, panel_vectors> sums;
    start_sums<Rows, panel_vectors>(sums, nullptr, 0);
    add_tap<Rows, panel_vectors, Factors::short_pairs>(
        sums, rows, end, pairs, work.panel + (block * pairs * panel_width), ahead, ahead_step);
    for_each_sum<Rows, panel_vectors>(sums, [&](Vector& sum, int row, Index lane) FUSILE_INLINED {
      const Index at = (block * panel_width) + lane;
      const Vector centred = hn::MulAdd(load(weights.zeros + at), splat(rows[row][end + 1]),
                                        hn::ConvertTo(tag, as_integers(sum)));
      float* place = &totals[(row * panel_width) + lane];
      store(hn::MulAdd(hn::Mul(centred, splat(rows[row][end])), load(weights.scales + at),
                       load(place)),
            place);
    });
  }
  store_block(work, first_row, Rows, totals.data());
}

void rounded_product(const Product& given, const NibblePanel& weights, float* room) {
  const Vector flip = hn::BitCast(tag, word_of(weights.flip));
  for (Index word = 0; word < weights.blocks * weights.block_words; ++word) {
    for (Index lane = 0; lane < panel_width; lane += lanes) {
      Vector codes = hn::Xor(load(weights.words + (word * panel_width) + lane), flip);
#pragma GCC unroll 4
      for (int pair = 0; pair < 4; ++pair, codes = shifted_down<8>(codes)) {
        const Vector high =
            hn::BitCast(tag, hn::ShiftLeft<12>(hn::BitCast(word_tag, masked(codes, 0xf0))));
        store(hn::Or(masked(codes, 0xf), high), room + (((4 * word) + pair) * panel_width) + lane);
      }
    }
  }
  Product work = given;
  work.panel = room;
  if (work.next_panel == nullptr) work.next_panel = room;
  constexpr int most = block_rows - 1;
  Index row = 0;
  for (; row + most <= work.row_count; row += most) rounded_rows<most>(work, row, weights);
  for (; row + 2 <= work.row_count; row += 2) rounded_rows<2>(work, row, weights);
  if (row < work.row_count) rounded_rows<1>(work, row, weights);
}
