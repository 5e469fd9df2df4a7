#include "bound_task.hpp"

#include <algorithm>

#include "conversion.hpp"
#include "fusile/backend/cpu/machine.hpp"
#include "fusile/program/detail/core_rules.hpp"
#include "fusile/program/detail/demands.hpp"
#include "fusile/program/views.hpp"

namespace fusile::cpu::detail {

using fusile::detail::RunMemory;

BoundTask::BoundTask(const Task& task, const WeightsByTensor& weights, const Microkernels& kernels)
    : task_(task), program_(task.kernel->program), steps_(program_.body.size()) {
  bind_buffers();
  for (std::size_t at = 0; at < steps_.size(); ++at) bind_step(at, weights, kernels);
  for (std::size_t at = 0; at < steps_.size(); ++at) {
    if (steps_[at].routine == nullptr) continue;
    fold_epilogue(at);
    stage_tiles(at);
  }
  find_single_map();
}

void BoundTask::bind_buffers() {
  bindings_.reserve(program_.buffers.size());
  for (const Buffer& buffer : program_.buffers)
    bindings_.push_back({.planned = &buffer, .offset = buffer.offset, .layout = buffer.layout});
  const auto is_variable = [&](const Argument& argument) {
    return argument.written && argument.address.region == MemoryRegion::variable;
  };
  const auto take_room = [&](const Binding& binding) {
    if (!binding.is_view) rooms_size_ = std::max(rooms_size_, binding.planned->end());
  };
  for (const Load& load : instructions<Load>(program_)) {
    Binding& binding = bindings_[load.buffer];
    binding.argument = load.argument;
    // A variable's old value must be copied, or its new one would overwrite it too soon.
    binding.is_view = std::ranges::none_of(task_.arguments, [&](const Argument& other) {
      return is_variable(other) && other.span().overlaps(task_.arguments[load.argument].span());
    });
    take_room(binding);
  }
  for (const Store& store : instructions<Store>(program_)) {
    Binding& binding = bindings_[store.buffer];
    ++binding.readers;
    if (binding.argument) continue;
    binding.argument = store.argument;
    binding.is_view = true;
  }
  for (const Alias& alias : instructions<Alias>(program_)) {
    bindings_[alias.to].part_of = alias.from;
    // Its tile must be there whole, so it counts as more than one reader.
    bindings_[alias.from].readers += 2;
  }
  for (const Step& step : instructions<Step>(program_)) {
    if (step.phase == Step::Phase::init || step.phase == Step::Phase::finish) continue;
    for (const std::size_t input : step.inputs) {
      if (input != no_buffer) ++bindings_[input].readers;
    }
    Binding& made = bindings_[step.outputs.front()];
    for (const Store& store : instructions<Store>(program_)) {
      const Buffer& stored = program_.buffers[store.buffer];
      if (made.argument || stored.offset != made.offset ||
          !fusile::detail::are_alike(stored, *made.planned) ||
          is_variable(task_.arguments[store.argument]))
        continue;
      made.argument = store.argument;
      made.is_view = true;
    }
    take_room(made);
    take_room(bindings_[step.outputs.back()]);
  }
}

void BoundTask::bind_step(std::size_t at, const WeightsByTensor& weights,
                          const Microkernels& kernels) {
  const auto* step = std::get_if<Step>(&program_.body[at]);
  // A routine tells the first and last parts of a reduction by where they lie.
  if (step == nullptr || step->phase == Step::Phase::init || step->phase == Step::Phase::finish)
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
                                   {step->inputs.begin(), step->inputs.end()},
                                   step->outputs.front()};
  if (step->outputs.size() > 1) bound.second = step->outputs[1];
  if (bound.routine == nullptr)
    throw Error(ErrorKind::unsupported,
                fusile::detail::join_text("the CPU has no kernel for ", step->op->key.name),
                task_.name);

  const Routine::Needs needs = bound.routine->needs();
  Binding& first = bindings_[step->inputs.front()];
  first.only_copied = needs.only_copies_first && first.readers == 1;
  if (bound.routine->packed_size(kernels) == 0) return;
  const std::size_t packed = step->inputs[needs.packed_operand];
  if (weight_in(packed, weights) != nullptr && bindings_[packed].readers == 1)
    bindings_[packed].packer = at;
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

bool BoundTask::share_room(std::size_t a, std::size_t b) const {
  const Binding& first = bindings_[bindings_[a].part_of.value_or(a)];
  const Binding& second = bindings_[bindings_[b].part_of.value_or(b)];
  return first.is_view == second.is_view &&
         (first.is_view ? first.argument == second.argument : first.offset == second.offset);
}

void BoundTask::fold_epilogue(std::size_t at) {
  BoundStep& bound = steps_[at];
  const Routine::Needs needs = bound.routine->needs();
  const auto writers = std::span(steps_).subspan(at);
  const auto is_ready = [&](std::size_t buffer) {
    return buffer == no_buffer || std::ranges::none_of(writers, [&](const BoundStep& writer) {
             const std::size_t room = bindings_[buffer].part_of.value_or(buffer);
             return writer.output == room || writer.second == room;
           });
  };
  // The result is written earlier than planned, which only a room that it has by then can bear.
  const auto can_write = [&](std::size_t buffer) {
    if (share_room(buffer, bound.output)) return true;
    for (std::size_t other = 0; other < program_.buffers.size(); ++other) {
      if (other != buffer && bindings_[other].readers > 0 && share_room(other, buffer))
        return false;
    }
    return true;
  };
  for (std::size_t next = at + 1; next < steps_.size(); ++next) {
    if (std::holds_alternative<For>(program_.body[next]) ||
        std::holds_alternative<Load>(program_.body[next]))
      return;
    BoundStep& later = steps_[next];
    if (later.routine == nullptr) continue;
    const std::optional<Map> map = later.routine->as_epilogue();
    const auto& inputs = later.inputs;
    if (!map || bindings_[bound.output].readers != 1 || !can_write(later.output) ||
        std::ranges::count(inputs, bound.output) != 1)
      return;
    if (needs.takes_clamp && map->kind == MapKind::clamp && inputs[0] == bound.output &&
        std::all_of(inputs.begin() + 1, inputs.end(), is_ready)) {
      bound.low = {*map->operands[1].data, inputs.size() > 1 ? inputs[1] : no_buffer};
      bound.high = {*map->operands[2].data, inputs.size() > 2 ? inputs[2] : no_buffer};
    } else if (needs.takes_residual && map->kind == MapKind::add && bound.residual == no_buffer) {
      const std::size_t other = inputs[inputs[0] == bound.output ? 1 : 0];
      if (!is_ready(other) || program_.buffers[other].whole != program_.buffers[bound.output].whole)
        return;
      bound.residual = other;
    } else {
      return;
    }
    bound.output = std::exchange(later, {}).output;
    if (map->kind == MapKind::clamp) return;
  }
}

bool BoundTask::is_contiguous(std::size_t buffer, std::optional<int> axis) const {
  if (!axis) return true;
  const Binding& binding = bindings_[bindings_[buffer].part_of.value_or(buffer)];
  const Extents& whole = binding.planned->whole;
  const std::size_t wanted = *axis < 0 ? whole.size() + *axis : *axis;
  return whole[wanted] == 1 || (binding.is_view ? task_.arguments[*binding.argument].strides
                                                : strides_of(whole, binding.layout))[wanted] == 1;
}

std::size_t BoundTask::add_staged(std::size_t buffer, std::optional<int> axis) {
  const Binding& room = bindings_[bindings_[buffer].part_of.value_or(buffer)];
  Binding staged{
      .planned = bindings_[buffer].planned, .offset = rooms_size_, .layout = room.layout};
  if (staged.layout.empty()) staged.layout = row_major(staged.planned->whole.size());
  if (axis) {
    const auto wanted =
        std::ranges::find(staged.layout, *axis < 0 ? staged.layout.size() + *axis : *axis);
    std::rotate(wanted, wanted + 1, staged.layout.end());
  }
  rooms_size_ += room.planned->size;
  bindings_.push_back(std::move(staged));
  return bindings_.size() - 1;
}

void BoundTask::stage_tiles(std::size_t at) {
  BoundStep& bound = steps_[at];
  const Routine::Needs needs = bound.routine->needs();
  const auto where = [&]<class Kind>(const auto& is_it) -> std::optional<std::size_t> {
    for (std::size_t index = 0; index < program_.body.size(); ++index) {
      const auto* instruction = std::get_if<Kind>(&program_.body[index]);
      if (instruction != nullptr && is_it(*instruction)) return index;
    }
    return std::nullopt;
  };
  const auto stage_operand = [&](std::size_t& buffer, std::optional<int> axis) {
    if (buffer == no_buffer || bindings_[buffer].packer || is_contiguous(buffer, axis)) return;
    // What is loaded outside the step's loops is copied there.
    const auto load = where.operator()<Load>([&](const Load& one) { return one.buffer == buffer; });
    stagings_.push_back({load.value_or(at), !load, buffer, add_staged(buffer, axis)});
    buffer = stagings_.back().to;
  };
  for (std::size_t index = 0; index < std::min(bound.inputs.size(), needs.operand_axes.size());
       ++index)
    stage_operand(bound.inputs[index], needs.operand_axes[index]);
  stage_operand(bound.residual, needs.result_axis);

  const bool overwrites = std::ranges::any_of(bound.inputs, [&](std::size_t input) {
    return input != no_buffer && share_room(input, bound.output) &&
           !(needs.works_in_place && bindings_[input].layout == bindings_[bound.output].layout &&
             fusile::detail::are_alike(*bindings_[input].planned,
                                       *bindings_[bound.output].planned));
  });
  if (!overwrites && is_contiguous(bound.output, needs.result_axis)) return;
  const auto finish = where.operator()<Step>([&](const Step& step) {
    return step.phase == Step::Phase::finish &&
           step.outputs == std::get<Step>(program_.body[at]).outputs;
  });
  stagings_.push_back(
      {finish.value_or(at), false, add_staged(bound.output, needs.result_axis), bound.output});
  bound.output = stagings_.back().from;
}

void BoundTask::find_single_map() {
  // Loads, the step, and one store.
  const std::size_t count = program_.body.size();
  if (count != task_.arguments.size() + 1 || count < 3 || task_.block_count() != 1 ||
      rooms_size_ != 0)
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

OutputTile BoundTask::tile(std::size_t buffer, const RunMemory& memory, Worker& worker) const {
  if (buffer == no_buffer) return {};
  const Binding& binding = bindings_[buffer];
  const Buffer& planned = *binding.planned;
  Box box = planned.box(worker.position);
  if (binding.part_of) {
    OutputTile part = tile(*binding.part_of, memory, worker);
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

void BoundTask::run_step(std::size_t at, const RunMemory& memory, Worker& worker) const {
  const BoundStep& bound = steps_[at];
  const auto input = [&](std::size_t buffer) {
    OutputTile found = tile(buffer, memory, worker);
    return InputTile{{found.data, found.dtype, std::move(found.extents), std::move(found.strides)},
                     std::move(found.origin),
                     std::move(found.whole)};
  };
  const OutputTile output = tile(bound.output, memory, worker);
  if (output.size() == 0) return;
  SmallVector<InputTile, 9> inputs;
  for (const std::size_t buffer : bound.inputs) inputs.push_back(input(buffer));
  const InputTile residual = input(bound.residual);
  StepCall call{{inputs.data(), inputs.size()},
                output,
                bound.packed.data(),
                bound.residual != no_buffer ? &residual : nullptr};
  call.packed_end = bound.packed.data() + bound.packed.size();
  std::optional<OutputTile> second;
  if (bound.second != no_buffer) call.second = &second.emplace(tile(bound.second, memory, worker));
  // No tiler has had its say about a step among several anchors.
  call.high_precision = (task_.kernel->tiling_key & high_precision_key) != 0 ||
                        !std::get<Step>(program_.body[at]).alignment.empty();
  const auto number = [&](const Limit& limit) {
    if (limit.buffer == no_buffer) return limit.number;
    const InputTile given = input(limit.buffer);
    float wide = 0;
    return *(is_half(given.dtype) ? floats(widened(given, &wide, *worker.kernels)) : floats(given));
  };
  call.low = number(bound.low);
  call.high = number(bound.high);
  bound.routine->run(call, worker);
}

void BoundTask::run_instruction(std::size_t at, const RunMemory& memory, Worker& worker) const {
  const auto stage = [&](bool before) {
    for (const Staging& copy : stagings_) {
      if (copy.at == at && copy.before == before)
        fusile::detail::copy_tile(tile(copy.from, memory, worker), tile(copy.to, memory, worker));
    }
  };
  const auto transfer = [&](const auto& moved, bool inward) {
    const Binding& binding = bindings_[moved.buffer];
    if (binding.is_view && binding.argument == moved.argument) return;
    const OutputTile held = tile(moved.buffer, memory, worker);
    const MutableTensorView outside =
        memory.view(task_.arguments[moved.argument], {held.origin, held.extents});
    fusile::detail::copy_tile(inward ? outside : held, inward ? held : outside);
  };
  stage(true);
  if (const auto* load = std::get_if<Load>(&program_.body[at])) transfer(*load, true);
  if (const auto* store = std::get_if<Store>(&program_.body[at])) transfer(*store, false);
  if (steps_[at].routine != nullptr) run_step(at, memory, worker);
  stage(false);
}

void BoundTask::run_block(std::int64_t block, const RunMemory& memory, Worker& worker) const {
  if (single_map_) return run_single_map(memory, *worker.kernels);
  room(worker.copies, rooms_size_);
  program_.find_block(task_.origin, block, worker.block);
  fusile::detail::walk_in(program_, worker.block, worker.position,
                          [&](std::size_t at) { run_instruction(at, memory, worker); });
}

}  // namespace fusile::cpu::detail
