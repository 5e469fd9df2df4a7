// Depthwise convolution with the usual widths and strides, where one load serves several pixels.

template <int Width, int Stride>
void depthwise_row(const DepthwiseRow& given) {
  const DepthwiseRow work = given;
  const Vector low = splat(work.epilogue.low);
  const Vector high = splat(work.epilogue.high);
  constexpr int span = ((depthwise_pixels - 1) * Stride) + Width;
  for (Index first = 0; first < work.pixels; first += depthwise_pixels) {
    // The last vector overlaps the one before it, rather than being partial.
    for (Index next = work.first_channel; next < work.channels; next += lanes) {
      const Index channel = std::min(next, work.channels - lanes);
      const float* biases = work.epilogue.bias;
      const Vector bias = biases != nullptr ? load(biases + channel) : splat(0);
      std::array<Vector, depthwise_pixels> sums;
#pragma GCC unroll 8
      for (Vector& sum : sums) sum = bias;
      const float* const* line = work.lines + (first * Stride);
      const float* weights = work.weights + channel;
      for (Index row = 0; row < work.line_count; ++row, line += work.line_step) {
        std::array<Vector, Width> taps;
#pragma GCC unroll 8
        for (Vector& tap : taps) tap = load(std::exchange(weights, weights + work.tap_step));
#pragma GCC unroll 32
        for (int x = 0; x < span; ++x) {
          const Vector value = load(line[x] + channel);
#pragma GCC unroll 8
          for (int pixel = 0; pixel < depthwise_pixels; ++pixel) {
            const int tap = x - (pixel * Stride);
            if (tap >= 0 && tap < Width) sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
          }
        }
      }
      float* out = work.out + (first * work.out_step) + channel;
#pragma GCC unroll 8
      for (int pixel = 0; pixel < depthwise_pixels; ++pixel) {
        if (first + pixel == work.pixels) break;
        store(clamp(sums[pixel], low, high), out + (pixel * work.out_step));
      }
    }
  }
}

void (*depthwise(Index width, Index stride))(const DepthwiseRow&) {
  if constexpr (lanes > 1) {
    if (width == 3 && stride == 1) return depthwise_row<3, 1>;
    if (width == 3 && stride == 2) return depthwise_row<3, 2>;
    if (width == 5 && stride == 1) return depthwise_row<5, 1>;
    if (width == 5 && stride == 2) return depthwise_row<5, 2>;
    if (width == 7 && stride == 1) return depthwise_row<7, 1>;
  }
  return nullptr;
}
