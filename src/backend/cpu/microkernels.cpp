// Highway compiles this file once for each instruction set.
#include "microkernels.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>
#include <vector>

// SSSE3 is not worth its build time, and SVE's vectors cannot be kept in arrays.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "microkernels.cpp"
#include <hwy/foreach_target.h>
// This must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fusile::cpu::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Each of these is included once for each instruction set, so none has a guard.
#include "simd/math.inc"
// The rest use math.inc.
#include "simd/depthwise.inc"
#include "simd/integer.inc"
#include "simd/map.inc"
#include "simd/packed.inc"
#include "simd/product.inc"
#include "simd/rows.inc"
#include "simd/window.inc"
#include "simd/winograd.inc"
#include "simd/winograd_pairs.inc"

const Microkernels& table() {
  static const Microkernels kernels{hwy::TargetName(HWY_TARGET),
                                    lanes,
                                    panel_width,
                                    product,
                                    product_across,
                                    {4, winograd_input, winograd_filter, winograd_output},
                                    {2, pairs_input, pairs_filter, pairs_output},
                                    depthwise,
                                    window,
                                    blend,
                                    map,
                                    sum,
                                    accumulate,
                                    softmax,
                                    weigh_scores,
                                    normalize,
                                    rotate,
                                    rotate_pairs,
                                    widen,
                                    dequantize,
                                    quantize,
                                    requantize,
                                    nibble_product,
                                    dequantize_nibbles};
  return kernels;
}

}  // namespace
}  // namespace fusile::cpu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fusile::cpu::detail {

std::span<const Microkernels* const> available_microkernels() {
  static const std::vector<const Microkernels*> available = [] {
    using Table = const Microkernels& (*)();
    const std::array<std::pair<std::int64_t, Table>, 5> compiled{
        {{HWY_AVX3, HWY_CHOOSE_AVX3(table)},
         {HWY_AVX2, HWY_CHOOSE_AVX2(table)},
         {HWY_SSE4, HWY_CHOOSE_SSE4(table)},
         {HWY_NEON, HWY_CHOOSE_NEON(table)},
         {HWY_STATIC_TARGET, HWY_STATIC_DISPATCH(table)}}};
    std::vector<const Microkernels*> found;
    for (const auto& [target, get] : compiled) {
      const bool runs = target == HWY_STATIC_TARGET || (hwy::SupportedTargets() & target) != 0;
      if (get != nullptr && runs && (found.empty() || found.back() != &get()))
        found.push_back(&get());
    }
    return found;
  }();
  return available;
}

}  // namespace fusile::cpu::detail
#endif
