#include "engine.hpp"

#include <utility>

#include "../support/file.hpp"
#include "console.hpp"
#include "fusile/backend/cpu/machine.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/runtime/program_file.hpp"

namespace fusile::cli {
namespace {

Job open_program_job(const Arguments& arguments, const Settings& settings, bool runs) {
  detail::keep_outputs_as_private_as(arguments.model);
  const Stopwatch opening;
  const Program program = driver::open_program(arguments.model, settings.ops, settings.chips);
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
  return {Engine(settings, model, runs, !runs && !arguments.output.empty(), arguments.dims),
          std::move(model.bindings.inputs),
          seeded,
          {.dims = model.bindings.dims, .shapes = model.bindings.shapes}};
}

}  // namespace

Engine::Engine(const Settings& settings, const LoadedModel& model, bool runs, bool saved,
               const DimValues& sizes) {
  const Stopwatch stopwatch;
  const auto elapsed = [&] { return model.milliseconds + stopwatch.milliseconds(); };
  const auto at_sizes = [&](const Program& flow) {
    return runs || sizes.empty() ? flow : planned_at(flow, sizes);
  };
  if (!settings.plans()) {
    plan_ms_ = elapsed();
    backend_ = model.graph;
  } else if (settings.is_generic() && (saved || settings.is_cached())) {
    CachedProgram compiled = driver::compile_ranges(settings, model);
    compiled.program = at_sizes(compiled.program);
    plan_ms_ = elapsed();
    cache_ = compiled.outcome;
    take(compiled, settings, runs);
  } else if (settings.is_generic()) {
    const GenericProgram generic = driver::prepare_ranges(settings, model);
    const Program first =
        generic.needs_flow() ? at_sizes(generic.program()) : generic.specialize(model.bindings);
    plan_ms_ = elapsed();
    if (runs) {
      first_shapes_ =
          &backend_.emplace<GenericSession>(generic, settings.executor_for(generic.target()))
               .prepare(model.bindings);
    } else {
      take({first}, settings, runs);
    }
  } else {
    const CachedProgram compiled = driver::compile_exact(settings, model);
    plan_ms_ = elapsed();
    cache_ = compiled.outcome;
    take(compiled, settings, runs);
  }
  ready_ms_ = elapsed();
}

Engine::Engine(const Settings& settings, const Program& program, double opened_ms, bool runs)
    : plan_ms_(opened_ms) {
  const Stopwatch stopwatch;
  take({program}, settings, runs);
  ready_ms_ = opened_ms + stopwatch.milliseconds();
}

void Engine::take(const CachedProgram& compiled, const Settings& settings, bool runs) {
  const Program& program = compiled.program;
  RunOptions executor = settings.executor_for(program.target());
  executor.weights = compiled.weights;
  own_backend_ = executor.kernels;
  if (executor.emulation != Emulation::none && program.target().runner == &cpu::runner)
    detail::fail(ErrorKind::bad_argument, "--emulate is for the cuda target");
  if (runs || runner_for(program.target()).prepares_weights) {
    backend_.emplace<Session>(program, executor);
  } else {
    backend_ = program;
  }
}

std::string Engine::first_mistake(std::span<const NamedTensor> inputs) const {
  if (!own_backend_ || program()->flow() != nullptr) return {};
  const std::optional<Departure> departure =
      first_departure(*program(), inputs, own_backend_(*program()));
  return departure ? "; the backend first departs in " + departure->description : "";
}

std::vector<NamedTensor> Engine::run(std::span<const NamedTensor> inputs) {
  if (auto* fixed = std::get_if<Session>(&backend_)) return fixed->run(inputs);
  if (auto* generic = std::get_if<GenericSession>(&backend_)) return generic->run(inputs);
  return reference::run(*graph(), inputs);
}

const Session* Engine::session() const {
  return first_shapes_ != nullptr ? first_shapes_ : std::get_if<Session>(&backend_);
}

void check_program_flags(const Arguments& arguments, const Settings& settings,
                         const Program& program) {
  check_program_request(arguments, settings, program, arguments.model,
                        !arguments.dims.empty() || !arguments.shapes.empty());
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
