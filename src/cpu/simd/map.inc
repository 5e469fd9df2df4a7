// Elementwise functions. Attributes such as `alpha` arrive as further operands.

template <MapKind Kind>
HWY_INLINE Vector apply(Vector a, [[maybe_unused]] Vector b, [[maybe_unused]] Vector c) {
  using enum MapKind;
  if constexpr (Kind == add) return hn::Add(a, b);
  if constexpr (Kind == sub) return hn::Sub(a, b);
  if constexpr (Kind == mul) return hn::Mul(a, b);
  if constexpr (Kind == div) return hn::Div(a, b);
  if constexpr (Kind == min) return smaller(a, b);
  if constexpr (Kind == max) return larger(a, b);
  if constexpr (Kind == mul_add) return hn::MulAdd(a, b, c);
  if constexpr (Kind == MapKind::clamp) return HWY_NAMESPACE::clamp(a, b, c);
  if constexpr (Kind == prelu) return hn::IfThenElse(hn::Lt(a, splat(0)), hn::Mul(a, b), a);
  if constexpr (Kind == neg) return hn::Neg(a);
  if constexpr (Kind == abs) return hn::Abs(a);
  if constexpr (Kind == square) return hn::Mul(a, a);
  if constexpr (Kind == sqrt) return hn::Sqrt(a);
  if constexpr (Kind == reciprocal) return hn::Div(splat(1), a);
  if constexpr (Kind == exp) return exponential(a);
  if constexpr (Kind == erf) return error_function(a);
  if constexpr (Kind == tanh)
    return hn::IfThenElse(hn::IsNaN(a), a,
                          hn::Tanh(tag, hn::Max(hn::Min(a, splat(10)), splat(-10))));
  if constexpr (Kind == sigmoid) return gated(splat(1), a);
  if constexpr (Kind == swish) return gated(a, hn::Mul(a, b));
  if constexpr (Kind == swiglu) return hn::Mul(gated(a, hn::Mul(a, c)), b);
  if constexpr (Kind == hard_sigmoid)
    return HWY_NAMESPACE::clamp(hn::MulAdd(a, b, c), splat(0), splat(1));
  if constexpr (Kind == hard_swish)
    return hn::Mul(a, apply<hard_sigmoid>(a, splat(1.0F / 6), splat(0.5F)));
  if constexpr (Kind == gelu) {
    const Vector tail = hn::Mul(
        splat(0.5F), erfc_of_magnitude(hn::Mul(a, splat(std::numbers::sqrt2_v<float> / 2))));
    return hn::Mul(a, hn::IfThenElse(hn::Lt(a, splat(0)), tail, hn::Sub(splat(1), tail)));
  }
  if constexpr (Kind == gelu_tanh) {
    // (1 + tanh(u)) / 2 = sigmoid(2u)
    constexpr float scale = 2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
    return gated(a, hn::Mul(a, hn::MulAdd(hn::Mul(a, a), splat(scale * 0.044715F), splat(scale))));
  }
}

/// Where a loop reads one operand, and how far it moves for each vector.
struct Cursor {
  const float* data;
  Index step;
};

template <MapKind Kind>
void map_vectors(const std::array<Cursor, 3>& cursors, float* out, Index vectors) {
  auto [a, b, c] = cursors;
  for (; vectors > 0;
       --vectors, out += lanes, a.data += a.step, b.data += b.step, c.data += c.step) {
    store(apply<Kind>(load(a.data), load(b.data), load(c.data)), out);
  }
}

template <std::size_t... Kind>
constexpr auto map_loops(std::index_sequence<Kind...> /*kinds*/) {
  return std::array{map_vectors<static_cast<MapKind>(Kind)>...};
}

void map(const Map& work) {
  static constexpr auto loops =
      map_loops(std::make_index_sequence<static_cast<std::size_t>(MapKind::gelu_tanh) + 1>());
  const auto loop = loops[static_cast<std::size_t>(work.kind)];
  const Index whole = work.columns / lanes * lanes;
  std::array<std::array<float, lanes>, 4> staged;
  std::array<Cursor, 3> cursors{};
  for (Index row = 0; row < work.rows; ++row) {
    for (std::size_t index = 0; index < cursors.size(); ++index) {
      const Map::Operand& operand = work.operands[index];
      const float* start = operand.data + (row * operand.row_step);
      if (operand.repeats) store(splat(*start), staged[index].data());
      cursors[index] = operand.repeats ? Cursor{staged[index].data(), 0} : Cursor{start, lanes};
    }
    float* out = work.out + (row * work.out_row_step);
    loop(cursors, out, whole / lanes);
    if (whole == work.columns) continue;
    for (std::size_t index = 0; index < cursors.size(); ++index) {
      if (work.operands[index].repeats) continue;
      store(load_some(cursors[index].data + whole, work.columns - whole), staged[index].data());
      cursors[index].data = staged[index].data();
    }
    loop(cursors, staged.back().data(), 1);
    std::memcpy(out + whole, staged.back().data(), (work.columns - whole) * sizeof(float));
  }
}
