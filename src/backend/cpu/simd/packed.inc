// Weights of four bits, dequantised eight at a time from a word that every lane holds.

using Nibbles = hn::CappedTag<float, 8>;
inline constexpr auto nibble_lanes = static_cast<Index>(hn::MaxLanes(Nibbles()));

/// Calls `use(offset, codes - zero)` along one block.
template <class Use>
HWY_INLINE void for_each_nibble_vector(const NibbleColumn& column, Index block, const Use& use) {
  const Nibbles reals;
  const hn::RebindToUnsigned<Nibbles> words;
  const hn::RebindToSigned<Nibbles> integers;
  const auto shifts = hn::ShiftLeft<2>(hn::Iota(words, 0));
  const auto zero = hn::Set(reals, column.zeros[block]);
  const std::uint8_t* bytes = column.bytes + (block * column.block_step);
  for (Index at = 0; at < column.block_size; at += 8) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes + (at / 2), sizeof word);
    for (Index lane = 0; lane < 8; lane += nibble_lanes) {
      const auto all = hn::Set(words, word >> (4 * lane));
      const auto codes =
          hn::And(hn::Shr(hn::Xor(all, hn::Set(words, column.flip)), shifts), hn::Set(words, 15));
      use(at + lane, hn::Sub(hn::ConvertTo(reals, hn::BitCast(integers, codes)), zero));
    }
  }
}

float nibble_product(const NibbleColumn& column, const float* row) {
  const Nibbles reals;
  auto sums = hn::Zero(reals);
  for (Index block = 0; block < column.blocks; ++block, row += column.block_size) {
    auto part = hn::Zero(reals);
    for_each_nibble_vector(column, block, [&](Index at, auto centred) HWY_ATTR {
      part = hn::MulAdd(centred, hn::LoadU(reals, row + at), part);
    });
    sums = hn::MulAdd(part, hn::Set(reals, column.scales[block]), sums);
  }
  return hn::GetLane(hn::SumOfLanes(reals, sums));
}

void dequantize_nibbles(const NibbleColumn& column, float* to) {
  const Nibbles reals;
  for (Index block = 0; block < column.blocks; ++block, to += column.block_size) {
    const auto scale = hn::Set(reals, column.scales[block]);
    for_each_nibble_vector(column, block, [&](Index at, auto centred) HWY_ATTR {
      hn::StoreU(hn::Mul(centred, scale), reals, to + at);
    });
  }
}
