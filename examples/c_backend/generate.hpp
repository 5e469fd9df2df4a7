#pragma once

#include <filesystem>
#include <string>

#include "fusile/program/program.hpp"

namespace mica {

/// C11 for a program compiled for `Chip`, which includes "steps.h". Its `run_task(index,
/// addresses)` runs one task. Its `main` reads weights.bin and input_I.bin, and writes
/// output_I.bin.
///
/// Throws if a task has fallen back to the host.
[[nodiscard]] std::string generate_c(const fusile::Program& program);

/// Writes model.c and weights.bin into `folder`.
void write_project(const fusile::Program& program, const std::filesystem::path& folder);

void write_file(const std::filesystem::path& path, std::span<const std::byte> bytes);

}  // namespace mica
