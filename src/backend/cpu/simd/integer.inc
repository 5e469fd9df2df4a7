// Conversions between bytes and wider numbers. All bytes are handled as unsigned: see `ByteCode`.

HWY_INLINE auto load_bytes(auto wide_tag, const std::uint8_t* from, const ByteCode& code) {
  const hn::Rebind<std::uint8_t, decltype(wide_tag)> byte_tag;
  using Wide = hn::TFromD<decltype(wide_tag)>;
  const auto bytes = hn::Xor(hn::LoadU(byte_tag, from), hn::Set(byte_tag, code.flip));
  return hn::Sub(hn::PromoteTo(wide_tag, bytes), hn::Set(wide_tag, static_cast<Wide>(code.zero)));
}

/// Rounds, adds the zero point and saturates, as `ByteCode::encode` does.
template <class RealTag>
HWY_INLINE void store_bytes(RealTag real_tag, hn::Vec<RealTag> x, ByteCode code, std::uint8_t* to) {
  using Real = hn::TFromD<RealTag>;
  const hn::Rebind<std::uint8_t, RealTag> byte_tag;
  const hn::Rebind<std::int32_t, RealTag> level_tag;
  const auto shifted = hn::Add(hn::Round(x), hn::Set(real_tag, static_cast<Real>(code.zero)));
  const auto level =
      hn::IfThenElse(hn::IsNaN(x), hn::Set(real_tag, code.flip),
                     hn::Min(hn::Max(shifted, hn::Zero(real_tag)), hn::Set(real_tag, UINT8_MAX)));
  hn::Vec<decltype(level_tag)> words;
  if constexpr (std::is_same_v<Real, double>) {
    words = hn::DemoteTo(level_tag, level);
  } else {
    words = hn::ConvertTo(level_tag, level);
  }
  hn::StoreU(hn::Xor(hn::DemoteTo(byte_tag, words), hn::Set(byte_tag, code.flip)), byte_tag, to);
}

void widen(const std::uint8_t* from, ByteCode code, std::int16_t* to, Index count) {
  const hn::ScalableTag<std::int16_t> short_tag;
  constexpr auto step = static_cast<Index>(hn::MaxLanes(short_tag));
  Index at = 0;
  for (; at + step <= count; at += step)
    hn::StoreU(load_bytes(short_tag, from + at, code), short_tag, to + at);
  for (; at < count; ++at) to[at] = code.decode(from[at]);
}

void dequantize(const std::uint8_t* from, ByteCode code, float scale, float* to, Index count) {
  Index at = 0;
  for (; at + lanes <= count; at += lanes) {
    const Vector level = hn::ConvertTo(tag, load_bytes(integer_tag, from + at, code));
    store(hn::Mul(level, splat(scale)), to + at);
  }
  for (; at < count; ++at) to[at] = static_cast<float>(code.decode(from[at])) * scale;
}

void quantize(const float* from, float scale, ByteCode code, std::uint8_t* to, Index count) {
  Index at = 0;
  for (; at + lanes <= count; at += lanes)
    store_bytes(tag, hn::Div(load(from + at), splat(scale)), code, to + at);
  for (; at < count; ++at) to[at] = code.encode(from[at] / scale);
}

void requantize(const std::int32_t* sums, const double* biases, const double* scales, ByteCode code,
                std::uint8_t* to, Index count) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<std::int32_t, decltype(wide)> level_tag;
  constexpr auto step = static_cast<Index>(hn::MaxLanes(wide));
  Index at = 0;
  for (; at + step <= count; at += step) {
    const auto sum =
        hn::Add(hn::PromoteTo(wide, hn::LoadU(level_tag, sums + at)), hn::LoadU(wide, biases + at));
    store_bytes(wide, hn::Mul(sum, hn::LoadU(wide, scales + at)), code, to + at);
  }
  for (; at < count; ++at) to[at] = code.encode((sums[at] + biases[at]) * scales[at]);
}
