#include "settings.hpp"

#include <algorithm>

#include "../compile/chip_json.hpp"
#include "fusile/compile/detail/spelling.hpp"
#include "fusile/hardware/cuda.hpp"
#include "fusile/runtime/program_file.hpp"

namespace fusile::driver {
namespace {

CompileOptions options_of(const Request& request, WarningHandler on_warning) {
  CompileOptions options{.on_warning = std::move(on_warning)};
  for (const auto& [name, value] : request.options) set_option(options, name, value);
  const auto gives = [&](std::string_view flag) {
    return std::any_of(request.options.begin(), request.options.end(),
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

Emulation emulation_of(const Request& request) {
  if (!request.emulate && !request.schedule.empty())
    detail::fail(ErrorKind::bad_argument, "--schedule goes with --emulate");
  if (!request.emulate) return Emulation::none;
  if (request.schedule.empty() || request.schedule == "late") return Emulation::late;
  if (request.schedule == "early") return Emulation::early;
  detail::fail(ErrorKind::bad_argument, "the emulator's schedules are late and early, not ",
               detail::printable(request.schedule));
}

Target chosen_target(const Settings& settings, const Request& request) {
  Target target = find_target(settings.plans() ? settings.target : "cpu", settings.chips);
  if (!request.isa.empty() && target.runner == &cuda::runner) {
    cuda::set_architecture(target, request.isa);
  } else if (!request.isa.empty() && settings.target != "cpu") {
    detail::fail(ErrorKind::bad_argument, "--isa is only for the cpu and cuda targets");
  }
  for (const auto& [name, value] : request.traits) set_trait(target, name, value);
  if (target.l2_size == 0 && settings.options.l2_size.value_or(0) != 0) {
    detail::fail(ErrorKind::bad_argument, target.name,
                 " has no L2 to resize; --trait l2_size=SIZE gives it one");
  }
  return detail::overridden(target, settings.options);
}

void check_reference_flags(const Settings& settings, const Request& request) {
  if (!request.traits.empty())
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

std::vector<Target> chips_with(const Extensions& extensions) {
  std::vector<Target> chips = builtin_targets();
  chips.push_back(target_of<hardware::Cuda>);
  for (const Target& chip : extensions.chips) {
    std::erase_if(chips, [&](const Target& known) { return known.name == chip.name; });
    chips.push_back(chip);
  }
  // It is the simulator that calls a backend's kernels.
  for (Target& chip : chips) {
    if (extensions.backends.contains(chip.name)) chip.runner = nullptr;
  }
  return chips;
}

Target find_target(const std::string& name, std::span<const Target> chips) {
  std::string names;
  for (Target target : chips) {
    // Asking the driver takes time, so only the one that is named is detected.
    if (target.name == name && target.runner == &cuda::runner) hardware::Cuda::detect(target);
    if (target.name == name) return target;
    names += detail::join_text(target.name, ", ");
  }
  if (detail::stripped(name).starts_with('{')) {
    const auto restated = [](const Error& error) {
      return Error(ErrorKind::bad_argument, detail::join_text("the chip's JSON: ", error.what()));
    };
    return detail::restating(restated, [&] { return detail::parse_chip(name, chips); });
  }
  if (name.find_first_of("/.") != std::string::npos) return load_chip(name, chips);
  detail::fail(ErrorKind::bad_argument, "there is no target ", name, "; the targets are ", names,
               reference_target, ", or a file such as chip.json");
}

BackendFactory backend_for(const Target& target, const decltype(Extensions::backends)& backends) {
  const auto found = backends.find(target.name);
  return found != backends.end() ? found->second : nullptr;
}

Program open_program(const std::filesystem::path& path, const OpSet& ops,
                     std::span<const Target> chips) {
  Program program = with_planner(load_program(path, ops));
  const auto chip = std::ranges::find(chips, program.target().name, &Target::name);
  if (chip == chips.end() || program.target().runner != nullptr) return program;
  detail::ProgramParts parts = program.parts();
  parts.target.runner = chip->runner;
  return Program(std::move(parts));
}

detail::ChipCode chip_code_of(const Extensions& extensions) {
  if (extensions.chips.empty()) return nullptr;
  return [] { return TilerRegistry(); };
}

Settings::Settings(const Request& request, WarningHandler on_warning, Extensions extensions)
    : target(request.target.value_or("cpu")),
      options(options_of(request, std::move(on_warning))),
      executor{.threads = request.threads.value_or(0),
               .instruction_set = request.isa,
               .profile = request.profile,
               .emulation = emulation_of(request),
               .cache_dir = options.cache_mode != CacheMode::off ? options.cache_dir : ""} {
  for (const std::string& range : request.ranges) ranges.push_back(parse_dim_range(range));
  for (const std::string& pair : request.carried) {
    const std::size_t equals = pair.find('=');
    if (equals == std::string::npos)
      detail::fail(ErrorKind::bad_argument, "--carry takes OUTPUT=INPUT");
    carry.emplace_back(pair.substr(0, equals), pair.substr(equals + 1));
  }
  for (const std::string& path : request.plugins) load_plugin(path, extensions);
  chips = chips_with(extensions);
  chip_code = chip_code_of(extensions);
  ops = std::move(extensions.ops);
  options.tilers = std::move(extensions.tilers);
  own_patterns = std::move(extensions.patterns);
  backends = std::move(extensions.backends);
  // The cache hashes a plug-in's code, so its tilers need no tag of the user's.
  if (!options.tilers.empty() && options.cache_tag.empty()) options.cache_tag = "plug-ins";

  if (!plans()) check_reference_flags(*this, request);
  if (target == "cpu" && !options.cores) options.cores = request.threads;
  // Patterns are the same on every target, and a misspelt one is an error on `reference` too.
  const Target chip = chosen_target(*this, request);
  chosen_.emplace(chip, detail::default_patterns(options) + own_patterns, options);
  // The switch file may be a pipe, which can be read only once.
  options.disabled = chosen_->options.disabled;
  options.fusion_switch_file.clear();
}

RunOptions Settings::executor_for(const Target& chip) const {
  RunOptions chosen = executor;
  chosen.kernels = backend_for(chip, backends);
  return chosen;
}

const Compilation& Settings::compilation() const {
  if (!plans())
    detail::fail(ErrorKind::bad_argument, "the reference target has no plan and fuses nothing");
  return *chosen_;
}

}  // namespace fusile::driver
