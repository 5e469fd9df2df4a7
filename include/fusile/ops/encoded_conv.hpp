#pragma once

#include <concepts>
#include <cstdint>
#include <span>
#include <vector>

#include "fusile/ops/detail/window.hpp"
#include "fusile/ops/requantize.hpp"

// A quantised convolution whose constants are the very bytes that a chip reads.
namespace fusile {

/// All that a chip needs to make one channel of a convolution's result.
struct Filter {
  std::vector<std::int16_t> weights;  ///< [channels, kernel...], less their zero point.
  std::int64_t bias = 0;
  FixedPoint scale;  ///< With the chip's `multiplier_bits`.

  friend bool operator==(const Filter&, const Filter&) = default;
};

using EncodedBytes = std::vector<std::uint8_t>;

/// How a chip wants its filters: in blocks of `filters`, of which the last may have fewer.
///
/// `encode` gives a block's bytes, as many as it likes, or none for filters that it cannot hold.
/// `decode` is given those with zeros after them, and how many filters and weights in each to find.
/// With `folds_zero_point`, a bias has the input's zero point times the filter's weights taken off,
/// for a chip that multiplies the input as it is, and pads it with that zero point.
template <class E>
concept WeightEncoding = requires(std::span<const Filter> block,
                                  std::span<const std::uint8_t> bytes, std::size_t count) {
  { E::name } -> std::convertible_to<std::string_view>;
  { E::filters } -> std::convertible_to<std::int64_t>;
  requires E::filters > 0;
  { E::folds_zero_point } -> std::convertible_to<bool>;
  { E::encode(block) } -> std::same_as<EncodedBytes>;
  { E::decode(bytes, count, count) } -> std::same_as<std::vector<Filter>>;
};

namespace detail::kit {

/// An encoding, erased.
struct Codec {
  std::int64_t filters;
  bool folds_zero_point;
  EncodedBytes (*encode)(std::span<const Filter>);
  std::vector<Filter> (*decode)(std::span<const std::uint8_t>, std::size_t, std::size_t);

  [[nodiscard]] TensorTypes infer(const Signature& node) const;
  [[nodiscard]] IndexMap index_map(const Signature& node) const;
  void convolve(const Call& call, const Requantization& how) const;
};

template <WeightEncoding E>
inline constexpr Codec codec_of{E::filters, E::folds_zero_point, E::encode, E::decode};

}  // namespace detail::kit

namespace op {

/// Row `i` of `blocks` is block `i` of the filters, as int8, with zeros up to the longest block's
/// length. A tile reads all the input channels of its filters.
template <WeightEncoding E>
struct EncodedConv {
  static constexpr std::string_view domain = E::name;
  static constexpr std::string_view name = "EncodedConv";
  static constexpr std::array operands{operand("x"), operand("blocks")};
  static constexpr auto attributes = kit::window_attributes(
      attribute("group", 1), attribute("filters", AttributeKind::integer),
      attribute("x_zero_point", 0), attribute("y_zero_point", 0),
      attribute("output_dtype", AttributeKind::integer), attribute("rounds_once", 0));
  static constexpr OpClass op_class = OpClass::contraction;

  static void normalize(const Signature& node, Attributes& given) {
    kit::require_rank(node, 0, 3, any_number);
    kit::Window::normalize(given, node.shape(0));
  }
  static TensorTypes infer(const Signature& node) { return kit::codec_of<E>.infer(node); }
  static kit::MaybeMap index_map(const Signature& node, kit::Results /*results*/) {
    return kit::codec_of<E>.index_map(node);
  }
  /// In multiply-adds.
  static double work(const Signature& node, kit::Results results) {
    const fusile::Shape kernel = to_shape(node.attributes.integers("kernel_shape"));
    return kit::size_for_work(results[0].shape) * kit::size_for_work({node.shape(0)[1]}) *
           kit::size_for_work(kernel) / static_cast<double>(node.attributes.integer("group"));
  }
  static void evaluate(const Call& call) { kit::codec_of<E>.convolve(call, {}); }
  static void finish_as(const Call& call, const TensorView& /*none*/, const Requantization& how) {
    kit::codec_of<E>.convolve(call, how);
  }
};

}  // namespace op
}  // namespace fusile
