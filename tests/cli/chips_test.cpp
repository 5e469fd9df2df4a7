// Chips from files and plug-ins, and sweeps over their traits.
#include "command.hpp"

namespace fusile::test {
namespace {

using namespace proto;

/// Two products of 64 x 64, and an input of 256 rows.
struct WithProducts {
  static std::string products() {
    const std::vector<float> weights(4096, 0.5F);
    return model(graph({value("x", {"256", "64"})},
                       {node("MatMul", {"x", "v"}, {"p"}), node("Softmax", {"p"}, {"s"}),
                        node("MatMul", {"s", "w"}, {"y"})},
                       {"y"}, {floats("v", {64, 64}, weights), floats("w", {64, 64}, weights)}));
  }

  [[nodiscard]] nlohmann::json plan(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"compile", path});
    nlohmann::json report = json_of(flags);
    report.erase("plan_ms");
    report.erase("ready_ms");
    return report;
  }

  Folder folder;
  std::string path = folder.write("products.onnx", products());
};

TEST_CASE_FIXTURE(WithProducts, "each listed target, saved as a file, is the same chip") {
  const nlohmann::json listed = json_of({"targets"});
  for (nlohmann::json traits : listed.at("targets")) {
    const std::string name = traits.at("name");
    if (name == "reference") continue;
    const std::string file = folder.write("chip.json", traits.dump());
    CHECK(plan({"--target", file}) == plan({"--target", name}));
    traits.erase("simulated");
    CHECK(json_of({"targets", file}) == traits);
  }
}

TEST_CASE_FIXTURE(WithProducts, "a chip's file states levels, or changes another chip") {
  const std::string deep = folder.write("deep.json", R"(// A comment.
    {"name": "deep", "cores": 2, "operators": ["MatMul", {"name": "Softmax", "dtypes": ["float32"]}],
     "levels": [{"role": "ub", "size": "8 KiB"}, {"name": "SRAM", "size": "1M", "flat": true}]})");
  const nlohmann::json traits = json_of({"targets", deep, "--trait", "levels.1.size=2MiB"});
  CHECK(traits.at("l2_bytes") == 2 << 20);
  CHECK(traits.at("flat_l2") == true);
  CHECK(plan({"--target", deep}).at("ub_bytes") == 8192);
  CHECK(json_of({"run", path, "--target", deep}).at("host_kernels") == 0);

  const std::string slow = folder.write(
      "slow.json", R"({"like": "ascend310", "name": "slow", "rates": {"dram_bytes": 1}})");
  CHECK(json_of({"targets", slow}).at("rates").at("multiply_adds") == 4096);
  CHECK(plan({"--target", slow}).at("estimated_cycles") >
        plan({"--target", "ascend310"}).at("estimated_cycles"));
}

TEST_CASE_FIXTURE(WithProducts, "a mistake in a chip's file is named") {
  const auto check = [&](const std::string& members, const char* cause) {
    const std::string text = R"({"name": "x", "ub_size": 4096, )" + members + '}';
    check_refusal({"compile", path, "--target", folder.write("x.json", text)}, 2, cause);
  };
  check(R"("l1_sise": 1)", "x.json: there is no trait 'l1_sise'; the nearest is l1_size");
  check(R"("ub_bytes": 8192)", "ub_size is given twice");
  check(R"("cores": 0)", "at least one core");
  check(R"("cores": 1.5)", "cores takes a whole number");
  check(R"("l2_size": 1e30)", "l2_size takes a size");
  check(R"("dtypes": ["flaot32"])", "the nearest is float32");
  check(R"("transfers": [{"from": "ub"}])", "transfers.0 takes both from and to");
  check(R"("levels": [{"role": "ub", "size": 1024}])", "the other sizes would be ignored");
  check(R"("like": "abacus")", "'abacus', which is no target");
  check(R"("dma": )" + std::string(100, '['), "nested");
  check("", "JSON parse error at line 1");
  check_refusal({"compile", path, "--trait", "rates.dram=1"}, 2, "the nearest is dram_bytes");
}

TEST_CASE_FIXTURE(WithProducts, "a sweep gives the plans of its points, and marks the best") {
  const std::string chip =
      folder.write("a.json", R"({"name": "<a>", "ub_size": "16KiB", "l2_size": 0})");
  const nlohmann::json points =
      json_of({"sweep", path, "--target", chip, "--vary", "rates.dram_bytes=2,16", "--vary",
               "ub_size=8,4KiB,256KiB", "-o", folder / "sweep.html"})
          .at("points");
  REQUIRE(points.size() == 6);
  CHECK(has(points[0].at("failure").dump(), "ub_size"));
  CHECK(points[2].at("pareto") == false);
  CHECK(points[5].at("pareto") == true);
  CHECK(points[5].at("sram_bytes") == 256 << 10);
  CHECK(points[5].at("dram_bytes") < points[4].at("dram_bytes"));
  CHECK(points[4].at("estimated_cycles") ==
        plan({"--target", chip, "--ub", "4KiB"}).at("estimated_cycles"));
  CHECK(has(folder.read("sweep.html"), "products.onnx on &lt;a>"));
  check_refusal({"sweep", path, "--target", chip, "--vary", "cores=1,many"}, 2, "cores takes");
  check_refusal({"sweep", path, "--target", chip, "-o", chip}, 2, "a.json");
}

TEST_CASE_FIXTURE(WithProducts, "fit writes a chip whose estimate is what was measured") {
  const auto fit = [&](const std::string& table) {
    return std::vector<std::string>{"fit",
                                    path,
                                    folder.write("times.csv", table),
                                    "--target",
                                    "ascend310",
                                    "--no-fusion",
                                    "-o",
                                    folder / "fitted.json"};
  };
  const nlohmann::json report =
      json_of(fit("Board 2\r\nCycles;Task\r\n90000;0\r\n70000;1\r\n90000;2\r\n"));
  CHECK(report.at("error_after") < 0.05);
  const double cycles =
      plan({"--target", folder / "fitted.json", "--no-fusion"}).at("estimated_cycles");
  CHECK(cycles == doctest::Approx(250000).epsilon(0.15));
  check_refusal(fit("task,cycles\n0,soon\n"), 2, "times.csv: line 2: cycles 'soon'");
  check_refusal(fit("task,cycles\n#N/A,5\n0,9\n"), 2, "line 2: task");
  check_refusal(fit("task,cycles\n7,100\n"), 2, "there is no task 7");
}

TEST_CASE("a plug-in brings a pattern, a chip and a backend") {
  const Folder folder;
  const std::string path = folder.write(
      "case/model.onnx",
      model(graph({value("x", {"2"})},
                  {node("Mul", {"x", "x"}, {"s"}), node("Mul", {"s", "x"}, {"y"})}, {"y"})));
  folder.write("case/test_data_set_0/input_0.pb", floats("x", {2}, {2, -3}));
  folder.write("case/test_data_set_0/output_0.pb", floats("y", {2}, {8, -27}));
  const auto on_npu = [](std::vector<std::string> words) {
    words.insert(words.begin() + 1, {"--plugin", FUSILE_EXAMPLE_PLUGIN, "--target", "cube-npu"});
    return words;
  };
  CHECK(json_of(on_npu({"explain", path, "find_cube"})).at("applied").size() == 1);
  CHECK(json_of(on_npu({"report", path, "-o", folder / "page.html"})).at("kernels") == 1);
  CHECK(json_of(on_npu({"check", folder / "case"})).at("passed") == 1);
  const Outcome idle = command(on_npu({"check", folder / "case", "--plugin", FUSILE_IDLE_BACKEND}));
  CHECK(idle.exit == 1);
  CHECK(has(idle.out, "the backend first departs in task 0"));
}

}  // namespace
}  // namespace fusile::test
