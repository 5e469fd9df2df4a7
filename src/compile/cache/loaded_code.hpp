#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace fusile::detail {

/// The executable and the shared libraries of this process. Code cannot be hashed, but the linker
/// has given each of these an identifier that changes whenever its code does.
class LoadedCode {
 public:
  LoadedCode();

  /// Names a function or a static object by its module and its place there, so that every run of
  /// the same build agrees. Gives nothing for any other address.
  [[nodiscard]] std::optional<std::string> locate(const void* address) const;
  /// The identifiers of all the modules, sorted.
  [[nodiscard]] std::vector<std::string> all() const;

 private:
  struct Module {
    std::string identifier;  ///< Empty if there is no telling.
    std::uintptr_t begin = UINTPTR_MAX;
    std::uintptr_t end = 0;
  };

  std::vector<Module> modules_;
};

}  // namespace fusile::detail
