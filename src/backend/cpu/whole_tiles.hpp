#pragma once

#include "routine.hpp"

// Maps and folds over tiles in any layout, for routines that take several such passes.
namespace fusile::cpu::detail {

/// The first of the worker's `staging` that `map_tile` leaves alone.
inline constexpr std::size_t spare_staging = 4;

inline TensorView number_view(const float& number) {
  return {reinterpret_cast<const std::byte*>(&number), DType::float32, {}, {}};
}

/// An element of a tensor of int32 or int64.
inline Index index_at(const TensorView& indices, Index offset) {
  return indices.dtype == DType::int32
             ? reinterpret_cast<const std::int32_t*>(indices.data)[offset]
             : reinterpret_cast<const std::int64_t*>(indices.data)[offset];
}

/// Room in one of the worker's `staging` for floats of those extents, in that order of axes.
inline MutableTensorView staged(Worker& worker, std::size_t slot, const Extents& extents,
                                const Layout& layout) {
  return float_view(room(worker.staging[slot], element_count(extents)), extents,
                    strides_of(extents, layout));
}

/// The operands are broadcast to the result; a null one is not read.
void map_tile(MapKind kind, const std::array<const TensorView*, 3>& operands,
              const MutableTensorView& y, Worker& worker, float low = -infinity,
              float high = infinity);

/// Takes each element into the total that `total_strides` lead to.
void fold_tile(FoldKind kind, const TensorView& x, double* totals, const Extents& total_strides,
               const Microkernels& kernels);

/// `choose(T())` for the types that models compute and count in, and else nothing.
template <class Choose>
auto for_number_type(DType dtype, const Choose& choose) -> decltype(choose(float{})) {
  if (dtype == DType::float32) return choose(float{});
  if (dtype == DType::int32) return choose(std::int32_t{});
  if (dtype == DType::int64) return choose(std::int64_t{});
  return {};
}

/// `choose(size)`, with the size of an element as a constant.
auto for_element_size(DType dtype, const auto& choose) {
  switch (size_of(dtype)) {
    case 1: return choose(std::integral_constant<Bytes, 1>());
    case 2: return choose(std::integral_constant<Bytes, 2>());
    case 4: return choose(std::integral_constant<Bytes, 4>());
    default: return choose(std::integral_constant<Bytes, 8>());
  }
}

}  // namespace fusile::cpu::detail
