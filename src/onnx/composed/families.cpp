#include "families.hpp"

namespace fusile::detail::composed {

Composer::Composition composition_of(std::string_view domain, std::string_view op) {
  const auto find_in = [&](std::initializer_list<Family> families) -> Composer::Composition {
    for (const Family family : families) {
      for (const Named& row : family) {
        if (row.op == op) return row.composition;
      }
    }
    return nullptr;
  };
  if (domain == "com.microsoft") {
    return find_in({contrib_layers(), contrib_attention(), contrib_quantized()});
  }
  if (!domain.empty()) return nullptr;
  return find_in({recurrences(), signal_processing(), rearrangements(), random_draws(),
                  sequence_operators(), runtime_extras()});
}

}  // namespace fusile::detail::composed
