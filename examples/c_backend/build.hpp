#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "fusile/graph/bind.hpp"
#include "fusile/program/program.hpp"

namespace mica {

/// Runs `cc` on model.c in `folder`, with `flags` as a shell reads them. Throws if it fails.
void compile_c(const std::filesystem::path& folder, std::string_view flags);

/// Generates the program's C in `folder`, builds it with AddressSanitizer, and runs it.
[[nodiscard]] std::vector<fusile::Tensor> build_and_run(const fusile::Program& program,
                                                        std::span<const fusile::NamedTensor> inputs,
                                                        const std::filesystem::path& folder);

}  // namespace mica
