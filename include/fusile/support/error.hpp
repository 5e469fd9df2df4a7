#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

#include "fusile/support/text.hpp"

namespace fusile {

enum class ErrorKind : std::uint8_t {
  bad_argument,  ///< A call, an option or an input tensor is wrong.
  bad_file,      ///< A file is missing, damaged or not what it should be.
  bad_graph,     ///< A graph breaks the rules of its operators.
  bad_rule,      ///< A rule set loops, or a rule builds something invalid.
  unsupported,   ///< A valid graph needs something that fusile or the target lacks.
  does_not_fit,  ///< No plan fits the target's memories.
  fault,         ///< A program broke the rules of the machine that ran it.
};

/// The one exception type that fusile throws. `what()` names the node, if any, and the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& cause, std::string node = {})
      : std::runtime_error(node.empty() ? cause : "node " + node + ": " + cause),
        kind_(kind),
        node_(std::move(node)) {}

  [[nodiscard]] ErrorKind kind() const noexcept { return kind_; }
  /// Empty when no single node is at fault.
  [[nodiscard]] const std::string& node() const noexcept { return node_; }

 private:
  ErrorKind kind_;
  std::string node_;
};

namespace detail {

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, join_text(parts...));
}

/// Runs `work`, and blames `node()` for any error that does not name a node yet.
decltype(auto) blaming(const auto& node, const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (!error.node().empty()) throw;
    throw Error(error.kind(), error.what(), std::string(node()));
  }
}

}  // namespace detail
}  // namespace fusile
