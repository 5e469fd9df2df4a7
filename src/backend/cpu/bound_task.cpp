#include "bound_task.hpp"

#include <algorithm>

#include "fusile/backend/cpu/machine.hpp"
#include "fusile/program/detail/demands.hpp"

namespace fusile::cpu::detail {

using fusile::detail::RunMemory;

BoundTask::BoundTask(const Task& task, const WeightsByTensor& weights, const Microkernels& kernels)
    : task_(task),
      program_(task.kernel->program),
      bindings_(program_.buffers.size()),
      steps_(program_.body.size()),
      absorbed_(program_.body.size()) {
  bind_transfers();
  for (std::size_t at = 0; at < program_.body.size(); ++at) bind_step(at, weights, kernels);
  work_in_place();
  place_copies();
  find_single_map();
}

void BoundTask::bind_transfers() {
  for (const Instruction& instruction : program_.body) {
    const auto bind = [&](std::size_t buffer, std::size_t index) {
      const Argument& argument = task_.arguments[index];
      // A variable's old value must be copied, or its new one would overwrite it too soon.
      const bool overwritten =
          !argument.written &&
          std::any_of(task_.arguments.begin(), task_.arguments.end(), [&](const Argument& other) {
            return other.written && other.address.region == MemoryRegion::variable &&
                   other.span().overlaps(argument.span());
          });
      Binding& binding = bindings_[buffer];
      binding.argument = index;
      binding.is_view = !overwritten;
      binding.stored = argument.written;
      binding.layout = layout_of(program_.buffers[buffer].whole, argument.strides);
    };
    if (const auto* load = std::get_if<Load>(&instruction)) bind(load->buffer, load->argument);
    if (const auto* store = std::get_if<Store>(&instruction);
        store != nullptr && !bindings_[store->buffer].argument)
      bind(store->buffer, store->argument);
    if (const auto* alias = std::get_if<Alias>(&instruction)) {
      bindings_[alias->to].part_of = alias->from;
      // Its tile must be there whole, so it counts as more than one reader.
      bindings_[alias->from].readers += 2;
    }
    const auto* step = std::get_if<Step>(&instruction);
    if (step == nullptr || step->phase == Step::Phase::init || step->phase == Step::Phase::finish)
      continue;
    for (const std::size_t input : step->inputs) {
      if (input != no_buffer) ++bindings_[input].readers;
    }
  }
}

void BoundTask::bind_step(std::size_t at, const WeightsByTensor& weights,
                          const Microkernels& kernels) {
  const auto* step = std::get_if<Step>(&program_.body[at]);
  // A routine tells the first and last parts of a reduction by where they lie.
  if (step == nullptr || absorbed_[at] || step->phase == Step::Phase::init ||
      step->phase == Step::Phase::finish)
    return;
  std::vector<TensorType> types(step->inputs.size());
  std::vector<OperandFacts> operands(step->inputs.size());
  for (std::size_t index = 0; index < operands.size(); ++index) {
    const std::size_t input = step->inputs[index];
    if (input == no_buffer) continue;
    types[index] = {program_.buffers[input].dtype, to_shape(program_.buffers[input].whole)};
    const Weight* weight = weight_in(input, weights);
    operands[index] = {&types[index], weight != nullptr ? &weight->constant : nullptr};
  }
  Access access;
  for (const int axis : fusile::detail::result_axes(*step, 0, program_.buffers))
    access.push_back(axis < 0 ? AxisAccess::whole() : AxisAccess::same(axis));
  BoundStep& bound = steps_[at] = {routine_for(*step->op, {operands, step->attributes}, access),
                                   step->outputs.front()};
  if (bound.routine == nullptr)
    throw Error(ErrorKind::unsupported,
                fusile::detail::join_text("the CPU has no kernel for ", step->op->key.name),
                task_.name);

  const Routine::Needs needs = bound.routine->needs();
  Binding& first = bindings_[step->inputs.front()];
  first.only_copied = needs.only_copies_first && first.readers == 1;
  absorb_epilogue(at, needs);
  for (std::size_t index = 0; index < std::min(step->inputs.size(), needs.operand_axes.size());
       ++index) {
    require_contiguous(bound, step->inputs[index], needs.operand_axes[index]);
  }
  // A temporary lies as its largest operand does.
  Binding& result = bindings_[bound.output];
  const Extents& extents = program_.buffers[bound.output].whole;
  for (const std::size_t input : step->inputs) {
    if (result.layout.empty() && input != no_buffer && program_.buffers[input].whole == extents)
      result.layout = bindings_[bindings_[input].part_of.value_or(input)].layout;
  }
  if (result.layout.empty()) result.layout = row_major(extents.size());
  require_contiguous(bound, bound.output, needs.result_axis);
  require_contiguous(bound, bound.residual, needs.result_axis);

  if (bound.routine->packed_size(kernels) == 0) return;
  Binding& operand = bindings_[step->inputs[needs.packed_operand]];
  const Weight* weight = weight_in(step->inputs[needs.packed_operand], weights);
  if (weight == nullptr || operand.stored || operand.readers != 1) return;
  operand.packer = at;
}

const Weight* BoundTask::weight_in(std::size_t buffer, const WeightsByTensor& weights) const {
  if (!bindings_[buffer].argument) return nullptr;
  const Argument& argument = task_.arguments[*bindings_[buffer].argument];
  if (argument.address.region != MemoryRegion::weight) return nullptr;
  const auto weight = weights.find(argument.tensor);
  const Extents& whole = program_.buffers[buffer].whole;
  const bool all_of_it = weight != weights.end() && weight->second->constant.extents() == whole &&
                         argument.strides == dense_strides(whole);
  return all_of_it ? weight->second : nullptr;
}

void BoundTask::absorb_epilogue(std::size_t at, const Routine::Needs& needs) {
  BoundStep& bound = steps_[at];
  const auto ready = [&](std::size_t buffer) {
    // Loads and the steps that do not depend on this one all come before it.
    if (buffer != no_buffer) buffer = bindings_[buffer].part_of.value_or(buffer);
    return buffer == no_buffer ||
           std::none_of(program_.body.begin() + static_cast<std::ptrdiff_t>(at),
                        program_.body.end(), [&](const Instruction& later) {
                          return std::holds_alternative<Step>(later) &&
                                 std::get<Step>(later).outputs.front() == buffer;
                        });
  };
  for (std::size_t next = at + 1; next < program_.body.size() && bound.clamp == nullptr; ++next) {
    if (std::holds_alternative<For>(program_.body[next]) ||
        std::holds_alternative<Load>(program_.body[next]))
      return;
    const auto* step = std::get_if<Step>(&program_.body[next]);
    if (step == nullptr || step->phase == Step::Phase::finish) continue;
    if (bindings_[bound.output].readers != 1 || bindings_[bound.output].stored) return;
    if (!step->op->key.in_builtin_domain()) return;
    const std::string_view name = step->op->key.name;
    const auto& inputs = step->inputs;
    if (needs.takes_clamp && (name == "Relu" || name == "Clip") && inputs[0] == bound.output &&
        std::all_of(inputs.begin() + 1, inputs.end(), ready)) {
      bound.clamp = step;
    } else if (needs.takes_residual && name == "Add" && bound.residual == no_buffer &&
               (inputs[0] == bound.output || inputs[1] == bound.output)) {
      const std::size_t other = inputs[inputs[0] == bound.output ? 1 : 0];
      if (!ready(other) || program_.buffers[other].whole != program_.buffers[bound.output].whole)
        return;
      bound.residual = other;
    } else {
      return;
    }
    absorbed_[next] = true;
    bound.output = step->outputs.front();
  }
}

bool BoundTask::is_contiguous(std::size_t buffer, int axis) const {
  const Extents& whole = program_.buffers[buffer].whole;
  const std::size_t wanted = axis < 0 ? whole.size() + axis : axis;
  const Binding& binding = bindings_[buffer];
  return whole[wanted] == 1 ||
         (binding.is_view && task_.arguments[*binding.argument].strides[wanted] == 1);
}

void BoundTask::require_contiguous(BoundStep& step, std::size_t buffer, std::optional<int> axis) {
  if (buffer == no_buffer || !axis) return;
  const std::size_t room = bindings_[buffer].part_of.value_or(buffer);
  const Extents& whole = program_.buffers[room].whole;
  const std::size_t wanted = *axis < 0 ? whole.size() + *axis : *axis;
  Binding& binding = bindings_[room];
  if (whole[wanted] == 1) return;
  const bool taken = binding.contiguous.value_or(wanted) != wanted;
  if (!taken) binding.contiguous = wanted;
  if (!taken && is_contiguous(room, *axis)) return;
  if (taken) {
    step.restaged.push_back({buffer, binding.layout, copies_size_});
    copies_size_ += program_.buffers[room].size;
  } else {
    binding.is_view = false;
  }
  Layout& layout = taken ? step.restaged.back().layout : binding.layout;
  layout.erase(std::ranges::find(layout, wanted));
  layout.push_back(wanted);
}

void BoundTask::work_in_place() {
  const BoundStep* next = nullptr;
  const Step* reader = nullptr;
  for (std::size_t at = steps_.size(); at-- > 0;) {
    const BoundStep& step = steps_[at];
    if (step.routine == nullptr) continue;
    Binding& made = bindings_[step.output];
    if (next != nullptr && next->routine->needs().works_in_place && !made.argument &&
        made.readers == 1 &&
        std::count(reader->inputs.begin(), reader->inputs.end(), step.output) == 1) {
      const Binding& stored = bindings_[next->output];
      const Buffer& a = program_.buffers[step.output];
      const Buffer& b = program_.buffers[next->output];
      const std::optional<int> axis = step.routine->needs().result_axis;
      // A variable's old value may be read after this step.
      if (stored.is_view &&
          task_.arguments[*stored.argument].address.region != MemoryRegion::variable &&
          a.dtype == b.dtype && a.whole == b.whole && a.access == b.access &&
          (!axis || is_contiguous(next->output, *axis))) {
        made.argument = stored.argument;
        made.is_view = true;
      }
    }
    next = &step;
    reader = &std::get<Step>(program_.body[at]);
  }
}

void BoundTask::place_copies() {
  // Not at the planned offsets: a folded step writes its result earlier than the plan expects.
  for (std::size_t buffer = 0; buffer < bindings_.size(); ++buffer) {
    Binding& binding = bindings_[buffer];
    if (binding.is_view || binding.part_of ||
        binding.layout.size() != program_.buffers[buffer].whole.size())
      continue;
    binding.offset = copies_size_;
    copies_size_ += program_.buffers[buffer].size;
  }
}

void BoundTask::find_single_map() {
  // Loads, the step, and one store.
  const std::size_t count = program_.body.size();
  if (count != task_.arguments.size() + 1 || count < 3 || task_.block_count() != 1 ||
      copies_size_ != 0)
    return;
  BoundStep& step = steps_[count - 2];
  const std::optional<Map> map = step.routine != nullptr ? step.routine->as_map() : std::nullopt;
  if (!map || !bindings_[step.output].is_view) return;
  SingleMap single{*map, {}, &task_.arguments[*bindings_[step.output].argument]};
  const Argument& result = *single.result;
  single.map.columns = element_count(result.box.extents);
  if (result.span().start.offset != result.address.offset ||
      result.span().size != single.map.columns * size_of(result.dtype))
    return;
  const std::vector<std::size_t>& inputs = std::get<Step>(program_.body[count - 2]).inputs;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index] == no_buffer) continue;
    if (!bindings_[inputs[index]].is_view) return;
    const Argument& operand = task_.arguments[*bindings_[inputs[index]].argument];
    const bool repeats = element_count(operand.box.extents) == 1;
    if (!repeats && (operand.box != result.box || operand.strides != result.strides)) return;
    single.operands.at(index) = &operand;
    single.map.operands[index].repeats = repeats;
  }
  single.routine = std::move(step.routine);
  single_map_ = std::move(single);
  // Nothing reads these again, and a program may hold a million such tasks.
  bindings_ = std::vector<Binding>();
  steps_ = std::vector<BoundStep>();
  absorbed_ = std::vector<bool>();
}

void BoundTask::run_single_map(const RunMemory& memory, const Microkernels& kernels) const {
  const auto start = [&](const Argument* argument) {
    return reinterpret_cast<float*>(memory.resolve(argument->address, argument->tensor));
  };
  Map map = single_map_->map;
  map.out = start(single_map_->result);
  for (std::size_t index = 0; index < map.operands.size(); ++index) {
    if (const Argument* operand = single_map_->operands[index])
      map.operands[index].data = start(operand);
  }
  kernels.map(map);
}

const Routine* BoundTask::packer_of(std::size_t argument) const {
  const auto found = std::ranges::find(bindings_, argument, &Binding::argument);
  return found != bindings_.end() && found->packer ? steps_[*found->packer].routine.get() : nullptr;
}

void BoundTask::use_packed(std::size_t argument, std::span<const float> readable) {
  steps_[*std::ranges::find(bindings_, argument, &Binding::argument)->packer].packed = readable;
}

bool BoundTask::only_copies(std::size_t argument) const {
  if (single_map_) return false;
  return std::all_of(bindings_.begin(), bindings_.end(), [&](const Binding& binding) {
    return binding.only_copied || binding.argument != argument;
  });
}

OutputTile BoundTask::tile(std::size_t buffer, const Box& position, const RunMemory& memory,
                           Worker& worker) const {
  if (buffer == no_buffer) return {};
  const Buffer& planned = program_.buffers[buffer];
  const Binding& binding = bindings_[buffer];
  Box box = planned.box(position);
  if (binding.part_of) {
    OutputTile part = tile(*binding.part_of, position, memory, worker);
    for (std::size_t axis = 0; axis < box.origin.size(); ++axis)
      part.data +=
          (box.origin[axis] - part.origin[axis]) * part.strides[axis] * size_of(part.dtype);
    part.origin = std::move(box.origin);
    part.extents = std::move(box.extents);
    return part;
  }
  if (binding.packer)
    return {{nullptr, planned.dtype, box.extents, {}}, std::move(box.origin), planned.whole};
  if (binding.is_view)
    return {memory.view(task_.arguments[*binding.argument], box), std::move(box.origin),
            planned.whole};
  return {{worker.copies.data() + binding.offset, planned.dtype, box.extents,
           strides_of(box.extents, binding.layout)},
          std::move(box.origin),
          planned.whole};
}

void BoundTask::run_step(std::size_t at, const Box& position, const RunMemory& memory,
                         Worker& worker) const {
  const BoundStep& bound = steps_[at];
  const auto input = [&](std::size_t buffer) {
    OutputTile found = tile(buffer, position, memory, worker);
    for (const Restaged& copy : bound.restaged) {
      if (copy.buffer != buffer) continue;
      const TensorView lying = found;
      found.data = worker.copies.data() + copy.offset;
      found.strides = strides_of(found.extents, copy.layout);
      fusile::detail::copy_tile(lying, found);
    }
    return InputTile{{found.data, found.dtype, std::move(found.extents), std::move(found.strides)},
                     std::move(found.origin),
                     std::move(found.whole)};
  };
  const OutputTile output = tile(bound.output, position, memory, worker);
  if (output.size() == 0) return;
  SmallVector<InputTile, 9> inputs;
  for (const std::size_t buffer : std::get<Step>(program_.body[at]).inputs)
    inputs.push_back(input(buffer));
  const InputTile residual = input(bound.residual);
  StepCall call{{inputs.data(), inputs.size()},
                output,
                bound.packed.data(),
                bound.residual != no_buffer ? &residual : nullptr};
  call.packed_end = bound.packed.data() + bound.packed.size();
  // No tiler has had its say about a step among several anchors.
  call.high_precision = (task_.kernel->tiling_key & high_precision_key) != 0 ||
                        !std::get<Step>(program_.body[at]).alignment.empty();
  if (bound.clamp != nullptr) {
    const auto limit = [&](std::size_t index, float otherwise) {
      const auto& operands = bound.clamp->inputs;
      return index < operands.size() && operands[index] != no_buffer
                 ? *floats(input(operands[index]))
                 : otherwise;
    };
    const bool is_relu = bound.clamp->op->key.name == "Relu";
    call.low = limit(1, is_relu ? 0 : -largest_float);
    call.high = limit(2, is_relu ? infinity : largest_float);
  }
  bound.routine->run(call, worker);
}

void BoundTask::run_instruction(std::size_t at, const RunMemory& memory, Worker& worker) const {
  const auto transfer = [&](const auto& moved, bool inward) {
    const Binding& binding = bindings_[moved.buffer];
    if (binding.is_view && binding.argument == moved.argument) return;
    const OutputTile held = tile(moved.buffer, worker.position, memory, worker);
    const MutableTensorView outside =
        memory.view(task_.arguments[moved.argument], {held.origin, held.extents});
    fusile::detail::copy_tile(inward ? outside : held, inward ? held : outside);
  };
  if (const auto* load = std::get_if<Load>(&program_.body[at])) transfer(*load, true);
  if (const auto* store = std::get_if<Store>(&program_.body[at])) transfer(*store, false);
  if (steps_[at].routine != nullptr) run_step(at, worker.position, memory, worker);
}

void BoundTask::run_block(std::int64_t block, const RunMemory& memory, Worker& worker) const {
  if (single_map_) return run_single_map(memory, *worker.kernels);
  room(worker.copies, copies_size_);
  program_.find_block(task_.origin, block, worker.block);
  fusile::detail::walk_in(program_, worker.block, worker.position,
                          [&](std::size_t at) { run_instruction(at, memory, worker); });
}

}  // namespace fusile::cpu::detail
