#include "fusile/compile/generic_session.hpp"
#include "support/chips.hpp"

namespace fusile::test {
namespace {

/// A user's runner, with only what the concept asks for.
class PlainRunner {
 public:
  explicit PlainRunner(const Program& program) : simulator_(program) {}

  std::vector<NamedTensor> run(NamedTensors inputs) {
    ++runs();
    return simulator_.run(inputs);
  }

  static int& runs() {
    static int count = 0;
    return count;
  }

 private:
  Simulator simulator_;
};

/// Its clock says that a task takes a second for each of its blocks.
class TimingRunner : public PlainRunner {
 public:
  TimingRunner(const Program& program, const RunOptions& options) : PlainRunner(program) {
    for (const Task& task : options.profile ? program.tasks() : std::span<const Task>())
      seconds_.push_back(static_cast<double>(task.block_count()));
  }

  [[nodiscard]] std::span<const double> task_seconds() const { return seconds_; }

 private:
  std::vector<double> seconds_;
};

struct ChipWithRunner : TinyChip {
  static constexpr auto runner = runner_of<PlainRunner>;
};

struct ChipWithClock : TinyChip {
  static constexpr auto runner = runner_of<TimingRunner>;
};

Example rectified_rows() {
  ExampleBuilder b;
  return b.finish("rows", {b.op("Relu", {b.data({48, 64})})});
}

TEST_CASE("sessions reach the runner that a chip names") {
  const Example example = rectified_rows();
  PlainRunner::runs() = 0;
  Session session(plan<ChipWithRunner>(example));
  CHECK(session.runner<PlainRunner>() != nullptr);
  CHECK(session.simulator() == nullptr);
  CHECK(mismatch(example, session.run(example.inputs)) == "");

  std::vector<NamedTensor> outputs{
      {example.graph.output_name(0), Tensor(DType::float32, {48, 64})}};
  session.run_into(std::array<const void*, 1>{example.inputs[0].tensor.bytes().data()},
                   std::array<void*, 1>{outputs[0].tensor.mutable_view().data});
  CHECK(mismatch(example, outputs) == "");

  GenericSession generic(compile_generic<ChipWithRunner>(example.graph, {}));
  CHECK(mismatch(example, generic.run(example.inputs)) == "");
  Session chosen(plan<TinyChip>(example), runner_of<PlainRunner>);
  CHECK(mismatch(example, chosen.run(example.inputs)) == "");
  CHECK(PlainRunner::runs() == 4);
}

TEST_CASE("a runner that times tasks decides the tuning") {
  const Example example = rectified_rows();
  const auto blocks = [&](const CompileOptions& options) {
    return plan<ChipWithClock>(example, options).tasks().front().block_count();
  };
  CHECK(blocks({.auto_tune = true}) < blocks({}));
}

}  // namespace
}  // namespace fusile::test
