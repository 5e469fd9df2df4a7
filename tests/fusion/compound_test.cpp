// Kernels with several anchors, rolling buffers, and reductions in parts.
#include <cmath>
#include <set>

#include "failure.hpp"
#include "fusile/graph/views.hpp"
#include "fusile/ops/activation.hpp"
#include "fusile/ops/convolution.hpp"
#include "fusile/program/views.hpp"
#include "fusile/runtime/program_file.hpp"
#include "fusile/runtime/session.hpp"
#include "onnx/files.hpp"
#include "support/random_chain.hpp"
#include "support/random_chip.hpp"

namespace fusile::test {
namespace {

struct LoneCore : TinyChip {
  static constexpr int cores = 1;
  static constexpr Bytes ub_size = 24_KiB;
  static constexpr Bytes l2_size = 0;
};

/// The pattern that makes all of an example one kernel, which simulates right near its floor.
std::string only_scope_of(const auto& build, double most_traffic) {
  ExampleBuilder b;
  const ValueId result = build(b);
  const Example example = b.finish("block", {result});
  const Program program = plan<LoneCore>(example);
  check_simulates(example, program);
  CAPTURE(kernel_list(program));
  CHECK(program.summary().kernels == 1);
  CHECK(over_floor(program) <= most_traffic);
  return program.tasks()[0].pattern;
}

ValueId padded_conv(ExampleBuilder& b, ValueId x, std::int64_t filters, std::int64_t groups = 1) {
  return b.op("Relu", {b.conv(x, filters, 3, {{"pads", {1, 1, 1, 1}}, {"group", groups}})});
}

Example long_attention(std::int64_t queries, std::int64_t keys, const Tensor& mask,
                       Attributes given = {}) {
  ExampleBuilder b;
  // Scores reach far past where exp overflows.
  const ValueId y = b.op("ScaledAttention",
                         {b.data({1, 2, queries, 8}, -9, 9), b.data({1, 1, keys, 8}, -9, 9),
                          b.data({1, 1, keys, 5}), b.data(mask)},
                         std::move(given));
  return b.finish("attention", {y});
}

}  // namespace

TEST_CASE("the built-in scopes keep a block's inner values on the core") {
  CHECK(only_scope_of(
            [](ExampleBuilder& b) {
              return b.op("MaxPool", {padded_conv(b, b.data({1, 4, 32, 24}), 16)},
                          {{"kernel_shape", {2, 2}}, {"strides", {2, 2}}});
            },
            1.3) == "conv_pool");
  CHECK(only_scope_of(
            [](ExampleBuilder& b) {
              const ValueId x = b.data({1, 4, 40, 12});
              return b.op(
                  "Add",
                  {x, b.conv(padded_conv(b, b.op("Relu", {b.conv(x, 16, 1)}), 16, 16), 4, 1)});
            },
            1.3) == "inverted_residual");
  CHECK(only_scope_of(
            [](ExampleBuilder& b) {
              const ValueId x = b.data({1, 16, 40, 8});
              return b.op("Add", {x, b.conv(padded_conv(b, b.conv(x, 4, 1), 4), 16, 1)});
            },
            1.3) == "bottleneck");
  CHECK(only_scope_of(
            [](ExampleBuilder& b) {
              return padded_conv(b, padded_conv(b, b.data({1, 4, 60, 12}), 8), 4);
            },
            1.3) == "conv_chain");
  CHECK(only_scope_of(
            [](ExampleBuilder& b) {
              return b.matmul(b.op("Relu", {b.matmul(b.data({200, 16}), 64)}), 16);
            },
            1.01) == "mlp");
  CHECK(only_scope_of(
            [](ExampleBuilder& b) {
              const ValueId x = b.data({200, 16});
              return b.matmul(b.op("Mul", {b.op("Tanh", {b.matmul(x, 40)}), b.matmul(x, 40)}), 16);
            },
            1.01) == "gated_mlp");
  CHECK(
      only_scope_of(
          [](ExampleBuilder& b) { return b.matmul(b.over_root_mean(b.data({200, 32}), {1}), 16); },
          1.01) == "norm_product");
  CHECK(only_scope_of(
            [](ExampleBuilder& b) {
              const ValueId x = b.data({1, 8, 30, 30});
              const ValueId squeezed = b.op("Relu", {b.conv(b.op("GlobalAveragePool", {x}), 2, 1)});
              return b.op("Mul", {x, b.op("Sigmoid", {b.conv(squeezed, 8, 1)})});
            },
            1.5) == "squeeze_excite");
}

TEST_CASE("a long chain on one core rolls its rows, and the simulator holds it to their order") {
  const Example example = conv_stack(1, 24, 3);
  const Program program = plan<LoneCore>(example, {.ub_size = 20_KiB});
  const TileProgram& tiles = program.tasks()[0].kernel->program;
  REQUIRE(ranges::distance(instructions<Roll>(tiles)) > 0);
  check_simulates(example, program);

  detail::ProgramParts parts = program.parts();
  Kernel kernel = *parts.tasks[0].kernel;
  const Roll roll = *instructions<Roll>(tiles).begin();
  // Another tile now takes the rolled buffer's room between two rounds.
  for (const Load& load : instructions<Load>(tiles)) {
    Buffer& input = kernel.program.buffers[load.buffer];
    if (input.whole != tiles.buffers[roll.buffer].whole) continue;
    input.offset = tiles.buffers[roll.buffer].offset;
    input.copies = 1;
  }
  parts.tasks[0].kernel = std::make_shared<const Kernel>(std::move(kernel));
  CHECK(mentions(
      failure(ErrorKind::fault, [&] { return Simulator(Program(parts)).run(example.inputs); }),
      "out of order"));
}

TEST_CASE("a chip or a tiler that takes one anchor gets no more") {
  const Example example = conv_stack(1, 16, 2);
  Target single = target_of<LoneCore>;
  single.scope_anchors = 1;
  CHECK(kernel_list(plan_for(single, example)) == "Conv+Relu Conv+Relu");
  CompileOptions options;
  options.tilers.add("Conv", default_tiler);
  CHECK(kernel_list(plan<LoneCore>(example, options)) == "Conv+Relu Conv+Relu");
}

TEST_CASE("attention over more keys than fit is one kernel, with an online softmax") {
  constexpr std::int64_t keys = 3000;
  std::vector<float> mask(4 * keys);
  // The rows see the last key, the first, all, and none.
  std::fill_n(mask.begin(), (2 * keys) - 1, -INFINITY);
  mask[keys - 1] = mask[keys] = 0;
  std::fill_n(mask.begin() + (3 * keys), keys, -INFINITY);
  for (const Attributes& given :
       {Attributes(), Attributes{{"zero_nan_rows", 1}}, Attributes{{"zero_blind_rows", 1}}}) {
    const Example example = long_attention(4, keys, Tensor(DType::float32, {4, keys}, mask), given);
    const Program program = plan<LoneCore>(example, {.ub_size = 4_KiB});
    CHECK(kernel_list(program) == "ScaledAttention");
    CHECK(over_floor(program) < 1.01);
    check_simulates(example, program);
  }
}

TEST_CASE("a window that fits no tile is reduced in parts") {
  for (const char* pool : {"MaxPool", "AveragePool"}) {
    for (const auto& [extents, window] :
         {std::pair<Extents, Attributes>{{1, 2, 50, 50}, {{"kernel_shape", {50, 50}}}},
          {{1, 1, 60, 60},
           {{"kernel_shape", {40, 45}}, {"strides", {9, 9}}, {"pads", {3, 0, 2, 4}}}},
          {{1, 1, 1700}, {{"kernel_shape", Extents{1500}}, {"strides", Extents{50}}}}}) {
      ExampleBuilder b;
      const Example example = b.finish("pool", {b.op(pool, {b.data(extents)}, window)});
      const Program program = plan(example);
      CHECK(program.summary().host_kernels == 0);
      check_simulates(example, program);
    }
  }
}

TEST_CASE("a team of cores shares a reduction that no one of them could split otherwise") {
  const Example example = long_attention(1, 4000, Tensor(DType::float32, {1, 4000}));
  Target target = target_of<LoneCore>;
  target.cores = 8;
  target.team_cores = 4;
  const Program program = plan_for(target, example);
  const TileProgram& tiles = program.tasks()[0].kernel->program;
  REQUIRE(tiles.team_loop());
  CHECK(tiles.loops[*tiles.team_loop()].blocks() == 4);
  check_simulates(example, program);

  detail::ProgramParts parts = program.parts();
  parts.target.team_cores = 2;
  CHECK(mentions(
      failure(ErrorKind::fault, [&] { return Simulator(Program(parts)).run(example.inputs); }),
      "a team of 4"));
}

TEST_CASE("any chain is right as one kernel, on any chip and on the CPU") {
  const Folder folder;
  const pattern::PatternList<Graph> patterns = with_any_chain();
  std::set<std::string_view> seen;
  for (std::uint64_t seed = 0; seed < seed_count(120); ++seed) {
    CAPTURE(seed);
    const Example example = RandomChain(seed).make();
    const CompileOptions options{.bindings = {.inputs = example.inputs}};
    Random random(seed);
    const RandomChip chip(random);
    Target plain = target_of<RichChip>;
    plain.cores = 1;
    plain.l2_size = 0;
    plain.l1_size = plain.l0c_size = plain.ub_size = random.integer(4, 16) << 10;
    std::optional<Program> program;
    (void)failure(ErrorKind::does_not_fit, [&] {
      return program =
                 compile(seed % 2 == 0 ? plain : chip.target(), example.graph, patterns, options);
    });
    if (!program) continue;
    CHECK_NOTHROW(save_program(folder / "chip.fusile", *program));
    CHECK_NOTHROW(check_simulates(example, load_program(folder / "chip.fusile")));
    const std::string listing = to_string(*program);
    for (const std::string_view feature :
         {"roll b", "is part of", " in 1..", "ScaledAttention.update"}) {
      if (listing.find(feature) != std::string::npos) seen.insert(feature);
    }
    const Program on_cpu = compile("cpu", example.graph, patterns,
                                   {.bindings = options.bindings, .cores = 2, .ub_size = 8_KiB});
    CHECK_NOTHROW(save_program(folder / "cpu.fusile", on_cpu));
    CHECK(mismatch(example, Session(on_cpu).run(example.inputs)) == "");
    if (to_string(on_cpu).find("is part of") != std::string::npos) seen.insert("parts on the CPU");
    if (to_string(on_cpu).find("roll b") != std::string::npos) seen.insert("rolls on the CPU");
  }
  CHECK(seen.size() == 6);
}

TEST_CASE("views give a graph's nodes, producers and uses") {
  const Example example = conv_stack(1, 4, 2);
  const Graph& graph = example.graph;
  CHECK(ranges::distance(nodes(graph)) == 4);
  for (const NodeId relu : nodes<op::Relu>(graph)) {
    CHECK(graph.is<op::Conv>(*producers(graph, relu).begin()));
    CHECK(ranges::distance(uses(graph, relu)) == 1);
  }
  CHECK(ranges::distance(nodes<op::Relu>(graph)) == 2);
}

TEST_CASE("views give a task's blocks, tiles and steps") {
  const Program program = plan(conv_stack(2, 14, 1));
  const Task& task = program.tasks()[0];
  std::int64_t positions = 0;
  for (const Box& block : blocks(task)) {
    for (const Box& tile : tiles(task.kernel->program, block))
      positions += element_count(tile.extents);
  }
  CHECK(positions == 2 * 8 * 14 * 14 * 8);
  std::string names;
  for (const Step& step : steps(*task.kernel)) names += step.op->key.name;
  CHECK(names == "ConvRelu");
}

}  // namespace fusile::test
