#include "fusile/compile/generic_session.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "../backend/turn.hpp"
#include "../support/recently_used.hpp"

namespace fusile {
namespace {

/// What a run has left in the program's variables, under the names of their inputs.
std::vector<NamedTensor> variables_in(const Program& program,
                                      std::span<const NamedTensor> outputs) {
  std::vector<NamedTensor> variables;
  const detail::TensorsByName by_name(outputs);
  for (const Port& input : program.inputs()) {
    if (input.address.region != MemoryRegion::variable) continue;
    if (const Tensor* value = by_name.find("new_" + input.name))
      variables.push_back({input.name, *value});
  }
  return variables;
}

}  // namespace

struct GenericSession::State {
  State(GenericProgram generic, cpu::ExecutorOptions given)
      : program(std::move(generic)),
        options(std::move(given)),
        sessions(program.ranges().remembered) {
    if (program.needs_flow()) flow.emplace(program.program(), options);
  }

  Session& prepare(const Bindings& bindings) {
    if (flow) return *flow;
    // The caller may run it, and so change its variables.
    holder.reset();
    std::string key = program.key_of(bindings);
    if (Session* known = sessions.find(key)) return *known;
    const bool evicts = sessions.size() == program.ranges().remembered;
    Session& session = sessions.add(std::move(key), Session(program.specialize(bindings), options));
    if (evicts && options.weights != nullptr) options.weights->trim();
    return session;
  }

  detail::Turns turns;
  GenericProgram program;
  cpu::ExecutorOptions options;
  detail::RecentlyUsed<Session> sessions;
  std::optional<Session> flow;  ///< Serves all shapes in place of those, if there is one.
  std::vector<NamedTensor> variables;
  /// The key of the session that holds those already.
  std::optional<std::string> holder;
};

GenericSession::GenericSession(GenericProgram program, cpu::ExecutorOptions options) {
  runner_for(program.target()).share(program.target(), options);
  state_ = std::make_unique<State>(std::move(program), std::move(options));
}

GenericSession::GenericSession(GenericSession&&) noexcept = default;
GenericSession& GenericSession::operator=(GenericSession&&) noexcept = default;
GenericSession::~GenericSession() = default;

Session& GenericSession::prepare(const Bindings& bindings) {
  const detail::Turns::Turn turn(state_->turns, "session");
  return state_->prepare(bindings);
}

std::vector<NamedTensor> GenericSession::run(NamedTensors inputs) {
  State& state = *state_;
  const detail::Turns::Turn turn(state.turns, "session");
  if (state.flow) return state.flow->run(inputs);
  Bindings bindings{.inputs = {inputs.begin(), inputs.end()}};
  const detail::TensorsByName given(inputs);
  for (const NamedTensor& variable : state.variables) {
    if (given.find(variable.name) == nullptr) bindings.inputs.push_back(variable);
  }
  std::string key = state.program.key_of(bindings);
  const bool holds_variables = state.holder == key;
  Session& session = state.prepare(bindings);
  std::vector<NamedTensor> outputs = session.run(holds_variables ? inputs : bindings.inputs);
  state.variables = variables_in(session.program(), outputs);
  state.holder = std::move(key);
  return outputs;
}

const GenericProgram& GenericSession::program() const { return state_->program; }

}  // namespace fusile
