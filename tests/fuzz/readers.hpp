#pragma once

#include <filesystem>
#include <source_location>
#include <stdexcept>
#include <string>
#include <string_view>

#include "fusile/support/error.hpp"

// Each gives `bytes` to one of fusile's readers and puts the result to use. It may return or throw
// an `Error`; anything else is a fault of the library.
namespace fusile::fuzz {

void read_csv(std::string_view bytes);
void read_switch(std::string_view bytes);
/// A NumPy array or a `TensorProto`.
void read_npy(std::string_view bytes);
void read_onnx(std::string_view bytes);
void read_tflite(std::string_view bytes);
/// Repairs the checksums first, so that a mutation reaches the decoder.
void read_program(std::string_view bytes);

inline void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  throw std::logic_error(detail::join_text(where.file_name(), ':', where.line(), " does not hold"));
}

/// Runs `work`, which has no reason to throw.
auto surely(const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw std::logic_error(error.what());
  }
}

/// The message with which `reader` refuses `bytes`, or "" if it takes them.
std::string refusal_by(void (*reader)(std::string_view), std::string_view bytes);

/// A folder that lasts as long as the process. `weights.bin` in it holds 256 bytes.
const std::filesystem::path& scratch_folder();

/// A path in that folder, from which `bytes` can be read once. It is a pipe, whose contents go to
/// the heap: AddressSanitizer would not notice a read past the end of a mapped file.
std::filesystem::path as_file(std::string_view bytes);

}  // namespace fusile::fuzz
