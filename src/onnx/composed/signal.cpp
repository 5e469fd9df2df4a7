// Windows, spectrograms and mel filters.
#include <array>
#include <numbers>

#include "families.hpp"

namespace fusile::detail::composed {
namespace {

/// a0 - a1 cos(x) + a2 cos(2x), over one turn.
Terms cosine_window(Composer& c, double a0, double a1, double a2) {
  const Term size = as_index(c.operand(0));
  const Term period = cast(c.integer("periodic", 1) != 0 ? size : size - 1, DType::float32);
  const Term x = cast(iota(size), DType::float32) * (period.number(2 * std::numbers::pi) / period);
  Term window = (node("Cos", {x}) * -a1) + a0;
  if (a2 != 0) window = window + (node("Cos", {x * 2}) * a2);
  return {cast(window, c.dtype("output_datatype", DType::float32))};
}

Terms short_time_transform(Composer& c) {
  // PyTorch leaves out the last axis of a real signal.
  const Term signal = c.operand(0).rank() == 2 ? unsqueeze(c.operand(0), {2}) : c.operand(0, 3);
  const Term step = as_index(c.operand(1));
  const Term window = c.optional(2);
  Term length = c.optional(3) ? as_index(c.operand(3)) : extent(signal, 1);
  if (window) length = extent(c.operand(2, 1), 0);
  const Term starts = node("Range", {c.index(0), extent(signal, 1) - length + 1, step});
  const Term frames = gather(signal, along(starts, 0, 2) + iota(length), 1);
  return {node("DFT", {window ? frames * along(window, 0, 2) : frames},
               {{"onesided", c.integer("onesided", 1)}})};
}

/// Triangles between bins that are evenly spaced in mels, with the rounding of ONNX's definition.
Terms mel_weight_matrix(Composer& c) {
  const auto real = [&](const Term& x) { return cast(x, DType::float64); };
  const auto log_pitch = [&](std::size_t index) {
    return node("Log", {(real(reshape(c.operand(index), {})) / 700) + 1});
  };
  const Term edges = as_index(c.operand(0)) + 2;
  const Term length = as_index(c.operand(1));
  const Term low = log_pitch(3);
  const Term pitches = (real(iota(edges)) * ((log_pitch(4) - low) / real(edges))) + low;
  const Term hertz = (node("Exp", {pitches}) - 1) * 700;
  const Term bins = node("Floor", {hertz * real(length + 1) / real(as_index(c.operand(2)))});
  const Term row = along(real(iota((length / 2) + 1)), 0, 2);
  const Term centre = slice(bins, 0, 1, -1);
  const auto slope = [&](const Term& width) { return node("Max", {width, row.number(1)}); };
  const Term rising = (row - centre) / slope(centre - slice(bins, 0, 0, -2));
  const Term falling = (centre - row) / slope(slice(bins, 0, 2) - centre);
  return {cast(node("Relu", {node("Min", {rising, falling}) + 1}),
               c.dtype("output_datatype", DType::float32))};
}

}  // namespace

Family signal_processing() {
  static constexpr auto all = std::to_array<Named>(
      {{"BlackmanWindow", [](Composer& c) { return cosine_window(c, 0.42, 0.5, 0.08); }},
       {"HammingWindow", [](Composer& c) { return cosine_window(c, 25.0 / 46, 21.0 / 46, 0); }},
       {"HannWindow", [](Composer& c) { return cosine_window(c, 0.5, 0.5, 0); }},
       {"MelWeightMatrix", mel_weight_matrix},
       {"STFT", short_time_transform}});
  return all;
}

}  // namespace fusile::detail::composed
