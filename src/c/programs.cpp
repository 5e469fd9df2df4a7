// Models, programs and sessions.
#include <algorithm>
#include <functional>
#include <mutex>
#include <variant>

#include "../backend/turn.hpp"
#include "../driver/figures.hpp"
#include "fusile/compile/generic_session.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/runtime/program_file.hpp"
#include "fusile/runtime/session.hpp"
#include "handles.hpp"

using namespace fusile;
using namespace fusile::c;

struct fusile_model {
  fusile_context context;
  onnx::Model model;
};

struct fusile_program {
  std::variant<Program, GenericProgram> program;
  cpu::ExecutorOptions executor;
  CacheOutcome outcome = CacheOutcome::off;
  std::string target;
  /// Only their names, types and extents, in which -1 stands for a symbol.
  std::vector<Port> inputs;
  std::vector<Port> outputs;

  struct ListedTask {
    std::string name;
    std::string kind;
    std::string json;
  };
  /// Made when they are first asked for, which may be by several threads.
  mutable std::optional<std::vector<ListedTask>> tasks;
  mutable std::mutex listing;
};

struct fusile_session {
  std::variant<Session, GenericSession> session;
  std::vector<std::string> input_names;
  std::vector<bool> decides_shape;  ///< For each input of a generic program.
  std::vector<Port> answered;       ///< What `fusile_session_output_types` last pointed into.
  detail::Turns turns;
};

namespace {

fusile_program static_program(const CachedProgram& compiled, cpu::ExecutorOptions executor) {
  const detail::ProgramParts& parts = compiled.program.parts();
  executor.weights = compiled.weights;
  return {compiled.program, std::move(executor), compiled.outcome, std::string(parts.target.name),
          parts.inputs,     parts.outputs};
}

fusile_program generic_program(const GenericProgram& program,
                               const cpu::ExecutorOptions& executor) {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  const Graph& graph = program.graph();
  inputs.reserve(graph.inputs().size());
  outputs.reserve(graph.output_count());
  const auto port = [&](std::string_view name, ValueId value) {
    Port described{std::string(name), graph.type(value).dtype};
    for (const Dim& dim : graph.type(value).shape)
      described.extents.push_back(dim.is_static() ? dim.value() : -1);
    return described;
  };
  for (const ValueId input : graph.inputs()) inputs.push_back(port(graph.name(input), input));
  for (std::size_t index = 0; index < graph.output_count(); ++index)
    outputs.push_back(port(graph.output_name(index), graph.output(index)));
  return {program,           executor,
          CacheOutcome::off, std::string(program.target().name),
          std::move(inputs), std::move(outputs)};
}

Program whole_program(const fusile_program& handle) {
  const auto* exact = std::get_if<Program>(&handle.program);
  return exact != nullptr ? *exact : std::get<GenericProgram>(handle.program).program();
}

const std::vector<fusile_program::ListedTask>& listed_tasks(const fusile_program* program) {
  const std::scoped_lock lock(given(program, "program").listing);
  if (program->tasks) return *program->tasks;
  std::vector<fusile_program::ListedTask> tasks;
  for (const Task& task : driver::tasks_of(whole_program(*program))) {
    tasks.push_back({task.name, std::string(to_string(task.kernel->kind)),
                     to_text(detail::Json(driver::task_figures(task)))});
  }
  return program->tasks.emplace(std::move(tasks));
}

fusile_model supported_model(const fusile_context* context, const auto& open) {
  fusile_model opened{given(context, "context"), open()};
  opened.model.require_supported(context->extensions.ops);
  return opened;
}

void describe_port(const Port& port, fusile_tensor& type) {
  type.dtype = static_cast<fusile_dtype>(onnx_code(port.dtype));
  type.rank = port.extents.size();
  type.extents = port.extents.data();
}

void describe_port(const std::vector<Port>& ports, std::size_t index, const char** name,
                   fusile_tensor* type) {
  const Port& port = element(ports, index);
  given(name, "name") = port.name.c_str();
  describe_port(port, given(type, "type"));
  type->data = nullptr;
}

void require_count(std::size_t count, std::size_t expected, std::string_view role) {
  if (count != expected)
    detail::fail(ErrorKind::bad_argument, "the program has ", expected, ' ', role, "s, not ",
                 count);
}

void* data_for(const Port& port, const fusile_tensor& tensor, std::string_view role) {
  const auto [data, dtype, extents] = ref_of(tensor);
  if (dtype != port.dtype ||
      !std::equal(extents.begin(), extents.end(), port.extents.begin(), port.extents.end())) {
    detail::fail(ErrorKind::bad_argument, role, ' ', detail::printable(port.name), " must be ",
                 port.dtype, port.extents, ", not ", dtype, extents);
  }
  return tensor.data;
}

/// Null unless the handle's program has a flow.
Session* flow_session(fusile_session& handle) {
  if (auto* exact = std::get_if<Session>(&handle.session))
    return exact->program().flow() != nullptr ? exact : nullptr;
  auto& generic = std::get<GenericSession>(handle.session);
  return generic.program().needs_flow() ? &generic.prepare({}) : nullptr;
}

/// For a program with a flow, lent. A variable with no data is left out, unless it is empty.
std::vector<NamedTensor> named_inputs(const Program& program,
                                      std::span<const fusile_tensor> inputs) {
  require_count(inputs.size(), program.inputs().size(), "input");
  std::vector<NamedTensor> named;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Port& port = program.inputs()[index];
    const auto [data, dtype, sizes] = ref_of(inputs[index]);
    Extents extents(sizes.begin(), sizes.end());
    if (data == nullptr && detail::dense_size(dtype, extents) != 0) {
      if (port.address.region == MemoryRegion::variable) continue;
      detail::fail(ErrorKind::bad_argument, "input ", detail::printable(port.name), " is null");
    }
    const std::shared_ptr<const std::byte> lent(std::shared_ptr<void>(),
                                                static_cast<const std::byte*>(data));
    named.push_back({port.name, Tensor::borrow(dtype, std::move(extents), lent)});
  }
  return named;
}

/// Where the data decides an output's shape, this runs the model to find it.
std::vector<Port> flow_outputs(Session& session, std::span<const fusile_tensor> inputs) {
  const Program& program = session.program();
  require_count(inputs.size(), program.inputs().size(), "input");
  Bindings shapes;
  for (const Port& port : program.inputs()) {
    const auto extents = ref_of(inputs[shapes.shapes.size()]).extents;
    shapes.shapes.emplace_back(port.name, Extents(extents.begin(), extents.end()));
  }
  const DimValues sizes = detail::solve_flow_dims(program, shapes);
  std::vector<Port> ports(program.outputs().begin(), program.outputs().end());
  for (std::size_t index = 0; index < ports.size(); ++index) {
    Shape shape = program.flow()->output_types[index].shape;
    for (Dim& dim : shape) dim = substitute(dim, sizes);
    if (is_static(shape)) ports[index].extents = to_extents(shape);
  }
  if (std::all_of(ports.begin(), ports.end(), std::mem_fn(&Port::is_sized))) return ports;
  if (!program.flow()->variables.empty())
    detail::fail(ErrorKind::unsupported,
                 "only a run tells these shapes, and it would change the variables");
  for (std::size_t index = 0;
       const NamedTensor& output : session.run(named_inputs(program, inputs)))
    ports[index++].extents = output.tensor.extents();
  return ports;
}

void run_flow(Session& session, std::span<const fusile_tensor> inputs,
              std::span<const fusile_tensor> outputs) {
  require_count(outputs.size(), session.program().outputs().size(), "output");
  const std::vector<NamedTensor> results = session.run(named_inputs(session.program(), inputs));
  std::vector<std::byte*> places;
  for (const auto& [name, tensor] : results) {
    places.push_back(static_cast<std::byte*>(
        data_for({name, tensor.dtype(), tensor.extents()}, outputs[places.size()], "output")));
    if (places.back() == nullptr && tensor.size() != 0)
      detail::fail(ErrorKind::bad_argument, "output ", detail::printable(name), " is null");
  }
  for (std::size_t index = 0; index < results.size(); ++index) {
    const auto bytes = results[index].tensor.bytes();
    std::copy(bytes.begin(), bytes.end(), places[index]);
  }
}

/// The session for these inputs, and their data in the order that its program takes them.
Session& session_for(fusile_session& handle, std::span<const fusile_tensor> inputs,
                     SmallVector<const void*, 8>& data) {
  require_count(inputs.size(), handle.input_names.size(), "input");
  Session* session = std::get_if<Session>(&handle.session);
  if (session == nullptr) {
    Bindings bindings;
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      const std::string& name = handle.input_names[index];
      const auto extents = ref_of(inputs[index]).extents;
      if (handle.decides_shape[index]) {
        bindings.inputs.push_back({name, tensor_of(inputs[index])});
      } else {
        bindings.shapes.emplace_back(name, Extents(extents.begin(), extents.end()));
      }
    }
    session = &std::get<GenericSession>(handle.session).prepare(bindings);
  }
  // Those that decide a shape have been compiled in, and the rest keep their order.
  std::size_t index = 0;
  for (const Port& port : session->program().inputs()) {
    while (handle.input_names.at(index) != port.name) ++index;
    data.push_back(data_for(port, inputs[index++], "input"));
  }
  return *session;
}

}  // namespace

fusile_status fusile_model_open(const fusile_context* context, const char* onnx_path,
                                fusile_model** model) {
  return create(model, [&] {
    return supported_model(context, [&] { return onnx::Model(text(onnx_path, "onnx_path")); });
  });
}

fusile_status fusile_model_open_memory(const fusile_context* context, const void* bytes,
                                       size_t size, fusile_model** model) {
  return create(model, [&] {
    return supported_model(context, [&] { return model_in_memory(bytes, size); });
  });
}

void fusile_model_destroy(fusile_model* model) { delete model; }

fusile_status fusile_program_compile(const fusile_model* model, const fusile_options* options,
                                     fusile_program** program) {
  return create(program, [&] {
    fusile_options all = settled(given(model, "model").context, options);
    const OpSet& ops = model->context.extensions.ops;
    const Graph graph = model->model.graph(all.compile.bindings, ops);
    all.compile.bindings.dims.clear();  // The graph has them now.
    const Compilation how = compilation_of(model->context, all);
    if (!all.ranges.dims.empty())
      return generic_program(GenericProgram(graph, all.ranges, how), all.executor);
    const detail::ChipCode code = driver::chip_code_of(model->context.extensions);
    return static_program(detail::plan_cached(graph, how, code, all.executor, ops), all.executor);
  });
}

fusile_status fusile_program_open(const fusile_context* context, const char* path,
                                  fusile_program** program) {
  return create(program, [&] {
    const Extensions& extensions = given(context, "context").extensions;
    const Program opened =
        driver::open_program(text(path, "path"), extensions.ops, driver::chips_with(extensions));
    return static_program({opened},
                          {.kernels = driver::backend_for(opened.target(), extensions.backends)});
  });
}

fusile_status fusile_program_save(const fusile_program* program, const char* path) {
  return guarded(
      [&] { save_program(text(path, "path"), whole_program(given(program, "program"))); });
}

void fusile_program_destroy(fusile_program* program) { delete program; }

fusile_status fusile_program_target(const fusile_program* program, const char** name) {
  return guarded([&] { given(name, "name") = given(program, "program").target.c_str(); });
}

fusile_status fusile_program_cache_outcome(const fusile_program* program,
                                           fusile_cache_outcome* outcome) {
  return guarded([&] {
    const CacheOutcome found = given(program, "program").outcome;
    given(outcome, "outcome") = found == CacheOutcome::hit    ? FUSILE_CACHE_HIT
                                : found == CacheOutcome::miss ? FUSILE_CACHE_MISS
                                                              : FUSILE_CACHE_OFF;
  });
}

fusile_status fusile_program_input_count(const fusile_program* program, size_t* count) {
  return guarded([&] { given(count, "count") = given(program, "program").inputs.size(); });
}

fusile_status fusile_program_output_count(const fusile_program* program, size_t* count) {
  return guarded([&] { given(count, "count") = given(program, "program").outputs.size(); });
}

fusile_status fusile_program_input(const fusile_program* program, size_t index, const char** name,
                                   fusile_tensor* type) {
  return guarded([&] { describe_port(given(program, "program").inputs, index, name, type); });
}

fusile_status fusile_program_output(const fusile_program* program, size_t index, const char** name,
                                    fusile_tensor* type) {
  return guarded([&] { describe_port(given(program, "program").outputs, index, name, type); });
}

fusile_status fusile_program_task_count(const fusile_program* program, size_t* count) {
  return guarded([&] { given(count, "count") = listed_tasks(program).size(); });
}

fusile_status fusile_program_task(const fusile_program* program, size_t index, const char** name,
                                  const char** kind) {
  return guarded([&] {
    const auto& task = element(listed_tasks(program), index);
    given(name, "name") = task.name.c_str();
    given(kind, "kind") = task.kind.c_str();
  });
}

fusile_status fusile_program_task_json(const fusile_program* program, size_t index,
                                       const char** json) {
  return guarded([&] { given(json, "json") = element(listed_tasks(program), index).json.c_str(); });
}

fusile_status fusile_session_create(const fusile_program* program, const fusile_options* options,
                                    fusile_session** session) {
  return create(session, [&] {
    cpu::ExecutorOptions executor = given(program, "program").executor;
    if (options != nullptr) executor = options->executor;
    executor.weights = program->executor.weights;
    executor.kernels = program->executor.kernels;
    std::vector<std::string> names;
    names.reserve(program->inputs.size());
    for (const Port& port : program->inputs) names.push_back(port.name);
    if (const auto* exact = std::get_if<Program>(&program->program))
      return fusile_session{Session(*exact, executor), std::move(names)};
    const auto& generic = std::get<GenericProgram>(program->program);
    const std::vector<ValueId> deciding = shape_deciding_inputs(generic.graph());
    std::vector<bool> decides;
    for (const ValueId input : generic.graph().inputs())
      decides.push_back(std::find(deciding.begin(), deciding.end(), input) != deciding.end());
    return fusile_session{GenericSession(generic, executor), std::move(names), std::move(decides)};
  });
}

void fusile_session_destroy(fusile_session* session) { delete session; }

fusile_status fusile_session_output_types(fusile_session* session, const fusile_tensor* inputs,
                                          size_t input_count, fusile_tensor* outputs,
                                          size_t output_count) {
  return guarded([&] {
    const detail::Turns::Turn turn(given(session, "session").turns, "session");
    SmallVector<const void*, 8> unused;
    const auto types = array(outputs, output_count, "outputs");
    if (Session* flow = flow_session(*session)) {
      session->answered = flow_outputs(*flow, array(inputs, input_count, "inputs"));
    } else {
      const auto ports =
          session_for(*session, array(inputs, input_count, "inputs"), unused).program().outputs();
      session->answered.assign(ports.begin(), ports.end());
    }
    require_count(output_count, session->answered.size(), "output");
    for (std::size_t index = 0; index < output_count; ++index)
      describe_port(session->answered[index], types[index]);
  });
}

fusile_status fusile_session_run(fusile_session* session, const fusile_tensor* inputs,
                                 size_t input_count, const fusile_tensor* outputs,
                                 size_t output_count) {
  return guarded([&] {
    const detail::Turns::Turn turn(given(session, "session").turns, "session");
    if (Session* flow = flow_session(*session)) {
      return run_flow(*flow, array(inputs, input_count, "inputs"),
                      array(outputs, output_count, "outputs"));
    }
    SmallVector<const void*, 8> from;
    SmallVector<void*, 8> to;
    Session& ready = session_for(*session, array(inputs, input_count, "inputs"), from);
    const auto ports = ready.program().outputs();
    require_count(output_count, ports.size(), "output");
    for (const fusile_tensor& output : array(outputs, output_count, "outputs"))
      to.push_back(data_for(ports[to.size()], output, "output"));
    ready.run_into({from.data(), from.size()}, {to.data(), to.size()});
  });
}
