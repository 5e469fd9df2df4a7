#include "support/targets.hpp"

namespace fusile::test {
namespace {

struct WithLibrary : TinyChip {
  static constexpr auto operators = std::to_array<SupportedOperator>(
      {{"Relu"}, {"Exp"}, {"Sub"}, {"Div"}, {"ReduceMax"}, {"ReduceSum"}});
  static constexpr auto library = std::to_array<SupportedOperator>({{"Softmax", {DType::float32}}});
};

void rectify(const TensorView& from, const MutableTensorView& to) {
  std::vector<double> values = read<double>(from);
  for (double& value : values) value = std::max(value, 0.0);
  write(to, values);
}

void own_relu(const TileCall& tile) { rectify(tile.call.input(0), tile.call.output()); }
void own_relu_task(const TaskCall& call) { rectify(call.view(0), call.view(1)); }

void set_element(const MutableTensorView& view, const Extents& index, float value) {
  std::memcpy(view.at(index), &value, sizeof value);
}

Example softmax_then_relu() {
  ExampleBuilder b;
  return b.finish("relu", {b.op("Relu", {b.op("Softmax", {b.data({60, 40})})})});
}

bool holds(const Box& box, const Extents& index) {
  for (std::size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] < box.origin[axis] || index[axis] >= box.origin[axis] + box.extents[axis])
      return false;
  }
  return true;
}

}  // namespace

TEST_CASE("a backend's own step takes the place of the reference's") {
  const Example example = conv_stack(1, 10, 2);
  const Program program = plan<RichChip>(example);
  CHECK(mismatch(example,
                 Simulator(program, {.steps = {{"Relu", own_relu}}}).run(example.inputs)) == "");
  const auto leaky = [](const TileCall& tile) { copy(tile.call.input(0), tile.call.output()); };
  CHECK(mismatch(example, Simulator(program, {.steps = {{"Relu", leaky}}}).run(example.inputs)) !=
        "");
  CHECK_FALSE(first_departure(program, example.inputs,
                              {.steps = {{"Relu", own_relu}, {"Conv", run_reference}}}));
}

TEST_CASE("an operator in the library is one whole kernel, which the backend supplies") {
  const Example example = softmax_then_relu();
  const Program program = plan<WithLibrary>(example);
  REQUIRE(kernel_list(program) == "Softmax Relu");
  CHECK(program.tasks()[0].kernel->kind == KernelKind::library);
  CHECK(program.summary().host_kernels == 0);
  CHECK(program.stream_count() == 1);
  check_simulates(example, program);

  const auto halves = [](const TaskCall& call) { write(call.view(1), std::vector(2400, 0.5)); };
  const auto outputs = Simulator(program, {.operators = {{"Softmax", halves}}}).run(example.inputs);
  CHECK(outputs[0].tensor.values<double>() == std::vector(2400, 0.5));
  CHECK(
      first_departure(program, example.inputs, {.operators = {{"Softmax", halves}}}).value().task ==
      0);
}

TEST_CASE("a wrong step is found at its task, block and tile") {
  const Example example = conv_stack(1, 10, 2);
  const Extents culprit{0, 5, 9, 4};
  const auto flawed = [&](const TileCall& tile) {
    run_reference(tile);
    const OutputTile& y = tile.call.output();
    if (tile.step.phase == Step::Phase::update && holds({y.origin, y.extents}, culprit))
      set_element(tile.scratch, {0, 0, 0, 0}, 99);
  };
  const Program program = plan<RichChip>(example);
  const Departure found =
      first_departure(program, example.inputs, {.steps = {{"Conv", flawed}}}).value();
  CHECK(found.task == 0);
  CHECK(holds(found.tile, culprit));
  CHECK(holds(program.tasks()[0].kernel->program.block(program.tasks()[0].origin, found.block),
              culprit));
  CHECK(mentions(found.description, "in the partial results of Conv, 1 of "));
  CHECK(mentions(found.description, "got 99"));
}

TEST_CASE("a wrong task is found at its first wrong tile") {
  const Example example = softmax_then_relu();
  const Program program = plan(example, {.fusion = false});
  const auto departure = [&](const auto& spoil) {
    const auto kernel = [&](const TaskCall& call) {
      own_relu_task(call);
      spoil(call);
    };
    return first_departure(program, example.inputs, {.operators = {{"Relu", kernel}}});
  };
  CHECK_FALSE(departure([](const TaskCall& /*call*/) {}));
  const Departure found = departure([](const TaskCall& call) {
                            set_element(call.view(1), {59, 39}, 7);
                            set_element(call.view(1), {31, 2}, 7);
                          }).value();
  CHECK(found.task == 1);
  CHECK(found.block == 1);
  CHECK(holds(found.tile, {31, 2}));
  CHECK(element_count(found.tile.extents) < 800);
  CHECK(found.description.starts_with("task 1 (Relu_1, Relu_"));

  CHECK(mentions(departure([](const TaskCall& call) { set_element(call.view(1), {60, 0}, 0); })
                     .value()
                     .description,
                 "it wrote outside the elements of argument 1"));
  CHECK(mentions(departure([](const TaskCall& call) { set_element(call.view(0), {0, 0}, 9); })
                     .value()
                     .description,
                 "it wrote to argument 0, which it may only read"));
  const OwnKernels idle{.tasks = [](const TaskCall& /*call*/) {}};
  CHECK(mentions(first_departure(program, example.inputs, idle).value().description, "got -nan"));
}

TEST_CASE("kernels that are never called prove nothing") {
  const Example example = softmax_then_relu();
  CHECK(failure(ErrorKind::bad_argument, [&] {
          return first_departure(plan(example), example.inputs, {.steps = {{"ReLU", own_relu}}});
        }) == "the program calls none of the given kernels");
}

}  // namespace fusile::test
