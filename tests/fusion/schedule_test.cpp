// Slices, L2, memory and tasks.
#include "failure.hpp"
#include "fusile/backend/cpu/executor.hpp"
#include "fusile/hardware/cpu.hpp"
#include "support/chips.hpp"

namespace fusile::test {
namespace {

/// w moves by the gradient g; the loss, and `swap`'s two variables, need old values late.
Example training_step() {
  ExampleBuilder b;
  Random random(3);
  const auto input = [&](const std::string& name) {
    b.give(name, random_tensor(random, DType::float32, {9, 9}));
    return b.input(name, {9, 9});
  };
  const ValueId w = input("w");
  const ValueId g = input("g");
  const ValueId left = input("left");
  const ValueId right = input("right");
  b.output("new_w", b.op("Sub", {w, b.with("Mul", g, 0.5)}));
  b.output("loss", b.op("MatMul", {w, g}));
  b.output("new_left", b.op("MatMul", {right, left}));
  b.output("new_right", b.transpose(right, {1, 0}));
  return b.finish("step", {});
}

void check_two_steps(const Example& example, auto& backend) {
  Example next = example;
  for (const NamedTensor& output : backend.run(example.inputs)) {
    for (NamedTensor& input : next.inputs) {
      if (output.name == "new_" + input.name) input.tensor = output.tensor;
    }
  }
  CHECK(mismatch(example, backend.run(example.inputs)) == "");
  CHECK(mismatch(next, backend.run({&example.inputs[1], 1})) == "");
}

}  // namespace

TEST_CASE("a batch too large for L2 is sliced, and then moves little more than the floor") {
  const Example example = conv_stack(7, 14);
  const Program program = plan(example, {.l2_size = 48_KiB});
  CHECK(program.summary().kernels == 4);
  CHECK(program.summary().sliced_kernels == 4);
  CHECK(count_of(program, "multi_batch_stride").applied == 1);
  CHECK(program.summary().dram_bytes < program.summary().dram_floor_bytes * 11 / 10);
  check_simulates(example, program);
  const Program whole = plan(example, {.disabled = {"multi_batch_stride"}, .l2_size = 48_KiB});
  CHECK(whole.summary().sliced_kernels == 0);
  CHECK(whole.summary().dram_bytes > 2 * program.summary().dram_bytes);
  CHECK(whole.summary().arena_bytes > 2 * program.summary().arena_bytes);
}

TEST_CASE("a sample too large for L2 is sliced by rows, with halos") {
  const Example example = conv_stack(2, 48, 3);
  const Program program = plan(example);
  CHECK(any_task(program,
                 [](const Task& task) { return task.origin[0] == 1 && task.origin[2] > 0; }));
  check_simulates(example, program);
  const Program on_cpu = plan<hardware::Cpu>(example, {.ub_size = 8_KiB, .l2_size = 96_KiB});
  CHECK(any_task(on_cpu, [](const Task& task) { return task.origin[2] > 0; }));
  CHECK(mismatch(example, cpu::Executor(on_cpu).run(example.inputs)) == "");
}

TEST_CASE("what mixes samples is never sliced") {
  ExampleBuilder b;
  const auto layers = [&](ValueId x) {
    return b.conv(b.op("Relu", {b.conv(b.op("Relu", {b.conv(x, 8, 1)}), 8, 1)}), 8, 1);
  };
  const ValueId y = layers(b.data({8, 8, 14, 14}));
  const Example example = b.finish("mixed", {layers(b.op("Softmax", {y}, {{"axis", 0}}))});
  const Program program = plan(example, {.l2_size = 32_KiB});
  CHECK(program.summary().sliced_kernels > 0);
  CHECK(any_task(program, [](const Task& task) {
    return task.name.starts_with("Softmax") && task.slices == 1;
  }));
  check_simulates(example, program);
}

TEST_CASE("L2 counts reads, and never writes back what is dead") {
  const Program program = plan(conv_stack(1, 12));
  CHECK(program.summary().dram_bytes == program.summary().dram_floor_bytes);
  const Task& first = program.tasks()[0];
  CHECK(first.l2_entry(first.arguments.back())->reads_left == 1);
  CHECK_FALSE(any_task(program, [](const Task& task) {
    return std::any_of(task.l2.begin(), task.l2.end(),
                       [](const L2Entry& entry) { return entry.write_back; });
  }));
  CHECK_FALSE(any_task(plan(conv_stack(1, 12), {.l2 = false}),
                       [](const Task& task) { return !task.l2.empty(); }));
}

TEST_CASE("kernels are ordered to lower the peak") {
  ExampleBuilder b;
  const ValueId x = b.data({32, 4});
  std::vector<ValueId> wide(4);
  for (ValueId& value : wide) value = b.matmul(b.op("Softmax", {b.data({32, 4})}), 256);
  std::vector<ValueId> outputs{x};
  for (const ValueId value : wide) outputs.push_back(b.matmul(value, 2));
  const Program program = plan(b.finish("branches", outputs), {.l2_size = 1_MiB});
  CHECK(program.summary().arena_bytes < 2 * 32 * 256 * 4);
}

TEST_CASE("equal kernels share a signature, and plans are deterministic") {
  const Example example = conv_stack(1, 10, 5);
  const Program program = plan(example);
  CHECK(program.tasks()[1].kernel == program.tasks()[2].kernel);
  CHECK(program.tasks()[1].kernel->signature.starts_with("Conv_Relu_"));
  CHECK(program.tasks()[1].kernel->kind == KernelKind::matrix);
  CHECK(program.tasks()[1].kernel->signature !=
        plan(conv_stack(1, 11)).tasks()[1].kernel->signature);
  CHECK(to_string(program) == to_string(plan(example)));
}

TEST_CASE("addresses are relocatable, and long lists of them go out of line") {
  const Program program = plan<RichChip>(conv_stack(1, 6, 2));
  const BaseAddresses bases{0x10000, 0x20000, 0x30000, {0x40000}, {0x50000}};
  const std::vector<std::uint64_t> table = program.argument_table(bases);
  CHECK(table.size() == 8);
  CHECK(program.tasks()[1].argument_table_index == 4);
  CHECK(std::count(table.begin(), table.end(), 0x40000) == 1);
  CHECK(std::count(table.begin(), table.end(), 0x10000) == 2);
  CHECK(table.back() == 0x50000);
  CHECK_FALSE(plan(conv_stack(1, 6, 2)).tasks()[0].argument_table_index);
}

TEST_CASE("variables are updated in place, and kept between runs") {
  const Example example = training_step();
  const Program program = plan(example, {.training = true, .ub_size = 512});
  CHECK(program.inputs()[0].address.region == MemoryRegion::variable);
  CHECK(program.inputs()[0].address == program.outputs()[0].address);
  CHECK(any_task(program, [](const Task& task) {
    return task.pattern == "elemwise" &&
           task.arguments.back().address.region == MemoryRegion::variable;
  }));
  Simulator simulator(program);
  CHECK(failure(ErrorKind::bad_argument, [&] { return simulator.run({&example.inputs[1], 1}); }) ==
        "input w is not given");
  check_two_steps(example, simulator);
  cpu::Executor executor(plan<hardware::Cpu>(example, {.training = true}));
  check_two_steps(example, executor);
}

TEST_CASE("a program checks its inputs, and those that decided its shapes") {
  ExampleBuilder b;
  const ValueId x = b.data({6});
  const ValueId shape = b.data(Tensor(DType::int64, {2}, std::vector{2, 3}));
  const Example example = b.finish("reshape", {b.op("Reshape", {x, shape})});
  CHECK(mismatch(example, Simulator(compile<TinyChip>(example.graph)).run(example.inputs)) == "");
  Simulator simulator(plan(example));
  const auto refusal = [&](std::size_t index, const Tensor& tensor) {
    std::vector<NamedTensor> inputs = example.inputs;
    inputs[index].tensor = tensor;
    return failure(ErrorKind::bad_argument, [&] { return simulator.run(inputs); });
  };
  CHECK(refusal(0, Tensor(DType::float32, {7})).ends_with("must be float32[6], not float32[7]"));
  CHECK(refusal(1, Tensor(DType::int64, {2}, std::vector{3, 2}))
            .ends_with("was compiled for other values"));
  CHECK(mismatch(example, simulator.run(example.inputs)) == "");
}

}  // namespace fusile::test
