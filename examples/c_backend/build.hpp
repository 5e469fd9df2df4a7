#pragma once

#include <filesystem>

#include "fusile/graph/bind.hpp"
#include "fusile/program/program.hpp"

namespace mica {

/// Writes model.c and weights.bin for a program of `Chip`, and runs `cc` with `flags`. The C has a
/// `run_task(index, addresses)`, and a `main` that turns input_I.bin into output_I.bin.
void build(const fusile::Program& program, const std::filesystem::path& folder,
           std::string_view flags);

/// With AddressSanitizer.
[[nodiscard]] std::vector<fusile::Tensor> build_and_run(const fusile::Program& program,
                                                        std::span<const fusile::NamedTensor> inputs,
                                                        const std::filesystem::path& folder);

}  // namespace mica
