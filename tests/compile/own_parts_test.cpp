// What users bring, be it a map, a stride, a rule or a tiler, is used or else reported.
#include <range/v3/algorithm/find.hpp>

#include "failure.hpp"
#include "fusile/fusion/patterns.hpp"
#include "fusile/hardware/ethos.hpp"
#include "fusile/ops/quantized_vector.hpp"
#include "support/chips.hpp"

namespace fusile::test {

struct KeyedChip : TinyChip {};

}  // namespace fusile::test

template <>
struct fusile::Tiler<fusile::test::KeyedChip, fusile::OpClass::elementwise> {
  static std::optional<TilingResult> tile(const TilingRequest& request) {
    std::optional<TilingResult> result = default_tiler(request);
    if (result) result->key = 42;
    return result;
  }
};

namespace fusile::test {
namespace {

using pattern::Axis;

struct Mapped : Reverse {
  static constexpr std::string_view name = "Mapped";
  static inline IndexMap map;
  static std::optional<IndexMap> index_map(const Signature& /*node*/,
                                           std::span<const TensorType> /*results*/) {
    return map;
  }
};

/// A convolution with a Relu, whose filters come last.
struct FusedConv {
  static constexpr std::string_view domain = "test";
  static constexpr std::string_view name = "FusedConv";
  static constexpr std::array operands{operand("x"), operand("gain"),
                                       operand("w").as(OperandRole::weights)};
  static constexpr OpClass op_class = OpClass::contraction;
  static constexpr OpProperties properties{.spatial = true};

  static TensorTypes infer(const Signature& node) {
    Shape shape = node.shape(0);
    shape[1] = node.shape(2)[0];
    return {{node.dtype(0), shape}};
  }
  static std::optional<IndexMap> index_map(const Signature& /*node*/,
                                           std::span<const TensorType> /*results*/) {
    const auto same = AxisAccess::same;
    const AxisAccess channels = AxisAccess::reduced(0);
    return IndexMap{{{same(0), channels, same(2), same(3)},
                     {},
                     {same(1), channels, AxisAccess::whole(), AxisAccess::whole()}}};
  }
  static void init(const Call& /*call*/, const MutableTensorView& sums) {
    write(sums, std::vector<double>(sums.size()));
  }
  static void update(const Call& call, const MutableTensorView& sums) {
    const std::vector<double> x = read<double>(call.input(0));
    const std::vector<double> w = read<double>(call.input(2));
    std::vector<double> y = read<double>(sums);
    const std::int64_t plane = sums.extents[2] * sums.extents[3];
    const std::int64_t depth = call.input(0).extents[1];
    for (std::int64_t at = 0; at < std::ssize(y); ++at) {
      const std::int64_t sample = at / plane / sums.extents[1];
      for (std::int64_t c = 0; c < depth; ++c)
        y[at] += x[(((sample * depth) + c) * plane) + (at % plane)] *
                 w[(at / plane % sums.extents[1] * depth) + c];
    }
    write(sums, y);
  }
  static void merge(const Call& /*call*/, const MutableTensorView& sums, const TensorView& later) {
    std::vector<double> y = read<double>(sums);
    std::ranges::transform(y, read<double>(later), y.begin(), std::plus());
    write(sums, y);
  }
  static void finish(const Call& call, const TensorView& sums) {
    std::vector<double> y = read<double>(sums);
    for (double& value : y) value = std::max(0.0, value * read<double>(call.input(1)).front());
    write(call.output(), y);
  }
  static void evaluate(const Call& call) {
    Tensor sums(DType::float32, call.output().extents);
    update(call, sums.mutable_view());
    finish(call, sums.view());
  }
};

template <Axis Along, int Most = 64>
struct CutAlong : pattern::Stride<"mine"> {
  using match = pattern::Region<pattern::SeparableAlong<Along>, 1, Most>;
};

struct CountSums : pattern::Rule<"count_sums"> {
  using match = pattern::Op<op::QLinearAdd>;
  static inline int seen = 0;
  static ValueId rewrite(const auto& /*m*/, NodeBuilder& /*b*/) {
    ++seen;
    return ValueId::none;
  }
};

std::string warnings_of(const Target& target, CompileOptions options) {
  std::string said;
  options.on_warning = [&](std::string_view message) { said += message; };
  (void)compile(target, conv_stack(1, 4, 1).graph, builtin_patterns(), options);
  return said;
}

}  // namespace

TEST_CASE("a wrong index map is named") {
  const auto flaw = [](IndexMap map) {
    Mapped::map = std::move(map);
    ExampleBuilder b;
    const Example example = b.finish("mapped", {b.add<Mapped>({b.data({64, 32})})});
    return failure(ErrorKind::bad_argument, [&] { return plan(example); });
  };
  const AxisAccess rows = AxisAccess::same(0);
  CHECK(mentions(flaw({}), "the index map of Mapped has 0 accesses for 1 operands"));
  CHECK(mentions(flaw({{{rows}}}), "gives 1 axes for operand 0, which has 2"));
  CHECK(mentions(flaw({{{rows, AxisAccess::same(7)}}}), "names axis 7 of a result that has 2"));
  CHECK(mentions(flaw({{{rows, rows}}, {}, {-1}}), "names axis -1"));
  CHECK(mentions(flaw({{{rows, AxisAccess::window(1, 1, 0, 1, 0)}}}), "divisor is below 1"));
  CHECK(mentions(flaw({{{AxisAccess::reduced(0), AxisAccess::reduced(0)}}}), "both 64 and 32"));
}

TEST_CASE("a stride that names rows cuts rows") {
  const auto with = [](auto stride, const Example& example, Bytes l2_size) {
    return compile<TinyChip>(example.graph,
                             builtin_patterns() + pattern::PatternSet<decltype(stride)>{},
                             {.disabled = {"multi_batch_stride"}, .l2_size = l2_size});
  };
  // Whole samples of the second would fit, too.
  for (const Example& example : {conv_stack(1, 48, 3), conv_stack(4, 24, 3)}) {
    const Program program = with(CutAlong<Axis::rows>{}, example, 64_KiB);
    CHECK(program.tasks().back().origin[2] > 0);
    check_simulates(example, program);
  }
}

TEST_CASE("a stride that slices nothing leaves its kernels to the next") {
  const Example example = conv_stack(7, 14);
  const Program program = compile<TinyChip>(
      example.graph, builtin_patterns() + pattern::PatternSet<CutAlong<Axis::batch, 1>>{},
      {.l2_size = 48_KiB});
  CHECK(count_of(program, "mine").matched > 0);
  CHECK(count_of(program, "multi_batch_stride").applied == 1);
  CHECK(program.summary().dram_bytes == plan(example, {.l2_size = 48_KiB}).summary().dram_bytes);
}

TEST_CASE("a user's rule sees the nodes that planning makes") {
  ExampleBuilder b;
  const auto convert = [&](std::string_view op, ValueId x) {
    return b.op(op, {x, b.scalar(0.1), b.scalar(0, DType::int8)});
  };
  const auto real = [&] { return convert("DequantizeLinear", b.data({64}, -9, 9, DType::int8)); };
  const Example example =
      b.finish("sum", {convert("QuantizeLinear", b.op("Add", {real(), real()}))});
  const Program program =
      compile("ethos-u65", example.graph, builtin_patterns() + pattern::PatternSet<CountSums>{});
  CHECK(kernel_list(program) == "QLinearAdd");
  CHECK(CountSums::seen > 0);
  CHECK(count_of(program, "count_sums").matched > 0);
}

TEST_CASE("a chip's target keeps its tilers") {
  ExampleBuilder b;
  const Example example = b.finish("relu", {b.op("Relu", {b.data({64})})});
  Target target = target_of<KeyedChip>;
  target.double_buffering = false;
  CHECK(compile(target, example.graph, builtin_patterns()).tasks()[0].kernel->tiling_key == 42);
}

TEST_CASE("a tiler for MatMul serves the Linear that the rules make of it") {
  ExampleBuilder b;
  const Example example =
      b.finish("layer", {b.op("Add", {b.matmul(b.data({4, 8}), 8), b.weights({8})})});
  CompileOptions options;
  options.tilers.add("MatMul", Tiler<KeyedChip, OpClass::elementwise>::tile);
  const Program program = plan(example, options);
  CHECK(kernel_list(program) == "Linear");
  CHECK(program.tasks()[0].kernel->tiling_key == 42);
}

TEST_CASE("a name that matches nothing, or an option that does nothing, is reported") {
  Target target = target_of<TinyChip>;
  CHECK(warnings_of(target, {}) == "");
  CHECK(mentions(warnings_of(target, {.tilers = TilerRegistry().add("MatMull", default_tiler)}),
                 "no operator type MatMull; the nearest is MatMul"));
  CHECK(mentions(warnings_of(target, {.cache_dir = "unused"}), "nothing is kept in the cache"));
  const std::array listed{SupportedOperator{"Conv"}, SupportedOperator{"ReLU"}};
  target.operators = listed;
  CHECK(mentions(warnings_of(target, {}), "no operator type ReLU"));
}

TEST_CASE("in a flat L2 each tensor takes consecutive bytes") {
  ExampleBuilder b;
  ValueId x = b.data({1, 4, 12, 12});
  for (const std::int64_t channels : {8, 16, 12, 20, 8, 16}) {
    x = b.conv(x, channels, 1);
    x = b.op("Add", {x, b.conv(b.op("Relu", {b.conv(x, 24, 1)}), channels, 1)});
  }
  const Example example = b.finish("residuals", {x});
  Target target = target_of<TinyChip>;
  target.l2_size = 40_KiB;
  const Program paged = compile(target, example.graph, builtin_patterns());
  target.flat_l2 = true;
  const Program flat = compile(target, example.graph, builtin_patterns());
  check_simulates(example, flat);
  CHECK(flat.summary().dram_bytes < paged.summary().dram_bytes * 3 / 2);
  detail::ProgramParts parts = paged.parts();
  parts.target.flat_l2 = true;
  CHECK(mentions(
      failure(ErrorKind::fault, [&] { return Simulator(Program(parts)).run(example.inputs); }),
      "has no place in a flat L2"));
  static_assert(target_of<hardware::EthosU65>.flat_l2);
}

TEST_CASE("a depthwise filter is not padded to a block of input channels") {
  ExampleBuilder b;
  const Example example =
      b.finish("depthwise", {b.conv(b.data({1, 8, 6, 6}), 8, 3, {{"group", 8}})});
  Target target = target_of<RichChip>;
  target.layouts = {.feature_maps = "NCHW4c", .filters = "OIHW4o64i"};
  const Program program = compile(target, example.graph, builtin_patterns());
  CHECK(program.weight_size() <= 320);
  check_simulates(example, program);
}

TEST_CASE("a user's convolution gets the memories, layouts, rate and precision of a built-in one") {
  ExampleBuilder b;
  const Example example = b.finish(
      "own",
      {b.add<FusedConv>({b.data({1, 16, 6, 6}), b.data(Extents()), b.weights({8, 16, 1, 1})})});
  Target target = target_of<RichChip>;
  target.layouts = {.feature_maps = "NCHW4c", .filters = "HWIO"};
  const Program program =
      compile(target, example.graph, builtin_patterns(), {.precision = Precision::mixed_fp16});
  CHECK(mismatch(example, Simulator(program).run(example.inputs), 1e-2) == "");
  const Task& task = *std::ranges::find(program.tasks(), KernelKind::custom,
                                        [](const Task& one) { return one.kernel->kind; });
  auto all = steps(*task.kernel);
  const Step& step = *ranges::find(all, &op_info<FusedConv>(), &Step::op);
  const Buffer& filters = task.kernel->program.buffers[step.inputs.at(2)];
  CHECK(filters.memory == Memory::l1);
  CHECK(filters.layout == Layout{2, 3, 1, 0});
  CHECK(filters.dtype == DType::float16);
  CHECK(task.workload->busy[Workload::matrix] > 0);
}

TEST_CASE("what no tile holds, whole or in parts, leaves the cores") {
  ExampleBuilder b;
  const ValueId x = b.data({1, 2, 42, 42});
  const Example example = b.finish(
      "far",
      {b.op("MaxPool", {x}, {{"kernel_shape", {40, 40}}}), b.op("Hardmax", {b.data({1, 2000})}),
       b.conv(x, 2, 3, {{"dilations", {20, 20}}}), b.op("LpNormalization", {b.data({1, 2000})})});
  for (const Program& program :
       {plan<TinyChip>(example, {.ub_size = 2_KiB}), plan<RichChip>(example)}) {
    CHECK(any_task(program, [](const Task& task) {
      return task.fallback_reason == "its smallest tiles do not fit";
    }));
    CHECK(mismatch(example, Simulator(program).run(example.inputs)) == "");
  }
}

}  // namespace fusile::test
