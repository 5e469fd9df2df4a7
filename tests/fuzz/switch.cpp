#include "../../src/compile/switch_file.hpp"
#include "readers.hpp"

namespace fusile::fuzz {

void read_switch(std::string_view bytes) {
  for (const detail::FusionSwitch& entry : detail::read_switch_file(as_file(bytes))) {
    expect(entry.place.starts_with(scratch_folder().native()));
    expect(!entry.name.starts_with(' ') && !entry.name.ends_with(' '));
  }
}

}  // namespace fusile::fuzz
