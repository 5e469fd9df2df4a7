#include "fusile/compile/plugin.hpp"

#include <dlfcn.h>

#include <memory>
#include <utility>

#include "../../support/file.hpp"

namespace fusile {

static_assert(std::string_view(version) == FUSILE_VERSION, "version.hpp and meson.build disagree");

void load_plugin(const std::filesystem::path& path, Extensions& extensions) {
  constexpr const char* entry_point = "fusile_plugin_v1";
  if (const detail::OpenFile file(path); file.size() < 4 || file.part(0, 4) != "\177ELF")
    detail::fail_file(path, "is not a shared library");
  // With a slash in it, the path is not searched for.
  const std::filesystem::path exact = path.has_parent_path() ? path : "." / path;
  std::unique_ptr<void, int (*)(void*)> library(dlopen(exact.c_str(), RTLD_NOW | RTLD_LOCAL),
                                                dlclose);
  if (library == nullptr)
    detail::fail_file(path, "cannot be loaded: ", detail::printable(dlerror()));
  const auto describe =
      reinterpret_cast<const detail::PluginEntry* (*)()>(dlsym(library.get(), entry_point));
  const detail::PluginEntry* entry = describe != nullptr ? describe() : nullptr;
  if (entry == nullptr) {
    detail::fail_file(path, "is not a fusile plug-in: it lacks the symbol ", entry_point,
                      ", which FUSILE_PLUGIN defines");
  }
  const std::string name = detail::printable(path.native());
  if (std::string_view(entry->version) != version) {
    detail::fail(ErrorKind::unsupported, name, ": was built for fusile ",
                 detail::printable(entry->version), "; build it again for ", version);
  }
  if (entry->layout != detail::plugin_layout()) {
    detail::fail(ErrorKind::unsupported, name,
                 ": was built with other headers or another standard library than this fusile");
  }
  // Graphs and programs point into it for as long as they live, and so may what it throws.
  [[maybe_unused]] const void* const kept = library.release();
  Extensions extended = extensions;
  entry->extend(extended);
  extensions = std::move(extended);
}

}  // namespace fusile
