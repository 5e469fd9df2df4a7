#include "fusile/backend/runner.hpp"

#include <algorithm>

namespace fusile {
namespace {

void require_buffers(std::span<const Port> ports, const auto& buffers, std::string_view role) {
  if (buffers.size() != ports.size()) {
    detail::fail(ErrorKind::bad_argument, "the program has ", ports.size(), ' ', role, "s, not ",
                 buffers.size());
  }
  for (std::size_t index = 0; index < ports.size(); ++index) {
    const Port& port = ports[index];
    if (!port.is_sized()) {
      detail::fail(ErrorKind::bad_argument, "only a run tells the shape of ", role, ' ',
                   detail::printable(port.name), ", so it cannot be a plain buffer; call run");
    }
    if (buffers[index] == nullptr && port.address.region != MemoryRegion::variable &&
        port.size() != 0)
      detail::fail(ErrorKind::bad_argument, role, ' ', detail::printable(port.name), " is null");
  }
}

}  // namespace

void AnyRunner::run_into(std::span<const void* const> inputs, std::span<void* const> outputs) {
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
    const Port& port = program_.outputs()[index];
    if (index >= results.size() || results[index].tensor.dtype() != port.dtype ||
        results[index].tensor.extents() != port.extents) {
      detail::fail(ErrorKind::fault, "the run did not give output ", detail::printable(port.name),
                   " as ", port.dtype, port.extents);
    }
    const auto bytes = results[index].tensor.bytes();
    if (outputs[index] != nullptr)
      std::copy(bytes.begin(), bytes.end(), static_cast<std::byte*>(outputs[index]));
  }
}

}  // namespace fusile
