#include "fusile/compile/generic_session.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "../runtime/threads.hpp"
#include "recently_used.hpp"

namespace fusile {
namespace {

/// What a run has left in the program's variables, under the names of their inputs.
std::vector<NamedTensor> variables_in(const Program& program,
                                      std::span<const NamedTensor> outputs) {
  std::vector<NamedTensor> variables;
  for (const Port& input : program.inputs()) {
    for (std::size_t index = 0;
         input.address.region == MemoryRegion::variable && index < outputs.size(); ++index) {
      if (outputs[index].name == "new_" + input.name)
        variables.push_back({input.name, outputs[index].tensor});
    }
  }
  return variables;
}

}  // namespace

struct GenericSession::State {
  State(GenericProgram generic, cpu::ExecutorOptions given)
      : program(std::move(generic)),
        options(std::move(given)),
        sessions(program.ranges().remembered) {}

  GenericProgram program;
  cpu::ExecutorOptions options;
  detail::RecentlyUsed<Session> sessions;
  std::vector<NamedTensor> variables;
  /// The key of the session that holds those already.
  std::optional<std::string> holder;
};

GenericSession::GenericSession(GenericProgram program, cpu::ExecutorOptions options) {
  if (detail::is_host_cpu(program.target())) {
    const int threads = detail::threads_for(program.target(), options.threads);
    if (options.pool == nullptr) options.pool = cpu::make_thread_pool(threads);
    if (options.weights == nullptr) options.weights = std::make_shared<cpu::WeightStore>();
  }
  state_ = std::make_unique<State>(std::move(program), std::move(options));
}

GenericSession::GenericSession(GenericSession&&) noexcept = default;
GenericSession& GenericSession::operator=(GenericSession&&) noexcept = default;
GenericSession::~GenericSession() = default;

Session& GenericSession::prepare(const Bindings& bindings) {
  State& state = *state_;
  // The caller may run it, and so change its variables.
  state.holder.reset();
  std::string key = state.program.key_of(bindings);
  if (Session* known = state.sessions.find(key)) return *known;
  const bool evicts = state.sessions.size() == state.program.ranges().remembered;
  Session& session = state.sessions.add(std::move(key),
                                        Session(state.program.specialize(bindings), state.options));
  if (evicts && state.options.weights != nullptr) state.options.weights->trim();
  return session;
}

std::vector<NamedTensor> GenericSession::run(NamedTensors inputs) {
  State& state = *state_;
  Bindings bindings{.inputs = {inputs.begin(), inputs.end()}};
  for (const NamedTensor& variable : state.variables) {
    if (find_tensor(inputs, variable.name) == nullptr) bindings.inputs.push_back(variable);
  }
  std::string key = state.program.key_of(bindings);
  const bool holds_variables = state.holder == key;
  Session& session = prepare(bindings);
  std::vector<NamedTensor> outputs = session.run(holds_variables ? inputs : bindings.inputs);
  state.variables = variables_in(session.program(), outputs);
  state.holder = std::move(key);
  return outputs;
}

const GenericProgram& GenericSession::program() const { return state_->program; }

}  // namespace fusile
