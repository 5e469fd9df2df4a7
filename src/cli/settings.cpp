#include "settings.hpp"

#include <algorithm>

#include "console.hpp"
#include "fusile/compile/plugin.hpp"

namespace fusile::cli {
namespace {

CompileOptions options_of(const Arguments& arguments) {
  CompileOptions options{.on_warning = [](std::string_view message) {
    print_message(join_text("warning: ", message));
  }};
  for (const auto& [name, value] : arguments.options) set_option(options, name, value);
  const auto gives = [&](std::string_view flag) {
    return std::any_of(arguments.options.begin(), arguments.options.end(),
                       [&](const auto& option) { return option.first == flag; });
  };
  if (gives("--debug-dir") && !gives("--debug-level") && options.debug_level == 0)
    options.debug_level = 3;
  if (gives("--cache-mode") && options.cache_mode != CacheMode::off && options.cache_dir.empty())
    detail::fail(ErrorKind::bad_argument, "--cache-mode needs --cache-dir");
  if (!options.implementation_operators.empty() &&
      options.implementation != Implementation::high_precision)
    detail::warn(options,
                 "the listed operators have their high-performance implementations anyway");
  return options;
}

void check_target_name(const std::string& name) {
  std::string names;
  for (const Target& target : builtin_targets()) {
    if (target.name == name) return;
    names += join_text(target.name, ", ");
  }
  detail::fail(ErrorKind::bad_argument, "there is no target ", name, "; the targets are ", names,
               reference_target);
}

void check_reference_flags(const Settings& settings) {
  const CompileOptions& options = settings.options;
  if (options.cores || options.ub_size || options.l2_size || !settings.ranges.empty()) {
    detail::fail(
        ErrorKind::bad_argument,
        "--cores, --ub, --l2 and --range change a plan, and the reference target has none");
  }
  if (options.precision != Precision::keep || options.auto_tune || options.debug_level > 0 ||
      !options.wide_operators.empty() || !options.implementation_operators.empty())
    detail::warn(options, "the reference target has no plan to narrow, tune or write out");
}

}  // namespace

Settings::Settings(const Arguments& arguments)
    : target(arguments.target.value_or("cpu")),
      options(options_of(arguments)),
      executor{.threads = arguments.threads.value_or(0),
               .instruction_set = arguments.isa,
               .profile = arguments.profile} {
  for (const std::string& range : arguments.ranges) ranges.push_back(parse_dim_range(range));
  Extensions extensions;
  for (const std::string& path : arguments.plugins) load_plugin(path, extensions);
  ops = std::move(extensions.ops);
  options.tilers = std::move(extensions.tilers);
  // The cache hashes a plug-in's code, so its tilers need no tag of the user's.
  if (!options.tilers.empty() && options.cache_tag.empty()) options.cache_tag = "plug-ins";

  if (!arguments.isa.empty() && target != "cpu")
    detail::fail(ErrorKind::bad_argument, "--isa is only for the cpu target");
  if (plans()) {
    check_target_name(target);
  } else {
    check_reference_flags(*this);
  }
  if (target == "cpu" && !options.cores) options.cores = arguments.threads;
  // Patterns are the same on every target, and a misspelt one is an error on `reference` too.
  chosen_ = detail::builtin_compilation(plans() ? target : "cpu", options);
  // The switch file may be a pipe, which can be read only once.
  options.disabled = chosen_->options.disabled;
  options.fusion_switch_file.clear();
}

const detail::Compilation& Settings::compilation() const {
  if (!plans())
    detail::fail(ErrorKind::bad_argument, "the reference target has no plan and fuses nothing");
  return *chosen_;
}

}  // namespace fusile::cli
