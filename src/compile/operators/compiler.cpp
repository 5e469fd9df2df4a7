#include <algorithm>
#include <optional>

#include "description.hpp"
#include "fusile/runtime/session.hpp"
#include "memo.hpp"
#include "stream_state.hpp"

namespace fusile {
namespace detail {
namespace {

/// Tensors of this size together are one tile in any core's cache, and too little work to share.
constexpr Bytes one_tile_bytes = 128_KiB;
/// At this size, even reference arithmetic takes less time than planning would.
constexpr Bytes trivial_bytes = 4_KiB;

bool decides_shape(const OpInfo& op, std::size_t operand) {
  return operand < op.max_operands() && op.operand(operand).decides_shape;
}

/// The elements of an operand that decides a shape.
std::span<const std::byte> elements_of(const InputRef& operand, std::size_t index) {
  const Bytes size =
      dense_size(operand.dtype, Extents(operand.extents.begin(), operand.extents.end()));
  if (operand.data == nullptr && size != 0)
    fail(ErrorKind::bad_argument, "operand ", index, " decides a shape, and is null");
  return {static_cast<const std::byte*>(operand.data), static_cast<std::size_t>(size)};
}

/// Gives false if the stream has failed, and so may not have made the values that the key needs.
bool add_operands(CallKey& key, const OpInfo& op, std::span<const InputRef> operands,
                  Stream& stream) {
  add_to_key(key, operands.size());
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const InputRef& operand = operands[index];
    add_to_key(key, operand.dtype);
    add_list_to_key(key, operand.extents);
    if (operand.dtype == DType::none || !decides_shape(op, index)) continue;
    if (!StreamState::of(stream).drain()) return false;
    add_list_to_key(key, elements_of(operand, index));
  }
  return true;
}

/// Describes the operands that are given, and leaves the others as `description` has them.
ExactOperator make_exact(const OpInfo& op, OperatorDescription description,
                         std::span<const InputRef> operands) {
  description.operands.resize(operands.size());
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const InputRef& given = operands[index];
    if (given.dtype == DType::none) continue;
    const Extents extents(given.extents.begin(), given.extents.end());
    description.operands[index] =
        decides_shape(op, index)
            ? OperandDescription(Tensor(TensorView{elements_of(given, index).data(), given.dtype,
                                                   extents, dense_strides(extents)}))
            : OperandDescription(given.dtype, to_shape(extents));
  }
  return {op, std::move(description)};
}

void require_device(const Program& program, const OpInfo& op) {
  for (const Program& region : regions_of(program)) {
    for (const Task& task : region.tasks()) {
      if (task.kernel->kind != KernelKind::host) continue;
      fail(ErrorKind::unsupported, program.target().name, " has no kernel for this ", op.key.name,
           task.fallback_reason.empty() ? "" : ": ", task.fallback_reason);
    }
  }
}

}  // namespace

struct OperatorCompilerState {
  OperatorCompilerState(Compilation how, ChipCode code, OperatorOptions given)
      : compilation(std::move(how)),
        chip(code),
        options(std::move(given)),
        memo(options.remembered) {
    compilation.options.bindings = {};
    index_names();
    if (options.backend) return;
    const RunnerInfo& runner = fusile::runner_for(compilation.target);
    const std::string& wanted = options.executor.instruction_set;
    const std::vector<std::string_view> known = runner.instruction_sets();
    if (!wanted.empty() && !known.empty() &&
        std::find(known.begin(), known.end(), wanted) == known.end()) {
      fail(ErrorKind::bad_argument, "this machine has no instruction set ", printable(wanted),
           "; it has ", known);
    }
    // Operators share threads. A store of weights would keep those of every operator for ever.
    const auto weights = options.executor.weights;
    runner.share(compilation.target, options.executor);
    options.executor.weights = weights;
    // Small operators can call the CPU's routines without a plan.
    on_this_cpu = &runner == &cpu::runner;
  }

  /// Under each name that `find_operator` would take.
  void index_names() {
    for (const OpInfo* op : options.ops.all()) {
      const auto [place, is_new] = by_name.emplace(op->key.name, op);
      if (!is_new) place->second = options.ops.find({}, op->key.name);
      by_name[full_names.emplace_back(join_text(op->key.domain, "::", op->key.name))] = op;
    }
  }

  [[nodiscard]] const OpInfo& find(std::string_view name) const {
    const auto found = by_name.find(name);
    return found != by_name.end() && found->second != nullptr ? *found->second
                                                              : find_operator(options.ops, name);
  }

  /// Whether no option asks for what only planning does.
  [[nodiscard]] bool may_skip_planning(const OpInfo& op) const {
    const CompileOptions& asked = compilation.options;
    return on_this_cpu && chip == nullptr && asked.precision == Precision::keep &&
           asked.implementation == Implementation::high_performance && asked.debug_level == 0 &&
           asked.tilers.find(op) == nullptr;
  }

  [[nodiscard]] CachedProgram plan_exact(const ExactOperator& exact) const {
    return plan_cached(graph_of(*exact.op, exact.description), compilation, chip, options.executor,
                       options.ops);
  }

  /// `plan(exact)` gives a `CachedProgram`, if one is needed.
  [[nodiscard]] std::shared_ptr<Launcher> prepare(ExactOperator exact, const auto& plan) const {
    const OpInfo& op = *exact.op;
    const Engine engine = exact.description.engine;
    const bool small = exact.bytes <= one_tile_bytes && op.op_class != OpClass::control;
    const bool trivial = small && exact.bytes <= trivial_bytes;
    if (engine == Engine::host) return host_launcher(std::move(exact), trivial);
    if (small && may_skip_planning(op)) {
      if (auto launcher = one_tile_launcher(exact, options.executor.instruction_set))
        return launcher;
      if (trivial && engine == Engine::automatic && op.op_class != OpClass::contraction)
        return host_launcher(std::move(exact), true);
    }
    const CachedProgram planned = plan(exact);
    if (engine == Engine::device) require_device(planned.program, op);
    return planned_launcher(std::move(exact), small && on_this_cpu, planned.program,
                            runner_for(planned, small));
  }

  [[nodiscard]] ProgramRunner runner_for(const CachedProgram& planned, bool small) const {
    if (options.backend) return options.backend(planned.program);
    cpu::ExecutorOptions executor = options.executor;
    executor.weights = planned.weights;
    if (small) executor.pool = cpu::make_thread_pool(1);
    return [session = std::make_shared<Session>(planned.program, executor)](
               auto inputs, auto outputs) { session->run_into(inputs, outputs); };
  }

  Compilation compilation;
  ChipCode chip;
  OperatorOptions options;
  bool on_this_cpu = false;
  std::list<std::string> full_names;
  std::unordered_map<std::string_view, const OpInfo*> by_name;  ///< Null if it is ambiguous.
  LauncherMemo memo;
};

struct CompiledOperatorState {
  using Operands = SmallVector<InputRef, 6>;

  CompiledOperatorState(std::shared_ptr<const OperatorCompilerState> owner,
                        OperatorDescription given)
      : compiler(std::move(owner)),
        op(compiler->find(given.name)),
        description(std::move(given)),
        graph(graph_of(op, description)),
        memo(std::max<std::size_t>(description.ranges.remembered, 1)) {
    bool symbolic = false;
    for (const ValueId input : graph.inputs())
      symbolic = symbolic || !is_static(graph.type(input).shape);
    for (const DimRange& range : description.ranges.dims)
      check_dim_names(graph, {{range.name, range.least}});
    if (symbolic && description.engine != Engine::host)
      generic.emplace(graph, description.ranges, compiler->compilation);
    bool needs_values = false;
    for (std::size_t index = 0; index < description.operands.size(); ++index)
      needs_values =
          needs_values || (description.operands[index].is_input() && decides_shape(op, index));
    if (!symbolic && !needs_values) compile_exact();
  }

  /// One for each operand; those that are constant or absent are empty.
  [[nodiscard]] Operands spread(std::span<const InputRef> inputs) const {
    if (inputs.size() != graph.inputs().size()) {
      fail(ErrorKind::bad_argument, "this ", op.key.name, " takes ", graph.inputs().size(),
           " inputs, not ", inputs.size());
    }
    Operands operands;
    const InputRef* next = inputs.data();
    for (const OperandDescription& operand : description.operands)
      operands.push_back(operand.is_input() ? *next++ : InputRef());
    return operands;
  }

  /// Throws unless the operands are as they were described.
  [[nodiscard]] ExactOperator exact_for(const Operands& operands) const {
    DimValues dims;
    const ValueId* input = graph.inputs().data();
    for (std::size_t index = 0; index < operands.size(); ++index) {
      if (!description.operands[index].is_input()) continue;
      const auto& [data, dtype, extents] = operands[index];
      if (dtype != graph.type(*input).dtype) {
        fail(ErrorKind::bad_argument, "input ", graph.name(*input), " must be ",
             graph.type(*input).dtype, ", not ", dtype);
      }
      bind_shape(graph, *input++, Extents(extents.begin(), extents.end()), dims);
    }
    for (const auto& [name, size] : dims) {
      DimRange range{name};
      for (const DimRange& listed : description.ranges.dims) {
        if (listed.name == name) range = listed;
      }
      if (size >= range.least && size <= range.most) continue;
      fail(ErrorKind::bad_argument, "dimension ", printable(name), " is ", size,
           ", outside its range ", printable(to_string(range)));
    }
    return make_exact(op, description, {operands.data(), operands.size()});
  }

  [[nodiscard]] CachedProgram plan(const ExactOperator& exact) const {
    if (!generic) return compiler->plan_exact(exact);
    Bindings bindings;
    for (std::size_t index = 0; index < exact.description.operands.size(); ++index) {
      if (!description.operands[index].is_input()) continue;
      const auto& [type, constant] = exact.description.operands[index];
      if (constant) bindings.inputs.push_back({input_name(op, index), constant->evaluate()});
      if (!constant) bindings.shapes.emplace_back(input_name(op, index), to_extents(type.shape));
    }
    weights->trim();
    return {generic->specialize(bindings), weights};
  }

  /// Null if the stream has failed.
  [[nodiscard]] std::shared_ptr<Launcher> launcher_for(const Operands& operands, Stream& stream) {
    CallKey key;
    if (!add_operands(key, op, {operands.data(), operands.size()}, stream)) return nullptr;
    return memo.get(key, [&] {
      return compiler->prepare(exact_for(operands), [&](const auto& exact) { return plan(exact); });
    });
  }

  void compile_exact() {
    std::vector<Extents> extents;
    std::vector<InputRef> inputs;
    extents.reserve(graph.inputs().size());
    for (const ValueId input : graph.inputs()) {
      const Extents& held = extents.emplace_back(to_extents(graph.type(input).shape));
      inputs.push_back({nullptr, graph.type(input).dtype, {held.data(), held.size()}});
    }
    Stream idle;
    (void)launcher_for(spread(inputs), idle);
  }

  std::shared_ptr<const OperatorCompilerState> compiler;
  const OpInfo& op;
  OperatorDescription description;
  Graph graph;
  std::optional<GenericProgram> generic;
  /// What the plans for all shapes share.
  std::shared_ptr<cpu::WeightStore> weights = std::make_shared<cpu::WeightStore>();
  LauncherMemo memo;
};

}  // namespace detail

void CompiledOperator::launch(Stream& stream, std::span<const InputRef> inputs,
                              std::span<const OutputRef> outputs) const {
  if (outputs.size() != state_->description.result_count) {
    detail::fail(ErrorKind::bad_argument, "this ", state_->op.key.name, " has ",
                 state_->description.result_count, " outputs, not ", outputs.size());
  }
  const auto operands = state_->spread(inputs);
  if (const auto launcher = state_->launcher_for(operands, stream))
    detail::Launcher::submit(launcher, stream, {operands.data(), operands.size()}, outputs);
}

std::vector<TensorType> CompiledOperator::result_types(std::span<const InputRef> inputs) const {
  const TensorTypes types = state_->exact_for(state_->spread(inputs)).results;
  return {types.begin(), types.end()};
}

Program CompiledOperator::program(std::span<const InputRef> inputs) const {
  if (state_->description.engine == Engine::host)
    detail::fail(ErrorKind::bad_argument, "an operator on the host engine has no plan");
  return state_->plan(state_->exact_for(state_->spread(inputs))).program;
}

OperatorCompiler::OperatorCompiler(std::string_view target, const OperatorOptions& options)
    : OperatorCompiler(detail::builtin_compilation(target, options.compile), nullptr, options) {}

OperatorCompiler::OperatorCompiler(Compilation compilation, detail::ChipCode chip,
                                   const OperatorOptions& options)
    : state_(
          std::make_shared<detail::OperatorCompilerState>(std::move(compilation), chip, options)) {}

CompiledOperator OperatorCompiler::compile(const OperatorDescription& description) const {
  return CompiledOperator(std::make_shared<detail::CompiledOperatorState>(state_, description));
}

void OperatorCompiler::execute(Stream& stream, std::string_view name,
                               std::span<const InputRef> inputs, std::span<const OutputRef> outputs,
                               const Attributes& attributes, Engine engine) const {
  detail::OperatorCompilerState& state = *state_;
  const OpInfo& op = state.find(name);
  detail::CallKey key;
  detail::add_to_key(key, &op, outputs.size(), engine);
  if (!detail::add_operands(key, op, inputs, stream)) return;
  detail::add_attributes_to_key(key, attributes);
  const auto launcher = state.memo.get(key, [&] {
    return state.prepare(
        detail::make_exact(op, {{}, {}, attributes, outputs.size(), engine}, inputs),
        [&](const auto& exact) { return state.plan_exact(exact); });
  });
  detail::Launcher::submit(launcher, stream, inputs, outputs);
}

std::vector<TensorType> OperatorCompiler::result_types(std::string_view name,
                                                       std::span<const InputRef> inputs,
                                                       const Attributes& attributes,
                                                       std::size_t result_count) const {
  const TensorTypes types =
      detail::make_exact(state_->find(name), {{}, {}, attributes, result_count}, inputs).results;
  return {types.begin(), types.end()};
}

std::size_t OperatorCompiler::remembered() const { return state_->memo.size(); }

}  // namespace fusile
