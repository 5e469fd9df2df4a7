#include "resident.hpp"

#include <range/v3/algorithm/find.hpp>
#include <range/v3/algorithm/find_if.hpp>
#include <utility>

#include "code.hpp"

namespace fusile::cuda::detail {

Resident::Resident(Device& device, const Program& program, ProgramSource source, std::size_t rooms)
    : device_(device), program_(program), source_(std::move(source)) {
  for (const Weight& weight : program_.weights()) weights_[weight.tensor].first = &weight;
  for (std::size_t task = 0; task < source_.tasks.size(); ++task) {
    if (source_.tasks[task].empty()) continue;
    for (const Parameter& parameter : source_.tasks[task].back().second.parameters)
      place(task, parameter);
  }
  // First what may not fit, since compiling takes far longer.
  bases_.data = device.allocate(program.data_size());
  bases_.variable = device.allocate(program.variable_size());
  bases_.weight = device.allocate(weight_size_);
  faults_ = device.allocate(std::ssize(checked_tasks_) * Bytes{sizeof(Fault)});
  lengths_.high = static_cast<Bytes>(rooms * sizeof(std::int64_t));
  lengths_.start = device.allocate(lengths_.high);
  device.build(source_);
  upload_weights();
  clear_faults(device.own_stream());
}

void Resident::place(std::size_t task, const Parameter& parameter) {
  if (parameter.kind == Parameter::Kind::fault) return checked_tasks_.push_back(task);
  if (parameter.kind == Parameter::Kind::lengths) return;
  const Argument& argument = program_.tasks()[task].arguments[parameter.argument];
  if (parameter.kind == Parameter::Kind::snapshot) {
    // It is aligned as the argument is.
    const ByteSpan span = argument.span();
    const Bytes before = (span.start.offset % 16) + argument.address.offset - span.start.offset;
    snapshots_[{task, parameter.argument}] = device_.allocate(span.size + 16) + before;
  }
  if (argument.address.region != MemoryRegion::weight ||
      form_of(argument, parameter.packing) != nullptr)
    return;
  auto& [weight, forms] = weights_.at(argument.tensor);
  forms.push_back({argument.address.offset - weight->offset, parameter.packing, weight_size_});
  const Bytes plain = weight->constant.size() * size_of(weight->constant.dtype());
  weight_size_ += round_up(parameter.packing.size != 0 ? parameter.packing.size : plain, 256);
}

const Resident::Form* Resident::form_of(const Argument& argument, const Packing& packing) const {
  const auto& [weight, forms] = weights_.at(argument.tensor);
  const Bytes start = argument.address.offset - weight->offset;
  const auto found = ranges::find_if(forms, [&](const Form& form) {
    return form.packing == packing && (packing.size == 0 || form.start == start);
  });
  return found != forms.end() ? &*found : nullptr;
}

void Resident::upload_weights() {
  const Device::Stream stream = device_.own_stream();
  in_parallel(program_.weights().size(), [&](std::size_t index) {
    const Weight& weight = program_.weights()[index];
    const std::vector<Form>& forms = weights_.at(weight.tensor).second;
    if (forms.empty()) return;
    const Tensor elements = weight.constant.evaluate();
    for (const auto& [start, packing, offset] : forms) {
      const Tensor made = packing.size == 0
                              ? elements
                              : packed(packing, elements.dtype(), elements.bytes().data() + start);
      device_.upload(bases_.weight + offset, made.bytes(), stream);
    }
  });
}

DeviceMemory Resident::memory_of(std::size_t task, const Parameter& parameter,
                                 const BaseAddresses& bases) const {
  if (parameter.kind == Parameter::Kind::lengths) return lengths_;
  if (parameter.kind == Parameter::Kind::fault) {
    const std::size_t place = ranges::find(checked_tasks_, task) - checked_tasks_.begin();
    return {faults_ + (place * sizeof(Fault)), 0, sizeof(Fault)};
  }
  const Argument& argument = program_.tasks()[task].arguments[parameter.argument];
  const ByteSpan span = argument.span();
  DeviceMemory memory{bases.resolve(argument.address), span.start.offset - argument.address.offset,
                      span.end() - argument.address.offset};
  if (parameter.kind == Parameter::Kind::snapshot)
    memory.start = snapshots_.at({task, parameter.argument});
  if (argument.address.region != MemoryRegion::weight) return memory;
  memory.start = bases.weight + form_of(argument, parameter.packing)->offset;
  if (parameter.packing.size != 0) return {memory.start, 0, parameter.packing.size, 1};
  memory.start += argument.address.offset - weights_.at(argument.tensor).first->offset;
  memory.constant = 1;
  return memory;
}

std::vector<Launch> Resident::launches(std::size_t task, const BaseAddresses& bases) const {
  std::vector<Launch> all;
  for (const auto& [kernel, source] : source_.tasks[task]) {
    Launch& launch = all.emplace_back(Launch{kernel, source.grid, {}, source.maps});
    for (const Parameter& parameter : source.parameters)
      launch.memories.push_back(memory_of(task, parameter, bases));
  }
  return all;
}

void Resident::set_lengths(const Extents& lengths, Device::Stream stream) {
  device_.upload(lengths_.start, std::as_bytes(std::span(lengths.data(), lengths.size())), stream);
}

void Resident::clear_faults(Device::Stream stream) {
  const std::vector<Fault> none(checked_tasks_.size());
  device_.upload(faults_, std::as_bytes(std::span(none)), stream);
  device_.wait(stream);
}

void Resident::check(Device::Stream stream) {
  std::vector<Fault> faults(checked_tasks_.size());
  device_.download(std::as_writable_bytes(std::span(faults)), faults_, stream);
  device_.wait(stream);
  const auto first = ranges::find_if(faults, [](const Fault& fault) { return fault.raised != 0; });
  if (first == faults.end()) return;
  clear_faults(stream);
  throw Error(
      ErrorKind::bad_argument,
      join_text("index ", first->index, " is out of range for an extent of ", first->extent),
      fusile::detail::printable(program_.tasks()[checked_tasks_[first - faults.begin()]].name));
}

}  // namespace fusile::cuda::detail
