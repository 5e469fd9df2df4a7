#include "fusile/backend/run_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <tuple>
#include <utility>

namespace fusile::detail {
namespace {

MutableTensorView dense_view(std::byte* data, const Port& port) {
  return {data, port.dtype, port.extents, dense_strides(port.extents)};
}

/// Element sizes are powers of two.
bool is_aligned(const void* data, DType dtype) {
  return (reinterpret_cast<std::uintptr_t>(data) &
          static_cast<std::uintptr_t>(size_of(dtype) - 1)) == 0;
}

/// Tasks never write to inputs or weights, and nothing else refers to new outputs yet.
std::byte* writable(const void* data) { return static_cast<std::byte*>(const_cast<void*>(data)); }

}  // namespace

std::shared_ptr<std::byte> allocate_pages(Bytes size) {
  if (size == 0) return nullptr;
#ifdef MADV_HUGEPAGE
  constexpr Bytes huge_page = 2_MiB;
  if (size >= huge_page) {
    void* memory = std::aligned_alloc(huge_page, round_up(size, huge_page));
    if (memory == nullptr) fail(ErrorKind::does_not_fit, "cannot allocate ", size_text(size));
    // Only advice: small pages serve if it is refused.
    madvise(memory, size / huge_page * huge_page, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(memory), std::free};
  }
#endif
  return allocate_bytes(size);
}

RunMemory::RunMemory(Program program, bool has_arena)
    : program_(std::move(program)),
      data_(allocate_pages(has_arena ? program_.data_size() : 0)),
      variables_(allocate_pages(program_.variable_size())),
      inputs_(program_.inputs().size()),
      outputs_(program_.outputs().size()) {
  std::size_t tensors = 0;
  for (const Weight& weight : program_.weights()) tensors = std::max(tensors, weight.tensor + 1);
  weights_.resize(tensors);
  std::size_t position = 0;
  for (const Port& port : program_.inputs()) input_positions_.emplace(port.name, position++);
  for (const FixedInput& fixed : program_.parts().fixed_inputs)
    input_positions_.emplace(fixed.name, position++);
  spans_.reserve(inputs_.size() + outputs_.size());
}

void RunMemory::load(const Weight& weight, std::shared_ptr<const std::byte> elements) {
  weights_[weight.tensor] = {std::move(elements), weight.offset};
}

SmallVector<const Tensor*, 8> RunMemory::by_port(std::span<const NamedTensor> inputs) const {
  const auto ports = program_.inputs();
  const auto& fixed = program_.parts().fixed_inputs;
  SmallVector<const Tensor*, 8> tensors(ports.size() + fixed.size());
  for (const NamedTensor& given : inputs) {
    const auto name = [&] { return printable(given.name); };
    const auto known = input_positions_.find(given.name);
    if (known == input_positions_.end())
      fail(ErrorKind::bad_argument, "the program takes no input ", name());
    const std::size_t position = known->second;
    if (std::exchange(tensors[position], &given.tensor) != nullptr)
      fail(ErrorKind::bad_argument, "input ", name(), " is given twice");
    if (position < ports.size()) {
      const Port& port = ports[position];
      if (port.dtype == given.tensor.dtype() && port.extents == given.tensor.extents()) continue;
      fail(ErrorKind::bad_argument, "input ", name(), " must be ", port.dtype, port.extents,
           ", not ", given.tensor.type());
    }
    if (fixed[position - ports.size()].tensor != given.tensor) {
      fail(ErrorKind::bad_argument, "input ", name(),
           " decides a shape, and the program was compiled for other values");
    }
  }
  for (std::size_t index = 0; const Port& port : ports) {
    if (tensors[index++] != nullptr ||
        (port.address.region == MemoryRegion::variable && variables_set_))
      continue;
    fail(ErrorKind::bad_argument, "input ", printable(port.name), " is not given");
  }
  return tensors;
}

void RunMemory::check(std::span<const void* const> inputs, std::span<void* const> outputs) {
  const std::span<const Port> ins = program_.inputs();
  const std::span<const Port> outs = program_.outputs();
  if (inputs.size() != ins.size() || outputs.size() != outs.size()) {
    fail(ErrorKind::bad_argument, "the program has ", ins.size(), " inputs and ", outs.size(),
         " outputs, not ", inputs.size(), " and ", outputs.size());
  }
  spans_.clear();
  const auto add = [&](const Port& port, const void* data, bool is_output) {
    const std::string_view role = is_output ? "output " : "input ";
    const bool is_variable = port.address.region == MemoryRegion::variable;
    if (data == nullptr && port.size() != 0 && !(is_variable && (is_output || variables_set_)))
      fail(ErrorKind::bad_argument, role, printable(port.name), " is not given");
    if (!is_aligned(data, port.dtype)) {
      fail(ErrorKind::bad_argument, role, printable(port.name), " must be aligned to ",
           size_of(port.dtype), " bytes");
    }
    // A variable is copied in before any task runs.
    if (data == nullptr || port.size() == 0 || (is_variable && !is_output)) return;
    const auto start = reinterpret_cast<std::uintptr_t>(data);
    spans_.push_back({start, start + port.size(), &port, is_output});
  };
  for (std::size_t index = 0; index < ins.size(); ++index) add(ins[index], inputs[index], false);
  for (std::size_t index = 0; index < outs.size(); ++index) add(outs[index], outputs[index], true);
  check_spans_apart();
}

void RunMemory::check_spans_apart() {
  const auto keep_apart = [](const Span* output, const Span* other) {
    if (output == nullptr || other == nullptr ||
        std::max(output->start, other->start) >= std::min(output->end, other->end))
      return;
    // A variable is copied out after the last task, when no input is needed any more.
    if (!other->is_output && output->port->address.region == MemoryRegion::variable) return;
    if (other->is_output && output->port < other->port) std::swap(output, other);
    fail(ErrorKind::bad_argument, "output ", printable(output->port->name), " overlaps ",
         other->is_output ? "output " : "input ", printable(other->port->name));
  };
  std::sort(spans_.begin(), spans_.end(), [](const Span& a, const Span& b) {
    return std::tie(a.start, a.is_output) < std::tie(b.start, b.is_output);
  });
  // Of each kind, the one so far that reaches furthest. Earlier outputs are known to lie apart.
  const Span* input = nullptr;
  const Span* output = nullptr;
  for (const Span& span : spans_) {
    keep_apart(output, &span);
    if (span.is_output) {
      keep_apart(&span, input);
      output = &span;
    } else if (input == nullptr || span.end > input->end) {
      input = &span;
    }
  }
}

void RunMemory::begin(std::span<const NamedTensor> inputs) {
  const auto tensors = by_port(inputs);
  held_inputs_.assign(inputs_.size(), {});
  held_outputs_.assign(outputs_.size(), {});
  for (const Port& port : program_.outputs()) {
    if (port.address.region != MemoryRegion::output) continue;
    Tensor& held = held_outputs_[port.address.index] =
        Tensor::uninitialized(port.dtype, port.extents);
    outputs_[port.address.index] = writable(held.bytes().data());
  }
  for (std::size_t index = 0; const Port& port : program_.inputs()) {
    const Tensor* given = tensors[index++];
    if (port.address.region == MemoryRegion::input) {
      Tensor& held = held_inputs_[port.address.index] = *given;
      if (!is_aligned(held.bytes().data(), port.dtype)) held = Tensor(held.view());
      inputs_[port.address.index] = writable(held.bytes().data());
    } else if (given != nullptr) {
      copy(given->view(), dense_view(resolve(port.address, port.tensor), port));
    }
  }
  // A run that fails leaves its variables half updated.
  variables_set_ = false;
}

void RunMemory::begin(std::span<const void* const> inputs, std::span<void* const> outputs) {
  check(inputs, outputs);
  for (std::size_t index = 0; const Port& port : program_.outputs()) {
    void* given = outputs[index++];
    if (port.address.region == MemoryRegion::output) outputs_[port.address.index] = writable(given);
  }
  for (std::size_t index = 0; const Port& port : program_.inputs()) {
    const void* given = inputs[index++];
    if (port.address.region == MemoryRegion::input) {
      inputs_[port.address.index] = writable(given);
    } else if (given != nullptr && port.size() != 0) {
      std::memcpy(resolve(port.address, port.tensor), given, port.size());
    }
  }
  variables_set_ = false;
}

std::vector<NamedTensor> RunMemory::finish() {
  std::vector<NamedTensor> outputs;
  outputs.reserve(outputs_.size());
  for (const Port& port : program_.outputs()) {
    outputs.push_back(
        {port.name, port.address.region == MemoryRegion::output
                        ? std::move(held_outputs_[port.address.index])
                        : Tensor(dense_view(resolve(port.address, port.tensor), port))});
  }
  held_inputs_.clear();
  variables_set_ = true;
  return outputs;
}

void RunMemory::finish(std::span<void* const> outputs) {
  for (std::size_t index = 0; const Port& port : program_.outputs()) {
    void* given = outputs[index++];
    if (port.address.region != MemoryRegion::output && given != nullptr && port.size() != 0)
      std::memcpy(given, resolve(port.address, port.tensor), port.size());
  }
  variables_set_ = true;
}

std::byte* RunMemory::resolve(const Address& address, std::size_t tensor) const {
  switch (address.region) {
    case MemoryRegion::data: return data_.get() + address.offset;
    case MemoryRegion::variable: return variables_.get() + address.offset;
    case MemoryRegion::input: return inputs_[address.index] + address.offset;
    case MemoryRegion::output: return outputs_[address.index] + address.offset;
    case MemoryRegion::weight: break;
  }
  return writable(weights_[tensor].elements.get()) + (address.offset - weights_[tensor].offset);
}

MutableTensorView RunMemory::view(const Argument& argument, const Box& box) const {
  if (element_count(box.extents) == 0)
    return {nullptr, argument.dtype, box.extents, argument.strides};
  return {resolve(argument.address, argument.tensor) + argument.offset_of(box.origin),
          argument.dtype, box.extents, argument.strides};
}

void run_untiled(const Task& task, const RunMemory& memory) {
  const TileProgram& program = task.kernel->program;
  std::vector<MutableTensorView> views(program.buffers.size());
  const Step* step = nullptr;
  for (const Instruction& instruction : program.body) {
    const auto bind = [&](const auto* transfer) {
      if (transfer == nullptr) return;
      const Argument& argument = task.arguments[transfer->argument];
      views[transfer->buffer] = memory.view(argument, argument.box);
    };
    bind(std::get_if<Load>(&instruction));
    bind(std::get_if<Store>(&instruction));
    if (std::holds_alternative<Step>(instruction)) step = &std::get<Step>(instruction);
  }
  if (step == nullptr) fail(ErrorKind::fault, "kernel ", task.kernel->signature, " has no step");
  std::vector<InputTile> inputs;
  std::vector<OutputTile> outputs;
  inputs.reserve(step->inputs.size());
  outputs.reserve(step->outputs.size());
  for (const std::size_t buffer : step->inputs)
    inputs.push_back(buffer == no_buffer ? InputTile() : InputTile::all_of(views[buffer]));
  for (const std::size_t buffer : step->outputs)
    outputs.push_back(OutputTile::all_of(views[buffer]));
  blaming([&] { return printable(task.name); },
          [&] { step->op->evaluate({inputs, outputs, step->attributes}); });
}

}  // namespace fusile::detail
