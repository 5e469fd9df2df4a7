#include "settings.hpp"

#include <algorithm>

#include "console.hpp"
#include "fusile/compile/chip_file.hpp"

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

Target find_target(const std::string& name, std::span<const Target> chips) {
  std::string names;
  for (const Target& target : chips) {
    if (target.name == name) return target;
    names += join_text(target.name, ", ");
  }
  if (name.find_first_of("/.") != std::string::npos) return load_chip(name, chips);
  detail::fail(ErrorKind::bad_argument, "there is no target ", name, "; the targets are ", names,
               reference_target, ", or a file such as chip.json");
}

Target chosen_target(const Settings& settings, const Arguments& arguments) {
  Target target = find_target(settings.plans() ? settings.target : "cpu", settings.chips);
  for (const auto& [name, value] : arguments.traits) set_trait(target, name, value);
  if (target.l2_size == 0 && settings.options.l2_size.value_or(0) != 0) {
    detail::fail(ErrorKind::bad_argument, target.name,
                 " has no L2 to resize; --trait l2_size=SIZE gives it one");
  }
  return detail::overridden(target, settings.options);
}

void check_reference_flags(const Settings& settings, const Arguments& arguments) {
  if (!arguments.traits.empty())
    detail::fail(ErrorKind::bad_argument, "the reference target has no traits");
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
      chips(builtin_targets()),
      options(options_of(arguments)),
      executor{.threads = arguments.threads.value_or(0),
               .instruction_set = arguments.isa,
               .profile = arguments.profile} {
  for (const std::string& range : arguments.ranges) ranges.push_back(parse_dim_range(range));
  for (const std::string& pair : arguments.carried) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string::npos || ranges.empty())
      detail::fail(ErrorKind::bad_argument, "--carry takes OUTPUT=INPUT, and goes with --range");
    carry.emplace_back(pair.substr(0, equals), pair.substr(equals + 1));
  }
  Extensions extensions;
  for (const std::string& path : arguments.plugins) load_plugin(path, extensions);
  ops = std::move(extensions.ops);
  options.tilers = std::move(extensions.tilers);
  own_patterns = std::move(extensions.patterns);
  backends = std::move(extensions.backends);
  for (const Target& chip : extensions.chips) {
    std::erase_if(chips, [&](const Target& known) { return known.name == chip.name; });
    chips.push_back(chip);
    chip_code = [] { return TilerRegistry(); };
  }
  // The cache hashes a plug-in's code, so its tilers need no tag of the user's.
  if (!options.tilers.empty() && options.cache_tag.empty()) options.cache_tag = "plug-ins";

  if (!arguments.isa.empty() && target != "cpu")
    detail::fail(ErrorKind::bad_argument, "--isa is only for the cpu target");
  if (!plans()) check_reference_flags(*this, arguments);
  if (target == "cpu" && !options.cores) options.cores = arguments.threads;
  // Patterns are the same on every target, and a misspelt one is an error on `reference` too.
  const Target chip = chosen_target(*this, arguments);
  chosen_.emplace(chip, detail::default_patterns(options) + own_patterns, options);
  // The switch file may be a pipe, which can be read only once.
  options.disabled = chosen_->options.disabled;
  options.fusion_switch_file.clear();
}

const Compilation& Settings::compilation() const {
  if (!plans())
    detail::fail(ErrorKind::bad_argument, "the reference target has no plan and fuses nothing");
  return *chosen_;
}

}  // namespace fusile::cli
