#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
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

/// In a program that is built without exceptions, all that can be done is to say why it ends.
[[noreturn, gnu::cold]] inline void fail_with(const Error& error) {
#ifdef __cpp_exceptions
  throw error;
#else
  std::fprintf(stderr, "fusile: %s\n", error.what());
  std::abort();
#endif
}

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const Parts&... parts) {
  fail_with(Error(kind, join_text(parts...)));
}

/// Runs `work`. For any `Error`, fails with what `restate` makes of it.
decltype(auto) restating([[maybe_unused]] const auto& restate, const auto& work) {
#ifdef __cpp_exceptions
  try {
    return work();
  } catch (const Error& error) {
    fail_with(restate(error));
  }
#else
  return work();
#endif
}

/// Runs `work`, and blames `node()` for any error that does not name a node yet.
decltype(auto) blaming(const auto& node, const auto& work) {
  const auto blamed = [&](const Error& error) {
    return error.node().empty() ? Error(error.kind(), error.what(), std::string(node())) : error;
  };
  return restating(blamed, work);
}

}  // namespace detail
}  // namespace fusile
