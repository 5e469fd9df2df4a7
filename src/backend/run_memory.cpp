#include "fusile/backend/run_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace fusile::detail {
namespace {

MutableTensorView dense_view(std::byte* data, const Port& port) {
  return {data, port.dtype, port.extents, dense_strides(port.extents)};
}

/// Its steps are in bytes.
struct CopyAxis {
  std::int64_t extent;
  Bytes from;
  Bytes to;
};

template <Bytes Size>
void copy_along(const std::byte* from, std::byte* to, const CopyAxis* axis, const CopyAxis* last) {
  const CopyAxis along = *axis;
  if (axis != last) {
    for (std::int64_t i = 0; i < along.extent; ++i)
      copy_along<Size>(from + (i * along.from), to + (i * along.to), axis + 1, last);
  } else if (along.from == Size && along.to == Size) {
    std::memmove(to, from, along.extent * Size);
  } else {
    for (std::int64_t i = 0; i < along.extent; ++i)
      std::memmove(to + (i * along.to), from + (i * along.from), Size);
  }
}

}  // namespace

Tensor aligned(const Tensor& tensor) {
  const auto address = reinterpret_cast<std::uintptr_t>(tensor.bytes().data());
  return address % static_cast<std::uintptr_t>(size_of(tensor.dtype())) == 0
             ? tensor
             : Tensor(tensor.view());
}

std::shared_ptr<std::byte> allocate_pages(Bytes size) {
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

RunMemory::RunMemory(Program program)
    : program_(std::move(program)),
      data_(allocate_pages(program_.parts().data_size)),
      variables_(allocate_pages(program_.parts().variable_size)) {
  for (const Weight& weight : program_.weights())
    weights_.resize(std::max(weights_.size(), weight.tensor + 1));
}

void RunMemory::load(const Weight& weight, const Tensor& elements) {
  weights_[weight.tensor] = {elements, weight.offset};
}

void RunMemory::share_weights(const RunMemory& other) { weights_ = other.weights_; }

void RunMemory::check(std::span<const NamedTensor> inputs) const {
  const auto ports = program_.inputs();
  const auto& fixed = program_.parts().fixed_inputs;
  for (const NamedTensor& given : inputs) {
    const auto named = [&](const auto& known) { return known.name == given.name; };
    const auto name = [&] { return printable(given.name); };
    if (find_tensor(inputs, given.name) != &given.tensor)
      fail(ErrorKind::bad_argument, "input ", name(), " is given twice");
    if (const auto port = std::find_if(ports.begin(), ports.end(), named); port != ports.end()) {
      if (port->dtype == given.tensor.dtype() && port->extents == given.tensor.extents()) continue;
      fail(ErrorKind::bad_argument, "input ", name(), " must be ", port->dtype, port->extents,
           ", not ", given.tensor.type());
    }
    const auto frozen = std::find_if(fixed.begin(), fixed.end(), named);
    if (frozen == fixed.end()) fail(ErrorKind::bad_argument, "the program takes no input ", name());
    if (frozen->tensor != given.tensor) {
      fail(ErrorKind::bad_argument, "input ", name(),
           " decides a shape, and the program was compiled for other values");
    }
  }
  for (const Port& port : ports) {
    if (find_tensor(inputs, port.name) != nullptr ||
        (port.address.region == Region::variable && variables_set_))
      continue;
    fail(ErrorKind::bad_argument, "input ", printable(port.name), " is not given");
  }
}

void RunMemory::begin(std::span<const NamedTensor> inputs) {
  check(inputs);
  inputs_.assign(program_.inputs().size(), {});
  outputs_.assign(program_.outputs().size(), {});
  for (const Port& port : program_.outputs()) {
    if (port.address.region == Region::output)
      outputs_[port.address.index] = Tensor::uninitialized(port.dtype, port.extents);
  }
  for (const Port& port : program_.inputs()) {
    const Tensor* given = find_tensor(inputs, port.name);
    if (port.address.region == Region::input) {
      inputs_[port.address.index] = aligned(*given);
    } else if (given != nullptr) {
      copy(given->view(), dense_view(resolve(port.address, port.tensor), port));
    }
  }
  // A run that fails leaves its variables half updated.
  variables_set_ = false;
}

std::vector<NamedTensor> RunMemory::finish() {
  std::vector<NamedTensor> outputs;
  outputs.reserve(outputs_.size());
  for (const Port& port : program_.outputs()) {
    outputs.push_back(
        {port.name, port.address.region == Region::output
                        ? std::move(outputs_[port.address.index])
                        : Tensor(dense_view(resolve(port.address, port.tensor), port))});
  }
  inputs_.clear();
  variables_set_ = true;
  return outputs;
}

std::byte* RunMemory::resolve(const Address& address, std::size_t tensor) const {
  // Tasks never write to inputs or weights, and nothing else refers to the outputs yet.
  const auto start = [](const Tensor& held) { return const_cast<std::byte*>(held.bytes().data()); };
  switch (address.region) {
    case Region::data: return data_.get() + address.offset;
    case Region::variable: return variables_.get() + address.offset;
    case Region::input: return start(inputs_[address.index]) + address.offset;
    case Region::output: return start(outputs_[address.index]) + address.offset;
    case Region::weight: break;
  }
  return start(weights_[tensor].tensor) + (address.offset - weights_[tensor].offset);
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

void copy_tile(const TensorView& from, const MutableTensorView& to) {
  if (from.dtype != to.dtype || from.extents != to.extents || to.size() <= 1) return copy(from, to);
  // Writes should be consecutive, unless that makes for very short rows.
  Layout layout = layout_of(to.extents, to.strides);
  if (to.extents[layout.back()] < 8) layout = layout_of(from.extents, from.strides);
  const Bytes size = size_of(to.dtype);
  SmallVector<CopyAxis, 6> axes{{1, 0, 0}};
  for (const std::size_t axis : layout) {
    const CopyAxis inner{to.extents[axis], from.strides[axis] * size, to.strides[axis] * size};
    CopyAxis& outer = axes.back();
    if (inner.extent == 1) continue;
    if (outer.from == inner.from * inner.extent && outer.to == inner.to * inner.extent) {
      outer = {outer.extent * inner.extent, inner.from, inner.to};
    } else {
      axes.push_back(inner);
    }
  }
  const auto loop = size == 1   ? copy_along<1>
                    : size == 2 ? copy_along<2>
                    : size == 4 ? copy_along<4>
                                : copy_along<8>;
  loop(from.data, to.data, axes.data(), &axes.back());
}

}  // namespace fusile::detail
