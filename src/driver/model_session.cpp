#include "model_session.hpp"

#include <algorithm>
#include <utility>

#include "../support/memo_key.hpp"
#include "figures.hpp"
#include "fusile/backend/reference/run.hpp"

namespace fusile::driver {
namespace {

using Buffers = SmallVector<const void*, 8>;

/// The data for each of the program's inputs, if those are just what is given, and are aligned.
std::optional<Buffers> buffers_for(const Program& program, NamedTensors inputs) {
  if (program.flow() != nullptr || !program.fixed_inputs().empty() ||
      inputs.size() != program.inputs().size())
    return std::nullopt;
  Buffers buffers;
  for (const Port& port : program.inputs()) {
    const NamedTensor& likeliest = inputs[buffers.size()];
    const Tensor* given =
        likeliest.name == port.name ? &likeliest.tensor : find_tensor(inputs, port.name);
    if (given == nullptr || given->dtype() != port.dtype || given->extents() != port.extents)
      return std::nullopt;
    buffers.push_back(given->bytes().data());
    if (reinterpret_cast<std::uintptr_t>(buffers.back()) % size_of(port.dtype) != 0)
      return std::nullopt;
  }
  return buffers;
}

}  // namespace

ModelSession::ModelSession(Settings settings, const onnx::Model& model, Bindings sizes)
    : settings_(std::move(settings)), model_(model), sizes_(std::move(sizes)) {
  model.require_supported(settings_.ops);
  for (const onnx::Model::Input& input : model.inputs()) {
    if (input.has_initializer && !settings_.is_generic()) overridable_.insert(input.name);
  }
  const std::optional<LoadedModel> loaded = load_for_all_shapes();
  ports_ = ports_of(loaded ? loaded->graph : Graph());
  if (!loaded || (!settings_.plans() && !settings_.is_generic())) return;
  if (!takes_many_shapes(settings_, *loaded)) {
    fixed_ = start(compile_exact(settings_, *loaded));
  } else if (settings_.is_cached()) {
    fixed_ = start(compile_ranges(settings_, *loaded));
  } else if (const GenericProgram generic = prepare_ranges(settings_, *loaded);
             generic.needs_flow()) {
    fixed_ = start({generic.program()});
  } else {
    generic_.emplace(generic, settings_.executor_for(generic.target()));
  }
  if (fixed_) ports_ = ports_of(fixed_->program());
}

ModelSession::ModelSession(Settings settings, const Program& program)
    : settings_(std::move(settings)), ports_(ports_of(program)) {
  fixed_ = start({program});
}

/// Nothing if the model can be read only at known shapes.
std::optional<LoadedModel> ModelSession::load_for_all_shapes() const {
  try {
    return load_open(*model_, sizes_, settings_);
  } catch (const Error& error) {
    const bool asked_for = settings_.is_generic() || !sizes_.dims.empty() || !sizes_.shapes.empty();
    if (asked_for || !model_->has_open_shapes() || error.kind() == ErrorKind::bad_file) throw;
    return std::nullopt;
  }
}

Session ModelSession::start(const CachedProgram& compiled) {
  cache_ = compiled.outcome;
  RunOptions options = settings_.executor_for(compiled.program.target());
  options.weights = compiled.weights;
  return Session(compiled.program, std::move(options));
}

std::string ModelSession::exact_key(NamedTensors inputs) const {
  std::vector<std::string> parts;
  for (const auto& [name, tensor] : inputs) {
    std::string& part = parts.emplace_back();
    detail::add_list_to_key(part, name);
    detail::add_list_to_key(part, tensor.extents());
    if (deciding_.contains(name)) detail::add_list_to_key(part, tensor.bytes());
  }
  std::ranges::sort(parts);
  std::string key;
  for (const std::string& part : parts) detail::add_list_to_key(key, part);
  return key;
}

Session& ModelSession::exact_session(NamedTensors inputs) {
  if (Session* known = exact_.find(exact_key(inputs))) return *known;
  Bindings bindings = sizes_;
  // The plan may keep them, and the caller's are only lent.
  for (const auto& [name, tensor] : inputs)
    bindings.inputs.push_back({name, Tensor(tensor.view())});
  const CachedProgram compiled =
      compile_exact(settings_, load(*model_, std::move(bindings), settings_));
  for (const FixedInput& fixed : compiled.program.fixed_inputs()) deciding_.insert(fixed.name);
  return exact_.add(exact_key(inputs), start(compiled));
}

Session* ModelSession::session_for(NamedTensors inputs) {
  if (!settings_.plans() && !fixed_) return nullptr;
  const bool overrides =
      !overridable_.empty() && std::ranges::any_of(inputs, [&](const NamedTensor& input) {
        return overridable_.contains(input.name);
      });
  if (overrides || (!fixed_ && !generic_)) return &exact_session(inputs);
  if (fixed_) return &*fixed_;
  // Variables pass from one shape's session to the next.
  if (settings_.options.training) return nullptr;
  if (latest_ != nullptr && buffers_for(latest_->program(), inputs)) return latest_;
  latest_ = nullptr;
  return latest_ = &generic_->prepare({.inputs = {inputs.begin(), inputs.end()}});
}

std::vector<NamedTensor> ModelSession::run_on(Session* session, NamedTensors inputs) {
  if (session != nullptr) return session->run(inputs);
  if (generic_) return generic_->run(inputs);
  Bindings bindings = sizes_;
  bindings.inputs.assign(inputs.begin(), inputs.end());
  return reference::run(model_->graph(bindings, settings_.ops), inputs);
}

std::vector<NamedTensor> ModelSession::run(NamedTensors inputs) {
  const detail::Turns::Turn turn(turns_, "session");
  return run_on(session_for(inputs), inputs);
}

void ModelSession::run_into(NamedTensors inputs, const Allocate& allocate) {
  const detail::Turns::Turn turn(turns_, "session");
  Session* session = session_for(inputs);
  if (const auto from =
          session != nullptr ? buffers_for(session->program(), inputs) : std::nullopt) {
    SmallVector<void*, 8> to;
    for (const Port& port : session->program().outputs())
      to.push_back(allocate(to.size(), port.extents));
    return session->run_into({from->data(), from->size()}, {to.data(), to.size()});
  }
  for (std::size_t index = 0; const auto& [name, tensor] : run_on(session, inputs))
    std::ranges::copy(tensor.bytes(), static_cast<std::byte*>(allocate(index++, tensor.extents())));
}

}  // namespace fusile::driver
