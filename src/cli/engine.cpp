#include "engine.hpp"

#include <range/v3/algorithm/all_of.hpp>
#include <utility>

#include "../support/file.hpp"
#include "console.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/runtime/program_file.hpp"

namespace fusile::cli {
namespace {

/// Only inputs that override an initializer are settled once and for all shapes.
Compilation compilation_for_ranges(const Settings& settings, const LoadedModel& model) {
  Compilation chosen = settings.compilation();
  CompileOptions& options = chosen.options;
  if (settings.backends.contains(chosen.target.name))
    detail::fail(ErrorKind::bad_argument, "a plug-in's backend takes one shape, and no --range");
  const detail::InputsByName inputs(model.graph);
  for (const auto& [name, tensor] : model.bindings.inputs) {
    if (model.graph.fallback(inputs.at(name)) != nullptr)
      options.bindings.shapes.emplace_back(name, tensor.extents());
  }
  return chosen;
}

bool is_cached(const CompileOptions& options) {
  return options.cache_mode != CacheMode::off && !options.cache_dir.empty();
}

Job open_program_job(const Arguments& arguments, const Settings& settings, bool runs) {
  detail::keep_outputs_as_private_as(arguments.model);
  const Stopwatch opening;
  const Program program = with_planner(load_program(arguments.model, settings.ops));
  const double opened_ms = opening.milliseconds();
  check_program_flags(arguments, settings, program);
  std::vector<NamedTensor> inputs = read_inputs(arguments, program);
  Bindings sizes{.dims = arguments.dims};
  for (const auto& [name, extents] : arguments.shapes)
    sizes.shapes.emplace_back(name, Extents(extents.begin(), extents.end()));
  return {Engine(settings, program, opened_ms, runs), std::move(inputs), false, std::move(sizes)};
}

Job open_model_job(const Arguments& arguments, const Settings& settings, bool runs) {
  LoadedModel model = load_model(arguments, settings);
  const bool none_given = model.bindings.inputs.empty();
  if (settings.ranges.empty()) {
    if (runs) complete_inputs(model);
    require_bound_inputs(model.graph);
  }
  const bool seeded = none_given && !model.bindings.inputs.empty();
  return {Engine(settings, model, runs, !runs && !arguments.output.empty()),
          std::move(model.bindings.inputs),
          seeded,
          {.dims = model.bindings.dims, .shapes = model.bindings.shapes}};
}

}  // namespace

Engine::Engine(const Settings& settings, const LoadedModel& model, bool runs, bool saved) {
  const Stopwatch stopwatch;
  const auto elapsed = [&] { return model.milliseconds + stopwatch.milliseconds(); };
  if (!settings.plans()) {
    plan_ms_ = elapsed();
    backend_ = model.graph;
  } else if (!settings.ranges.empty() && (saved || is_cached(settings.options))) {
    const ShapeRanges shapes = settings.shapes();
    const CachedProgram compiled =
        detail::plan_cached(model.graph, compilation_for_ranges(settings, model),
                            settings.chip_code, {}, settings.ops, &shapes);
    plan_ms_ = elapsed();
    cache_ = compiled.outcome;
    take(compiled.program, settings.executor, runs);
  } else if (!settings.ranges.empty()) {
    const GenericProgram generic(model.graph, settings.shapes(),
                                 compilation_for_ranges(settings, model));
    const Program first =
        generic.needs_flow() ? generic.program() : generic.specialize(model.bindings);
    plan_ms_ = elapsed();
    if (runs) {
      first_shapes_ =
          &backend_.emplace<GenericSession>(generic, settings.executor).prepare(model.bindings);
    } else {
      take(first, settings.executor, runs);
    }
  } else {
    cpu::ExecutorOptions executor = settings.executor;
    const CachedProgram compiled = detail::plan_cached(
        model.graph, compilation_for(settings, model), settings.chip_code, executor, settings.ops);
    plan_ms_ = elapsed();
    cache_ = compiled.outcome;
    executor.weights = compiled.weights;
    take(compiled.program, executor, runs);
    if (runs) use_own_backend(settings);
  }
  ready_ms_ = elapsed();
}

Engine::Engine(const Settings& settings, const Program& program, double opened_ms, bool runs)
    : plan_ms_(opened_ms) {
  const Stopwatch stopwatch;
  take(program, settings.executor, runs);
  if (runs) use_own_backend(settings);
  ready_ms_ = opened_ms + stopwatch.milliseconds();
}

void Engine::take(const Program& program, const cpu::ExecutorOptions& executor, bool runs) {
  if (runs || runner_for(program.target()).prepares_weights) {
    backend_.emplace<Session>(program, executor);
  } else {
    backend_ = program;
  }
}

void Engine::use_own_backend(const Settings& settings) {
  const Program planned = *program();
  const auto found = settings.backends.find(planned.target().name);
  if (found == settings.backends.end()) return;
  if (planned.flow() != nullptr)
    detail::fail(ErrorKind::unsupported,
                 "a plug-in's backend takes no program that is made of regions");
  backend_ = planned;
  own_kernels_ = found->second(planned);
  own_backend_.emplace(planned, own_kernels_);
}

std::string Engine::first_mistake(std::span<const NamedTensor> inputs) const {
  if (!own_backend_) return {};
  const std::optional<Departure> departure = first_departure(*program(), inputs, own_kernels_);
  return departure ? "; the backend first departs in " + departure->description : "";
}

std::vector<NamedTensor> Engine::run(std::span<const NamedTensor> inputs) {
  if (own_backend_) return own_backend_->run(inputs);
  if (auto* fixed = std::get_if<Session>(&backend_)) return fixed->run(inputs);
  if (auto* generic = std::get_if<GenericSession>(&backend_)) return generic->run(inputs);
  return reference::run(*graph(), inputs);
}

const Session* Engine::session() const {
  return first_shapes_ != nullptr ? first_shapes_ : std::get_if<Session>(&backend_);
}

void check_program_flags(const Arguments& arguments, const Settings& settings,
                         const Program& program) {
  const std::string_view target = program.target().name;
  if (arguments.target && (!settings.plans() || settings.compilation().target.name != target)) {
    detail::fail(ErrorKind::bad_argument, arguments.model, " is a program for ", target,
                 ", not for ", *arguments.target);
  }
  if (!arguments.isa.empty() && runner_for(program.target()).instruction_sets().empty())
    detail::fail(ErrorKind::bad_argument, "--isa is only for the cpu target");
  const bool takes_shapes = !ranges::all_of(program.inputs(), &Port::is_sized);
  if (!arguments.options.empty() || !arguments.traits.empty() || !arguments.ranges.empty() ||
      (!takes_shapes && (!arguments.dims.empty() || !arguments.shapes.empty())))
    detail::warn(settings.options,
                 "a program is planned already, so shapes and options change nothing");
}

Job open_job(const Arguments& arguments, const Settings& settings, bool runs) {
  Job job = is_program_file(arguments.model) ? open_program_job(arguments, settings, runs)
                                             : open_model_job(arguments, settings, runs);
  if (runs && job.inputs.empty() && job.engine.program() != nullptr) {
    job.inputs = seeded_inputs(*job.engine.program(), job.sizes);
    job.seeded = !job.inputs.empty();
  }
  return job;
}

}  // namespace fusile::cli
