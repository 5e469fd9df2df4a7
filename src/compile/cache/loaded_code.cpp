#include "loaded_code.hpp"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>

#include "fusile/support/text.hpp"

namespace fusile::detail {
namespace {

std::string_view build_id_in(std::string_view notes, std::size_t alignment) {
  const auto padded = [&](std::size_t size) {
    return (size + alignment - 1) / alignment * alignment;
  };
  for (ElfW(Nhdr) note; notes.size() >= sizeof note;) {
    std::memcpy(&note, notes.data(), sizeof note);
    const std::size_t start = padded(sizeof note + note.n_namesz);
    if (start > notes.size()) break;
    if (note.n_type == NT_GNU_BUILD_ID && notes.substr(sizeof note).starts_with("GNU"))
      return notes.substr(start, note.n_descsz);
    notes.remove_prefix(std::min(notes.size(), padded(start + note.n_descsz)));
  }
  return {};
}

/// For a module that was linked without a build id.
std::string file_stamp(const char* name) {
  struct stat status{};
  if (stat(*name != '\0' ? name : "/proc/self/exe", &status) != 0) return {};
  return join_text(name, ' ', status.st_ino, ' ', status.st_size, ' ', status.st_ctim.tv_sec, '.',
                   status.st_ctim.tv_nsec);
}

}  // namespace

LoadedCode::LoadedCode() {
  const auto add = [](dl_phdr_info* info, std::size_t /*size*/, void* list) {
    Module& module = static_cast<std::vector<Module>*>(list)->emplace_back();
    for (const ElfW(Phdr) & segment : std::span(info->dlpi_phdr, info->dlpi_phnum)) {
      const std::uintptr_t start = info->dlpi_addr + segment.p_vaddr;
      if (segment.p_type == PT_LOAD) {
        module.begin = std::min(module.begin, start);
        module.end = std::max<std::uintptr_t>(module.end, start + segment.p_memsz);
      } else if (segment.p_type == PT_NOTE && module.identifier.empty()) {
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
        const std::string_view notes(reinterpret_cast<const char*>(start), segment.p_memsz);
        module.identifier = build_id_in(notes, std::max<std::size_t>(segment.p_align, 4));
      }
    }
    if (module.identifier.empty()) module.identifier = file_stamp(info->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(add, &modules_);
}

std::optional<std::string> LoadedCode::locate(const void* address) const {
  const auto place = reinterpret_cast<std::uintptr_t>(address);
  for (const Module& module : modules_) {
    if (place >= module.begin && place < module.end && !module.identifier.empty())
      return join_text(module.identifier, '+', place - module.begin);
  }
  return std::nullopt;
}

std::vector<std::string> LoadedCode::all() const {
  std::vector<std::string> identifiers;
  identifiers.reserve(modules_.size());
  for (const Module& module : modules_) identifiers.push_back(module.identifier);
  std::sort(identifiers.begin(), identifiers.end());
  return identifiers;
}

}  // namespace fusile::detail
