#pragma once

#include <filesystem>

#include "fusile/graph/op_set.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/program/program.hpp"

// docs/program-format.md describes the format.
namespace fusile {

/// Writes the program and its weights, which are evaluated one at a time. The file appears whole
/// or not at all.
void save_program(const std::filesystem::path& path, const Program& program);

/// Whether the file is meant to be a program, by its name or by its first or last bytes. It may
/// still be damaged.
[[nodiscard]] bool is_program_file(const std::filesystem::path& path);

/// Reads the file, verifies its checksum, and checks that its tasks stay within their memory. The
/// program then needs the file no more.
///
/// Throws `bad_file`, or `unsupported` for operators that `ops` lacks and for what a later release
/// has added. The target's functions are not stored, and come back null for any chip but the CPU.
[[nodiscard]] Program load_program(const std::filesystem::path& path,
                                   const OpSet& ops = builtin_ops());

}  // namespace fusile
