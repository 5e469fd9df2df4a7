#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>
#include <string_view>

// The vector loops, as plain data and functions: one table of them for each instruction set.
namespace fusile::cpu::detail {

using Index = std::int64_t;

inline constexpr float infinity = std::numeric_limits<float>::infinity();

/// What happens to sums while they are still in registers, in this order.
struct Epilogue {
  const float* bias = nullptr;  ///< One for each column.
  float low = -infinity;
  float high = infinity;
};

/// Rows times one panel of packed weights: `out[r][c] = sum over t, k of rows[t][r][k] *
/// panel[t][k][c]`. Rows are given by pointer, so that a convolution needs no copy of its windows.
struct Product {
  const float* const* rows = nullptr;  ///< `rows_per_tap` for each tap.
  Index rows_per_tap = 0;
  Index row_offset = 0;  ///< Added to each row's pointer.
  Index row_count = 0;
  std::span<const Index> taps;  ///< Where each tap starts in the panel.
  Index depth = 0;
  const float* panel = nullptr;
  Index columns = 0;  ///< At most the panel's width.

  float* const* out = nullptr;
  const float* const* residual = nullptr;  ///< Added after the bias, if given.
  Index column = 0;     ///< Added to the pointers in `out` and `residual`, and to the bias.
  bool resume = false;  ///< Adds to the partial sums already in `out`.
  Epilogue epilogue;
};

enum class WindowFold : std::uint8_t { weighted_sum, sum, max };

/// A run of output pixels whose windows have the same taps, with channels contiguous.
struct WindowRun {
  WindowFold fold = WindowFold::sum;
  const float* in = nullptr;
  std::span<const Index> taps;  ///< Offsets from a pixel's `in`.
  const float* weights = nullptr;
  std::span<const Index> weight_taps;  ///< Offsets from `weights`.
  float* out = nullptr;
  Index pixels = 0;
  Index in_step = 0;
  Index out_step = 0;
  Index channels = 0;
  float scale = 1;  ///< Applied to a plain sum.
  Epilogue epilogue;
};

enum class MapKind : std::uint8_t {
  add,
  sub,
  mul,
  div,
  min,
  max,
  mul_add,
  clamp,
  prelu,
  neg,
  abs,
  square,
  sqrt,
  reciprocal,
  exp,
  erf,
  tanh,
  sigmoid,
  swish,
  swiglu,
  hard_sigmoid,
  hard_swish,
  gelu,
  gelu_tanh,
};

/// An elementwise function over rows of contiguous results.
struct Map {
  struct Operand {
    const float* data = nullptr;
    Index row_step = 0;
    bool repeats = true;  ///< One value serves a whole row.
  };

  MapKind kind = MapKind::add;
  std::array<Operand, 3> operands;
  float* out = nullptr;
  Index out_row_step = 0;
  Index rows = 1;
  Index columns = 0;
};

struct RowNorm {
  const float* scale = nullptr;
  const float* bias = nullptr;
  float epsilon = 0;
  bool centered = true;
};

struct Microkernels {
  std::string_view instruction_set;
  Index lanes;
  Index panel_width;  ///< Packed weights must be readable this far past their end.
  void (*product)(const Product&);
  void (*window)(const WindowRun&);
  void (*map)(const Map&);
  float (*sum)(const float* row, Index count);
  void (*accumulate)(const float* row, double* totals, Index count);
  /// softmax(scale * row + mask); `mask` may be null.
  void (*softmax)(const float* row, const float* mask, float scale, float* out, Index count);
  void (*normalize)(const float* row, const RowNorm& norm, float* out, Index count);
};

/// Those that this machine can run, the best first.
[[nodiscard]] std::span<const Microkernels* const> available_microkernels();

}  // namespace fusile::cpu::detail
