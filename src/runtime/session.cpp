#include "fusile/runtime/session.hpp"

#include <algorithm>
#include <utility>

#include "fusile/backend/cpu/machine.hpp"
#include "threads.hpp"

namespace fusile {
namespace {

std::variant<cpu::Executor, Simulator> backend_for(const Program& program,
                                                   cpu::ExecutorOptions options) {
  if (!detail::is_host_cpu(program.target())) return Simulator(program);
  if (options.threads == 0 && options.pool == nullptr)
    options.threads = detail::threads_for(program.target());
  return cpu::Executor(program, options);
}

void require_buffers(std::span<const Port> ports, const auto& buffers, std::string_view role) {
  if (buffers.size() != ports.size()) {
    detail::fail(ErrorKind::bad_argument, "the program has ", ports.size(), ' ', role, "s, not ",
                 buffers.size());
  }
  for (std::size_t index = 0; index < ports.size(); ++index) {
    const Port& port = ports[index];
    if (buffers[index] == nullptr && port.address.region != MemoryRegion::variable &&
        port.size() != 0)
      detail::fail(ErrorKind::bad_argument, role, ' ', detail::printable(port.name), " is null");
  }
}

}  // namespace

bool detail::is_host_cpu(const Target& target) {
  return target.cached && target.supports == &cpu::supports;
}

Session::Session(const Program& program, cpu::ExecutorOptions options)
    : program_(program), backend_(backend_for(program, std::move(options))) {}

std::vector<NamedTensor> Session::run(NamedTensors inputs) {
  return std::visit([&](auto& backend) { return backend.run(inputs); }, backend_);
}

void Session::run_into(std::span<const void* const> inputs, std::span<void* const> outputs) {
  if (auto* on_cpu = std::get_if<cpu::Executor>(&backend_))
    return on_cpu->run_into(inputs, outputs);
  require_buffers(program_.inputs(), inputs, "input");
  require_buffers(program_.outputs(), outputs, "output");
  std::vector<NamedTensor> given;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Port& port = program_.inputs()[index];
    if (inputs[index] == nullptr && port.address.region == MemoryRegion::variable) continue;
    const std::shared_ptr<const std::byte> unowned(std::shared_ptr<void>(),
                                                   static_cast<const std::byte*>(inputs[index]));
    given.push_back({port.name, Tensor::borrow(port.dtype, port.extents, unowned)});
  }
  const std::vector<NamedTensor> results = run(given);
  for (std::size_t index = 0; index < outputs.size(); ++index) {
    const auto bytes = results[index].tensor.bytes();
    if (outputs[index] != nullptr)
      std::copy(bytes.begin(), bytes.end(), static_cast<std::byte*>(outputs[index]));
  }
}

}  // namespace fusile
