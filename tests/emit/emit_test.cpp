// What `emit` says is enough to run a program, in numbers and as code.
#include <fstream>

#include "fusile/onnx/save.hpp"
#include "machine.hpp"
#include "onnx/files.hpp"
#include "support/quick_run.hpp"
#include "support/random_chain.hpp"
#include "support/random_chip.hpp"
#include "support/random_graph.hpp"

namespace fusile::test {
namespace {

/// Has all that a random chip may.
struct AnyRandomChip : TinyChip {
  static constexpr std::string_view name = "random";
  static constexpr bool atomic_add = true;
};

/// Keeps each kernel's code as closures, and runs them on a `Machine` at each launch.
class Interpreting {
 public:
  explicit Interpreting(Machine& machine) : machine_(&machine) {}

  void kernel(const KernelCode& code, const CodeBody& body) {
    REQUIRE(kernels_.emplace(code.name, recorded(body)).second);
  }
  void loop(const Expr& index, const Expr& count, const CodeBody& body) {
    code_.emplace_back([=, this, inner = recorded(body)] {
      for (std::int64_t round = 0; round < number(count); ++round) {
        variables_[index.name()] = round;
        for (const auto& statement : inner) statement();
      }
      variables_.erase(index.name());
    });
  }
  void define(const Expr& name, const Expr& value) {
    code_.emplace_back([=, this] {
      const std::int64_t found = variables_[name.name()] = number(value);
      REQUIRE((found >= name.least() && found <= name.most()));
    });
  }
  void transfer(const CodedTransfer& dma) {
    code_.emplace_back([=, this] {
      Transfer numbers{dma.kind, place(dma.from), place(dma.to), number(dma.row)};
      for (const auto& [count, from, to] : dma.axes)
        numbers.axes.push_back({number(count), number(from), number(to)});
      machine_->transfer(numbers);
    });
  }
  void step(const CodedStepCall& call) {
    code_.emplace_back([=, this] {
      StepCall numbers{
          call.task,           call.step, {}, {}, tile(call.scratch), tile(call.workspace),
          number(call.member), call.team};
      for (const CodedTile& input : call.inputs) numbers.inputs.push_back(tile(input));
      for (const CodedTile& output : call.outputs) numbers.outputs.push_back(tile(output));
      machine_->step(numbers);
    });
  }

  void begin_task(const Task& task) { machine_->begin_task(task); }
  void transfer(const Transfer& dma) { machine_->transfer(dma); }
  void run_whole(const StepCall& call) { machine_->run_whole(call); }
  void launch(const KernelLaunch& launch) {
    arguments_ = launch.arguments;
    for (std::int64_t block = 0; block < launch.task.block_count(); ++block) {
      variables_ = {{"block", block}};
      for (const auto& statement : kernels_.at(launch.name)) statement();
    }
  }

 private:
  using Code = std::vector<std::function<void()>>;

  Code recorded(const CodeBody& body) {
    Code outer = std::exchange(code_, {});
    body();
    return std::exchange(code_, std::move(outer));
  }
  [[nodiscard]] std::int64_t number(const Expr& expression) const {
    return expression.evaluate([&](const std::string& name) { return variables_.at(name); });
  }
  [[nodiscard]] Place place(const CodedPlace& coded) const {
    Place found = coded.space == Space::argument ? arguments_.at(coded.index) : Place{coded.space};
    found.offset += number(coded.offset);
    return found;
  }
  [[nodiscard]] PlacedTile tile(const CodedTile& coded) const {
    PlacedTile found{coded.buffer, place(coded.place)};
    for (std::size_t axis = 0; axis < coded.extents.size(); ++axis) {
      found.origin.push_back(number(coded.origin[axis]));
      found.extents.push_back(number(coded.extents[axis]));
      found.strides.push_back(number(coded.strides[axis]));
    }
    return found;
  }

  Machine* machine_;
  Code code_;
  std::map<std::string, Code> kernels_;
  std::map<std::string, std::int64_t> variables_;
  std::vector<Place> arguments_;
};

/// Gives the bytes that moved on or off the chip.
template <Hardware Chip>
Bytes check_emits(const Example& example, const Program& program) {
  Machine by_numbers(program, example.inputs);
  emit<Chip>(program, by_numbers);
  CHECK(mismatch(example, by_numbers.outputs()) == "");
  Machine by_code(program, example.inputs);
  emit<Chip>(program, Interpreting(by_code));
  CHECK(mismatch(example, by_code.outputs()) == "");
  CHECK(by_code.off_chip_bytes == by_numbers.off_chip_bytes);
  return by_numbers.off_chip_bytes;
}

struct Tally {
  using own_operators = std::tuple<Reverse>;

  std::string calls;

  void transfer(const Transfer& /*dma*/) {}
  void wait(const Wait& /*wait*/) { calls += 'w'; }
  void step(op::Relu /*op*/, const StepCall& /*call*/) { calls += 'r'; }
  void step(op::Linear /*op*/, const StepCall& /*call*/) { calls += 'l'; }
  void step(Reverse /*op*/, const StepCall& /*call*/) {}
};

struct TalliedChip : TinyChip {
  static constexpr auto operators = fusile::operators_of<Tally>;
};

struct SerialChip : TalliedChip {
  static constexpr bool double_buffering = false;
};

}  // namespace

TEST_CASE("on a random chip, the emitted calls run the program, in numbers and as code") {
  std::uint64_t ran = 0;
  const std::uint64_t seeds = seed_count(case_count(60));
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const RandomChip chip(random);
    const Example example = random_graph(7000 + seed, {.steps = 6});
    std::optional<Program> program;
    (void)failure(ErrorKind::does_not_fit,
                  [&] { return program = plan_for(chip.target(), example); });
    if (program) check_emits<AnyRandomChip>(example, *program);
    ran += program ? 1 : 0;
  }
  CHECK(ran > seeds / 2);
}

TEST_CASE("the emitted calls run kernels that roll, hold views and merge as a team") {
  const pattern::PatternList<Graph> patterns = with_any_chain();
  std::string listings;
  for (std::uint64_t seed = 0; seed < seed_count(24); ++seed) {
    CAPTURE(seed);
    const Example example = RandomChain(seed).make();
    Target target = target_of<RichChip>;
    target.cores = 1;
    target.l2_size = 0;
    target.ub_size = 8_KiB;
    target.buffer_copies = 3;
    const Program program =
        compile(target, example.graph, patterns, {.bindings = {.inputs = example.inputs}});
    check_emits<RichChip>(example, program);
    listings += to_string(program);
  }
  CHECK(mentions(listings, "roll b"));
  CHECK(mentions(listings, "is part of"));

  ExampleBuilder b;
  const Example example =
      b.finish("greatest", {b.op("Neg", {b.reduce("ReduceMax", b.data({1, 6000}), {1})})});
  Target team = target_of<RichChip>;
  team.team_cores = 3;
  const Program program = plan_for(team, example);
  CHECK(program.tasks()[0].kernel->program.team_loop());
  check_emits<RichChip>(example, program);
}

TEST_CASE("the emitted transfers move just what was planned, through L2 and in slices") {
  for (const bool flat : {false, true}) {
    const Example example = conv_stack(2, 14, 2);
    Target target = target_of<RichChip>;
    target.flat_l2 = flat;
    target.layouts = {.feature_maps = "NHCW3c"};
    const Program program = plan_for(target, example, {.l2_size = 12_KiB});
    CHECK(program.summary().sliced_kernels > 0);
    CHECK(check_emits<RichChip>(example, program) == program.summary().dram_bytes);
  }
}

TEST_CASE("the emitted transfers go round rings, in numbers and in code") {
  std::uint64_t rolled = 0;
  for (std::uint64_t seed = 0; seed < seed_count(8); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const RandomChip chip(random);
    Target target = chip.target();
    // Nothing may leave the cores, since the machine counts only transfers.
    target.operators = target.library = {};
    target.accumulator_dtypes = DTypeSet::all();
    target.dma.atom = DmaLimits{}.atom;
    const Example example = conv_stack(1, 12, 2);
    std::optional<Program> program;
    (void)failure(ErrorKind::does_not_fit, [&] {
      return program = plan_for(target, example, {.l2_size = 4_KiB, .objective = Objective::sram});
    });
    if (!program) continue;
    CHECK(check_emits<AnyRandomChip>(example, *program) == program->summary().dram_bytes);
    rolled += any_task(*program, wraps_a_ring) ? 1 : 0;
  }
  CHECK(rolled > 1);
}

TEST_CASE("a sum that cores share is cleared, and then added to") {
  ExampleBuilder b;
  const Example example = b.finish("sum", {b.reduce("ReduceSum", b.data({1, 6000}), {1})});
  const Program program = plan<RichChip>(example);
  REQUIRE(program.tasks()[0].arguments.back().zeroed);
  check_emits<RichChip>(example, program);
}

TEST_CASE("a chip's operators are its backend's overloads, and only its queues get waits") {
  std::string names;
  for (const SupportedOperator& op : fusile::operators_of<Tally>)
    names += detail::join_text(op.name, ' ');
  CHECK(names == "Reverse Relu Linear ");
  ExampleBuilder b;
  const Example example = b.finish("layer", {b.op("Relu", {b.matmul(b.data({2, 3}), 4)})});
  Tally serial;
  emit<SerialChip>(plan<SerialChip>(example, {.cores = 1}), serial);
  CHECK(serial.calls == "lr");
  Tally queued;
  emit<TalliedChip>(plan<TalliedChip>(example, {.cores = 1}), queued);
  CHECK(queued.calls == "wlrw");
}

TEST_CASE("what a backend cannot take is refused before any call") {
  ExampleBuilder b;
  const Example example =
      b.finish("sine", {b.op("Sin", {b.op("Softmax", {b.op("Relu", {b.data({4})})})})});
  Tally tally;
  const auto refusal = [&](ErrorKind kind, const Program& program) {
    return failure(kind, [&] { emit<TalliedChip>(program, tally); });
  };
  CHECK(mentions(refusal(ErrorKind::unsupported, plan<TinyChip>(example)),
                 "has no step for Softmax"));
  CHECK(mentions(refusal(ErrorKind::unsupported, plan<TalliedChip>(example)), "has no run_whole"));
  CHECK(mentions(refusal(ErrorKind::bad_argument, compile("ascend310", example.graph)),
                 "but for ascend310"));
  CHECK(tally.calls == "");
}

TEST_CASE("every built-in operator can be a backend's overload") {
  std::size_t count = 0;
  [&]<class... Families>(detail::kit::OpList<Families...>) {
    (([&]<class... Ops>(detail::kit::OpList<Ops...>) { count += sizeof...(Ops); })(Families()),
     ...);
  }(detail::kit::AllFamilies());
  CHECK(count == builtin_ops().all().size());
}

TEST_CASE("an expression folds by its bounds, and prints as C") {
  const Expr i = Expr::variable("i", 0, 7);
  CHECK(to_string((((i * 4) + 3) - 5) * 2) == "(i * 4 - 2) * 2");
  CHECK(to_string(min(i, 7) + max(i - 9, 0) + (i % 8) + floor_div(i, 8)) == "i + i");
  CHECK(to_string(10 - (i - i)) == "10 - (i - i)");
  CHECK(to_string(i * floor_div(i, 2)) == "i * (i / 2)");
  const Expr halved = floor_div(i - 3, 2);
  CHECK(to_string(halved) == "(i + 1) / 2 - 2");
  CHECK(halved.evaluate([](const std::string& /*name*/) { return 0; }) == -2);
}

TEST_CASE("the example prints a command stream for a quantised model") {
  ExampleBuilder b;
  const auto convert = [&](std::string_view op, ValueId x) {
    return b.op(op, {x, b.scalar(0.1), b.scalar(0, DType::int8)});
  };
  const ValueId x = convert("DequantizeLinear", convert("QuantizeLinear", b.data({1, 16, 8, 8})));
  const ValueId w = convert("DequantizeLinear", b.weights({16, 16, 3, 3}, -9, 9, DType::int8));
  const Folder folder;
  onnx::save(folder / "model.onnx",
             b.finish("conv", {convert("QuantizeLinear", b.op("Conv", {x, w}))}).graph);
  const std::string command = detail::join_text(
      "'" FUSILE_COMMAND_STREAM "' '", folder / "model.onnx", "' > '", folder / "stream", "'");
  REQUIRE(std::system(command.c_str()) == 0);
  std::string text;
  std::getline(std::ifstream(folder / "stream"), text, '\0');
  for (const char* line : {"\nhost [", "\ndma copy weight+", "\nwait compute\n", "\nconv "})
    CHECK(mentions(text, line));
}

}  // namespace fusile::test
