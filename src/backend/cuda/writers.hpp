#pragma once

#include <optional>

#include "dataflow.hpp"
#include "source.hpp"

// The forms of kernel. All but the last give nothing for a task that is not of their kind.
namespace fusile::cuda::detail {

/// A product or convolution with its prologue and epilogue, through tiles in shared memory.
[[nodiscard]] std::optional<KernelSource> write_product(const Dataflow& flow);
/// Attention in 16 bits, on the tensor cores.
[[nodiscard]] std::optional<KernelSource> write_attention(const Dataflow& flow);
/// Any task, by its tile program's blocks and tiles.
[[nodiscard]] KernelSource write_blocks(const Dataflow& flow);

/// The queries that each block of `write_attention` takes, if it serves these operands.
[[nodiscard]] std::optional<std::int64_t> attention_rows(DType dtype, const Extents& queries,
                                                         const Extents& values, int cores);

}  // namespace fusile::cuda::detail
