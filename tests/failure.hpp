#pragma once

#include <string>

#include "fusile/support/error.hpp"

namespace fusile::test {

/// The message of the `Error` that `work` throws, if it is of `kind`; else a note that no test
/// expects.
std::string failure(ErrorKind kind, const auto& work) {
  try {
    (void)work();
  } catch (const Error& error) {
    return error.kind() == kind ? error.what() : "(an error of another kind)";
  }
  return "(no error)";
}

}  // namespace fusile::test
