#include <set>

#include "failure.hpp"
#include "fusile/backend/cpu/executor.hpp"
#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/hardware/cpu.hpp"
#include "onnx/files.hpp"
#include "support/chips.hpp"

namespace fusile::test {
namespace {

using Settings = std::initializer_list<std::pair<std::string_view, std::string_view>>;

CompileOptions named_options(Settings settings) {
  CompileOptions options;
  for (const auto& [name, value] : settings) set_option(options, name, value);
  return options;
}

std::string key_text(Settings settings) {
  return detail::canonical_text(
      compilation_for<TinyChip>(builtin_patterns(), named_options(settings)));
}

std::string option_refusal(std::string_view name, std::string_view value) {
  return failure(ErrorKind::bad_argument, [&] { return named_options({{name, value}}); });
}

TEST_CASE("each option reads back what was set, and can be reset") {
  const std::vector<std::pair<std::string_view, std::string_view>> samples{
      {"fusion", "off"},
      {"l2", "off"},
      {"training", "on"},
      {"disabled", "a,b"},
      {"fusion_switch_file", "a b.cfg"},
      {"cores", "7"},
      {"ub_size", "4096"},
      {"l2_size", "0"},
      {"precision", "mixed_bf16"},
      {"wide_operators", "Conv"},
      {"implementation", "high_precision"},
      {"implementation_operators", "Conv,Gemm"},
      {"planning", "quick"},
      {"objective", "sram"},
      {"auto_tune", "on"},
      {"debug_level", "2"},
      {"debug_dir", "here"},
      {"cache_mode", "force"},
      {"cache_dir", "there"},
      {"cache_size", "1024"},
      {"cache_tag", "mine"}};
  REQUIRE(samples.size() == option_table().size());
  for (const auto& [name, value] : samples) {
    CAPTURE(name);
    CompileOptions options = named_options({{name, value}});
    for (const OptionInfo& info : option_table()) {
      const std::string usual = get_option({}, info.name);
      CHECK(get_option(options, info.name) == (info.name == name ? value : usual));
    }
    set_option(options, name, get_option({}, name));
    CHECK(get_option(options, name) == get_option({}, name));
    CHECK(get_option(options, name) != value);
  }
}

TEST_CASE("options take Ascend's spellings") {
  const CompileOptions options = named_options({{"ACL_PRECISION_MODE", "allow_mix_precision"},
                                                {"ACL_AICORE_NUM", " 2 "},
                                                {"auto_tune_mode", "GA,RL"},
                                                {"OP_SELECT_IMPL_MODE", "high_precision"},
                                                {"ACL_OPTYPELIST_FOR_IMPLMODE", "Conv2D, Softmax"},
                                                {"ACL_OP_DEBUG_LEVEL", "4"},
                                                {"ACL_OP_COMPILER_CACHE_MODE", "disable"},
                                                {"ACL_OP_COMPILER_CACHE_DIR", "kept"},
                                                {"ACL_OP_PERFORMANCE_MODE", "normal"},
                                                {"UB-Size", "1.5 kib"}});
  CHECK(options.precision == Precision::mixed_fp16);
  CHECK(options.cores == 2);
  CHECK(options.auto_tune);
  CHECK(options.implementation == Implementation::high_precision);
  CHECK(options.implementation_operators == std::vector<std::string>{"Conv2D", "Softmax"});
  CHECK(options.debug_level == 3);
  CHECK(options.cache_mode == CacheMode::off);
  CHECK(options.cache_dir == "kept");
  CHECK(options.planning == Planning::quick);
  CHECK(options.ub_size == 1536);
  CHECK(named_options(
            {{"implementation_operators", "Conv"}, {"implementation", "high_precision_for_all"}})
            .implementation_operators.empty());
}

TEST_CASE("an unknown option, value or operator type gets the nearest known one") {
  CHECK(option_refusal("precison", "keep") ==
        "there is no option precison; the nearest is precision");
  CHECK(option_refusal("planning", "quik") ==
        "planning takes one of thorough, quick, not 'quik'; the nearest is quick");
  CHECK(option_refusal("precision", "mixed").ends_with("the nearest is mixed_fp16"));
  CHECK(option_refusal("cores", "0") == "cores takes 1 to 4096, not '0'");
  CHECK(option_refusal("fusion", "-1").starts_with("fusion takes one of on, off"));
  CHECK(option_refusal("ub_size", "196.608").starts_with("ub_size takes a size"));
  CHECK(failure(ErrorKind::bad_argument, [] {
          return plan(conv_stack(1, 4, 1), {.wide_operators = {"Sofmax"}});
        }) == "there is no operator type Sofmax; the nearest is Softmax");
}

TEST_CASE("the canonical text follows what changes a plan, and not its spelling") {
  std::set<std::string> texts{key_text({})};
  const Settings changes{{"fusion", "off"},
                         {"l2", "off"},
                         {"training", "on"},
                         {"disabled", "silu"},
                         {"disabled", "dead_code"},
                         {"precision", "fp16"},
                         {"wide_operators", "Conv"},
                         {"implementation", "high_precision"},
                         {"implementation_operators", "Conv"},
                         {"planning", "quick"},
                         {"auto_tune", "on"},
                         {"cache_tag", "a\nb"}};
  for (const auto& change : changes) CHECK(texts.insert(key_text({change})).second);
  CHECK(key_text({{"debug_dir", "a"}, {"cache_dir", "b"}, {"cache_mode", "force"}}) ==
        key_text({}));
  CHECK(key_text({{"disabled", "Mish,silu,mish"}, {"wide_operators", "softmax,Conv2D"}}) ==
        key_text({{"disabled", "silu,mish"}, {"wide_operators", "Conv,Softmax"}}));
}

TEST_CASE("the core count bounds each task's blocks") {
  const Example example = conv_stack(2, 12, 2);
  for (const int cores : {1, 2}) {
    const Program program = plan(example, {.cores = cores});
    CHECK(any_task(program, [&](const Task& task) { return task.block_count() == cores; }));
    CHECK_FALSE(any_task(program, [&](const Task& task) { return task.block_count() > cores; }));
  }
}

TEST_CASE("quick planning slices nothing, and is still right") {
  const Example example = conv_stack(8, 16, 3);
  const Program thorough = plan(example);
  const Program quick = plan(example, {.planning = Planning::quick});
  CHECK(thorough.summary().sliced_kernels > 0);
  CHECK(quick.summary().sliced_kernels == 0);
  CHECK(quick.summary().dram_bytes > thorough.summary().dram_bytes);
  check_simulates(example, quick);
}

TEST_CASE("high precision on the CPU makes the listed convolutions more exact") {
  ExampleBuilder b;
  const Example example =
      b.finish("conv", {b.conv(b.data({1, 32, 16, 16}), 32, 3, {{"pads", {1, 1, 1, 1}}})});
  const Tensor expected = reference::run(example.graph, example.inputs).front().tensor;
  const auto error = [&](Settings settings) {
    cpu::Executor executor(plan<hardware::Cpu>(example, named_options(settings)));
    return reference::compare(executor.run(example.inputs).front().tensor, expected).error;
  };
  const double precise = error({{"implementation", "high_precision"}});
  CHECK(precise < error({}));
  CHECK(error({{"implementation", "high_precision"}, {"implementation_operators", "conv2d"}}) ==
        precise);
  CHECK(error({{"implementation", "high_precision"}, {"implementation_operators", "Softmax"}}) ==
        error({}));
}

TEST_CASE("high precision on a chip marks the kernel, and shares no sum among cores") {
  ExampleBuilder b;
  const Example example = b.finish("sum", {b.reduce("ReduceSum", b.data({1, 60'000}), {1})});
  const auto planned = [&](std::vector<std::string> types) {
    return plan<RichChip>(example, {.implementation = Implementation::high_precision,
                                    .implementation_operators = std::move(types)});
  };
  CHECK(planned({"Conv"}).tasks().front().arguments.back().zeroed);
  for (const Program& program : {planned({}), planned({"ReduceSum"})}) {
    CHECK_FALSE(program.tasks().front().arguments.back().zeroed);
    CHECK((program.tasks().front().kernel->tiling_key & 4U) != 0);
    check_simulates(example, program);
  }
}

TEST_CASE("each debug level writes more") {
  ExampleBuilder b;
  const Example example =
      b.finish("layer", {b.op("Relu", {b.batch_norm(b.conv(b.data({1, 4, 6, 6}), 4, 1))})});
  const Folder folder;
  for (const int level : {0, 1, 2, 3}) {
    plan(example, {.precision = Precision::force_fp16,
                   .debug_level = level,
                   .debug_dir = folder / std::to_string(level)});
  }
  CHECK(folder.listing() == "1 2 3 ");
  CHECK(folder.listing("1") == "fusion_result.json patterns.txt tasks.txt ");
  CHECK(folder.listing("2") == "fusion_result.json patterns.txt tasks.txt tilings.txt ");
  CHECK(has(folder.read("1/fusion_result.json"),
            R"("conv_batchnorm": {"match_times": "1", "effect_times": "1"})"));
  CHECK(has(folder.read("2/tilings.txt"), "extents [1, 4, 6, 6"));
  CHECK(has(folder.read("3/graph_0_imported.txt"), "= BatchNormalization("));
  CHECK_FALSE(has(folder.read("3/graph_1_rewritten.txt"), "= BatchNormalization("));
  CHECK_FALSE(has(folder.read("3/graph_1_rewritten.txt"), "float16"));
  CHECK(has(folder.read("3/graph_2_precision.txt"), "float16"));
  CHECK(has(folder.read("3/graph_3_legal.txt"), "= Conv("));
  CHECK(has(folder.read("3/graph_4_grouped.txt"), "matrix kernel by conv_elemwise"));
  CHECK(has(failure(ErrorKind::bad_file,
                    [&] {
                      return plan(example,
                                  {.debug_level = 1, .debug_dir = folder / "1/tasks.txt/x"});
                    }),
            "the debug folder cannot be made"));
}

}  // namespace
}  // namespace fusile::test
