#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "fusile/ops/encoded_conv.hpp"

namespace wren {

/// Takes little-endian signed numbers off the front of some bytes.
struct Reader {
  std::span<const std::uint8_t> rest;

  std::int64_t take(std::size_t size) {
    if (rest.size() < size) throw fusile::Error(fusile::ErrorKind::fault, "a block ends too soon");
    std::uint64_t bits = 0;
    for (std::size_t at = 0; at < size; ++at)
      bits |= std::uint64_t{rest[at]} << (64 - (8 * (size - at)));
    rest = rest.subspan(size);
    return static_cast<std::int64_t>(bits) >> (64 - (8 * size));
  }
};

/// A filter is a bias of 4 bytes, a multiplier of 4 and a shift of 1. Its weights follow in eights:
/// a mask of those that are not zero, and then only those.
struct Encoding {
  static constexpr std::string_view name = "wren";
  static constexpr int filters = 4;  // in a block
  static constexpr bool folds_zero_point = true;

  static fusile::EncodedBytes encode(std::span<const fusile::Filter> block) {
    fusile::EncodedBytes bytes;
    bool fits = true;
    const auto put = [&](std::int64_t number, unsigned size) {
      for (unsigned at = 0; at < size; ++at)
        bytes.push_back(static_cast<std::uint8_t>(number >> (8 * at)));
      fits = fits && Reader{std::span(bytes).last(size)}.take(size) == number;
    };
    for (const fusile::Filter& filter : block) {
      put(filter.bias, 4);
      put(filter.scale.multiplier, 4);
      put(filter.scale.shift, 1);
      for (std::size_t at = 0, mask = 0; at < filter.weights.size(); ++at) {
        if (at % 8 == 0) {
          mask = bytes.size();
          bytes.push_back(0);
        }
        if (filter.weights[at] == 0) continue;
        bytes[mask] |= 1U << (at % 8);
        put(filter.weights[at], 1);
      }
    }
    return fits ? bytes : fusile::EncodedBytes();
  }

  static std::vector<fusile::Filter> decode(std::span<const std::uint8_t> bytes, std::size_t count,
                                            std::size_t weights) {
    Reader reader{bytes};
    std::vector<fusile::Filter> block(count);
    for (fusile::Filter& filter : block) {
      filter.bias = reader.take(4);
      filter.scale.multiplier = reader.take(4);
      filter.scale.shift = static_cast<int>(reader.take(1));
      for (std::size_t at = 0, mask = 0; at < weights; ++at, mask >>= 1U) {
        if (at % 8 == 0) mask = reader.take(1);
        filter.weights.push_back(static_cast<std::int16_t>((mask & 1U) != 0 ? reader.take(1) : 0));
      }
    }
    return block;
  }
};

using Conv = fusile::op::EncodedConv<Encoding>;

}  // namespace wren
