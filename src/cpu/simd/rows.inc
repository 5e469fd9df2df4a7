// Sums, softmax and normalisation along one contiguous row.

HWY_INLINE float total(Vector sums) { return hn::GetLane(hn::SumOfLanes(tag, sums)); }

/// Pairwise, so that the error of a long row stays small.
float sum(const float* row, Index count) {
  if (count > 256 * lanes) {
    const Index half = count / 2 / lanes * lanes;
    return sum(row, half) + sum(row + half, count - half);
  }
  Vector sums = splat(0);
  for (Index at = 0; at < count; at += lanes) sums = hn::Add(sums, load_some(row + at, count - at));
  return total(sums);
}

void accumulate(const float* row, double* totals, Index count) {
  const hn::ScalableTag<double> wide;
  constexpr auto wide_lanes = static_cast<Index>(hn::MaxLanes(wide));
  Index at = 0;
  for (; at + wide_lanes <= count; at += wide_lanes) {
    const auto widened =
        hn::PromoteTo(wide, hn::LoadU(hn::Rebind<float, decltype(wide)>(), row + at));
    hn::StoreU(hn::Add(hn::LoadU(wide, totals + at), widened), wide, totals + at);
  }
  for (; at < count; ++at) totals[at] += row[at];
}

void softmax(const float* row, const float* mask, float scale, float* out, Index count) {
  Vector most = splat(-infinity);
  for (Index at = 0; at < count; at += lanes) {
    Vector score = hn::Mul(load_some(row + at, count - at), splat(scale));
    if (mask != nullptr) score = hn::Add(score, load_some(mask + at, count - at));
    store_some(score, out + at, count - at);
    most = hn::Max(most, count - at < lanes ? load_some(out + at, count - at, -infinity) : score);
  }
  most = hn::MaxOfLanes(tag, most);
  for (Index at = 0; at < count; at += lanes) {
    store_some(exponential(hn::Sub(load_some(out + at, count - at), most)), out + at, count - at);
  }
  const Vector share = splat(1 / sum(out, count));
  for (Index at = 0; at < count; at += lanes)
    store_some(hn::Mul(load_some(out + at, count - at), share), out + at, count - at);
}

void normalize(const float* row, const RowNorm& norm, float* out, Index count) {
  const auto size = static_cast<float>(count);
  // A mean in one float is too coarse for rows far from 0, so a second pass finds what it missed.
  const float rough = norm.centered ? sum(row, count) / size : 0;
  Vector offsets = splat(0);
  Vector squares = splat(0);
  for (Index at = 0; at < count; at += lanes) {
    const Vector offset = hn::Sub(load_some(row + at, count - at, rough), splat(rough));
    offsets = hn::Add(offsets, offset);
    squares = hn::MulAdd(offset, offset, squares);
  }
  const float missed = norm.centered ? total(offsets) / size : 0;
  const float variance = std::max((total(squares) / size) - (missed * missed), 0.0F);
  const Vector factor = splat(1 / std::sqrt(variance + norm.epsilon));
  for (Index at = 0; at < count; at += lanes) {
    const Index left = count - at;
    const Vector centered =
        hn::Sub(hn::Sub(load_some(row + at, left), splat(rough)), splat(missed));
    Vector scaled = hn::Mul(hn::Mul(centered, factor), load_some(norm.scale + at, left));
    if (norm.bias != nullptr) scaled = hn::Add(scaled, load_some(norm.bias + at, left));
    store_some(scaled, out + at, left);
  }
}
