#pragma once

#include "../driver/settings.hpp"
#include "arguments.hpp"
#include "console.hpp"

namespace fusile::cli {

using driver::reference_target;

/// With warnings on standard error.
struct Settings : driver::Settings {
  explicit Settings(const Arguments& arguments)
      : driver::Settings(*checked(arguments), [](std::string_view message) {
          print_message(join_text("warning: ", message));
        }) {}

 private:
  static const Arguments* checked(const Arguments& arguments) {
    if (!arguments.carried.empty() && arguments.ranges.empty())
      detail::fail(ErrorKind::bad_argument, "--carry takes OUTPUT=INPUT, and goes with --range");
    return &arguments;
  }
};

}  // namespace fusile::cli
