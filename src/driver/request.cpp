#include "request.hpp"

#include "fusile/compile/detail/spelling.hpp"
#include "fusile/support/error.hpp"

namespace fusile::driver {

void set(Request& request, std::string_view name, std::string_view value) {
  constexpr std::string_view trait = "trait.";
  if (name == "target") {
    request.target = value;
  } else if (name == "threads") {
    const auto count = detail::parse_count(value);
    if (!count || *count > most_threads) {
      detail::fail(ErrorKind::bad_argument, "threads must be 0 to ", most_threads, ", not ",
                   detail::printable(value));
    }
    request.threads = *count == 0 ? std::nullopt : std::optional(static_cast<int>(*count));
  } else if (name == "isa") {
    request.isa = value;
  } else if (name == "emulate") {
    request.emulate = value != "off";
    request.schedule = value == "on" || value == "off" ? "" : value;
  } else if (name == "plugin") {
    request.plugins.emplace_back(value);
  } else if (name == "range") {
    request.ranges.emplace_back(value);
  } else if (name == "carry") {
    request.carried.emplace_back(value);
  } else if (name.starts_with(trait)) {
    request.traits.emplace_back(name.substr(trait.size()), value);
  } else {
    request.options.emplace_back(name, value);
  }
}

}  // namespace fusile::driver
