#include <algorithm>
#include <filesystem>
#include <iostream>

#include "fusile/compile/report.hpp"
#include "fusile/memory/packing.hpp"
#include "fusile/runtime/session.hpp"
#include "fusile/tiling/cost.hpp"
#include "manual/manual.hpp"
#include "manual/model.hpp"
#include "new_operator/causal_conv.hpp"

namespace manual {
namespace {

struct BankedNpu : MyNpu {
  static constexpr auto ub_size = 48_KiB;
  static constexpr fusile::MemoryTraits ub{
      .name = "SHRAM", .banks = 48, .reserved = 4_KiB, .alignment = 1_KiB};
};

struct ModestNpu : MyNpu {
  static constexpr auto operators = std::to_array<fusile::SupportedOperator>(
      {{"Conv", {fusile::DType::float32}}, {"Relu"}, fusile::supported<fusile::op::MaxPool>()});
};

struct BlockedNpu : MyNpu {
  static constexpr fusile::Layouts layouts{.feature_maps = "NCHW16c", .filters = "IHWO16o16i"};
};

struct ChoosyNpu : MyNpu {
  static bool accepts_scope(const fusile::Graph& graph, std::span<const fusile::NodeId> members) {
    return members.size() <= 4 && !graph.is<fusile::op::Conv>(members.front());
  }
  static double estimate_cycles(const fusile::TilingProblem& problem, const fusile::Tiling& tiling,
                                const fusile::Target& target) {
    return default_cycles(problem, tiling, target) * (problem.anchor == "MaxPool" ? 3 : 1);
  }
};

struct MyRunner {
  explicit MyRunner(const fusile::Program& program) : device(program) {}
  std::vector<fusile::NamedTensor> run(fusile::NamedTensors inputs) { return device.run(inputs); }
  fusile::Simulator device;
};

struct RunningNpu : MyNpu {
  static constexpr auto runner = fusile::runner_of<MyRunner>;
};

/// The first task whose kernel starts with that operator.
const fusile::Task& task_of(const fusile::Program& program, std::string_view op) {
  const auto tasks = program.tasks();
  const auto found = std::find_if(tasks.begin(), tasks.end(), [&](const fusile::Task& task) {
    return task.kernel->signature.starts_with(op);
  });
  expect(found != tasks.end());
  return *found;
}

void my_relu(const fusile::TileCall& tile) {
  std::vector<float> values = fusile::read<float>(tile.call.input(0));
  for (float& value : values) value = std::max(value, 0.0F);
  fusile::write(tile.call.output(), values);
}

/// Its Relu forgets to clamp.
void launch_relu(const fusile::TaskCall& call) { copy(call.view(0), call.view(1)); }

}  // namespace

void operators_page() {
  // Without a decomposition, an operator is written to a file as it is.
  fusile::OpInfo opaque = fusile::op_info<acme::CausalConv>();
  opaque.decompose = nullptr;
  fusile::GraphBuilder b;
  b.output("y", b.add(opaque, {b.input("x", {1, 2, 8}), b.weights({2, 1, 4})})[0]);
  fusile::onnx::save("mamba.onnx", b.finish());

  fusile::OpSet ops = fusile::builtin_ops();
  ops.add<acme::CausalConv>();
  const fusile::Graph graph = fusile::onnx::load("mamba.onnx", ops);
  expect(graph.is<acme::CausalConv>(graph.sorted_nodes().at(0)));
}

void hardware_page() {
  const fusile::Graph graph = static_model();
  const fusile::Program program = fusile::compile<MyNpu>(graph);
  expect(simulates(program));

  const fusile::Program banked = fusile::compile<BankedNpu>(graph);
  for (const fusile::Buffer& buffer : task_of(banked, "Conv").kernel->program.buffers)
    expect(buffer.size == 0 || (buffer.offset >= 4_KiB && buffer.offset % 1_KiB == 0));
  expect(simulates(banked));

  const fusile::Program modest = fusile::compile<ModestNpu>(graph);
  expect(task_of(modest, "Linear").fallback_reason.starts_with("my-npu has no Linear"));
  expect(simulates(modest));

  const fusile::Program blocked = fusile::compile<BlockedNpu>(graph);
  expect(!task_of(blocked, "Conv").arguments.back().blocks.empty() && simulates(blocked));
}

void tiling_page() {
  const fusile::Graph graph = static_model();
  fusile::CompileOptions options;
  options.tilers.add("Conv", [](const fusile::TilingRequest& request) {
    std::optional<fusile::TilingResult> result = fusile::default_tiler(request);
    if (result) result->workspaces = {4_KiB};
    return result;
  });
  const fusile::Program program = fusile::compile<MyNpu>(graph, options);
  expect(task_of(program, "Conv").workspaces.at(0).size == 4_KiB && simulates(program));
}

void programs_page() {
  const auto graph = fusile::onnx::load("model.onnx");
  const auto program = fusile::compile<MyNpu>(graph, {.bindings = {.dims = {{"batch", 1}}}});
  for (const fusile::Task& task : program.tasks()) std::cout << task.kernel->signature << '\n';

  fusile::Simulator simulator(program);
  expect(are_right(simulator.run(model_inputs())));
  expect(simulator.counted_dram_bytes() == program.summary().dram_bytes);
}

void backends_page() {
  const fusile::Graph graph = static_model();
  expect(task_of(fusile::compile<MyNpu>(graph), "Conv").origins.size() == 2);
  expect(task_of(fusile::compile<ChoosyNpu>(graph), "Conv").origins.size() == 1);

  const fusile::Program usual = fusile::compile<MyNpu>(graph, {.fusion = false});
  const fusile::Program program = fusile::compile<ChoosyNpu>(graph, {.fusion = false});
  expect(task_of(program, "MaxPool").estimated_cycles >
         2 * task_of(usual, "MaxPool").estimated_cycles);
  const auto inputs = model_inputs();
  fusile::Session session(fusile::compile<RunningNpu>(graph));
  expect(session.runner<MyRunner>() != nullptr && are_right(session.run(inputs)));

  const auto outputs = fusile::Simulator(program, {.steps = {{"Relu", my_relu}}}).run(inputs);
  expect(are_right(outputs));

  const fusile::OwnKernels mine{.operators = {{"Relu", launch_relu}}};
  const auto departure = fusile::first_departure(program, inputs, mine);
  if (departure) std::cout << departure->description << '\n';
  expect(departure && &program.tasks()[departure->task] == &task_of(program, "Relu"));
}

void options_page() {
  fusile::CompileOptions options;
  const auto expect_mixed = [&] {
    expect(std::exchange(options, {}).precision == fusile::Precision::mixed_fp16);
  };
  options.precision = fusile::Precision::mixed_fp16;
  expect_mixed();

  fusile::set_option(options, "precision", "mixed_fp16");
  expect_mixed();

  fusile::set_option(options, "ACL_PRECISION_MODE", "allow_mix_precision");
  expect_mixed();
}

void report_page() {
  const fusile::Graph graph = static_model();
  const fusile::Report report = fusile::make_report<MyNpu>(graph);
  fusile::save_html("plan.html", report, {.title = "My model"});
  fusile::save_dot("nodes.dot", report, fusile::GraphView::before);
  fusile::save_trace("timeline.json", report.program());
  for (const char* file : {"plan.html", "nodes.dot", "timeline.json"})
    expect(std::filesystem::file_size(file) > 0);
  expect(to_string(report.program()) == to_string(fusile::compile<MyNpu>(graph)));
}

void packing_page() {
  std::vector<fusile::Allocation> buffers{{0, 3, 4096}, {2, 9, 1024}};  // [lower, upper), size
  auto small = fusile::pack(buffers);                // stops within 1% of live_bytes_bound(buffers)
  auto within = fusile::pack_within(buffers, 8192);  // or throws ErrorKind::does_not_fit
  expect(small.size == 5120 && within.size <= 8192 && within.offsets[0] != within.offsets[1]);
}

}  // namespace manual
