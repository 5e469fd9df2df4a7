#pragma once

#include <string_view>
#include <vector>

#include "fusile/graph/op_info.hpp"
#include "fusile/support/bytes.hpp"

namespace fusile::cpu {

/// This machine, as far as the system tells.
struct Machine {
  int threads = 1;  ///< Those that the process may use.
  Bytes private_cache = 512_KiB;
  Bytes shared_cache = 8_MiB;
  int vector_bytes = 16;
};

[[nodiscard]] Machine detect_machine();

/// The instruction sets that were compiled and that this machine has, the best first.
[[nodiscard]] std::vector<std::string_view> instruction_sets();

/// Whether there is a tuned kernel for the node. The rest run as host tasks.
[[nodiscard]] bool supports(const OpInfo& op, const Signature& node);

}  // namespace fusile::cpu
