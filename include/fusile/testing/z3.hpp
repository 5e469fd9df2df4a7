#pragma once

#include <z3.h>

#include <memory>
#include <string>
#include <type_traits>

namespace fusile::testing {

/// A `Solver` for `prove_rule`. Nothing else in fusile needs Z3: link `-lz3` where you include
/// this.
[[nodiscard]] inline std::string ask_z3(const std::string& query) {
  const auto context = [] {
    Z3_config config = Z3_mk_config();
    // Some of its methods are slow to count their steps.
    Z3_set_param_value(config, "timeout", "60000");
    std::unique_ptr<std::remove_pointer_t<Z3_context>, void (*)(Z3_context)> made(
        Z3_mk_context(config), Z3_del_context);
    Z3_del_config(config);
    return made;
  }();
  // Errors are then part of the answer, and do not end the program.
  Z3_set_error_handler(context.get(), nullptr);
  return Z3_eval_smtlib2_string(context.get(), query.c_str());
}

}  // namespace fusile::testing
