#include "fusile/compile/tuning.hpp"

#include <set>
#include <sstream>

#include "fusile/backend/cpu/executor.hpp"
#include "fusile/hardware/cpu.hpp"
#include "onnx/files.hpp"
#include "support/chips.hpp"
#include "support/random_graph.hpp"

namespace fusile::test {
namespace {

CompileOptions tuning(const std::string& folder = {}) {
  return {
      .auto_tune = true, .tuning_records = std::make_shared<TuningRecords>(), .cache_dir = folder};
}

TEST_CASE("tuning by the cost model never loses, sometimes gains, and stays right") {
  int gains = 0;
  for (std::uint64_t seed = 0; seed < 8; ++seed) {
    CAPTURE(seed);
    const Example example = random_graph(seed, {.steps = 5});
    const double usual = plan<RichChip>(example).summary().estimated_cycles;
    const Program tuned = plan<RichChip>(example, tuning());
    CHECK(tuned.summary().estimated_cycles <= usual);
    gains += tuned.summary().estimated_cycles < usual ? 1 : 0;
    check_simulates(example, tuned);
  }
  CHECK(gains > 0);
}

TEST_CASE_TEMPLATE("winners are remembered, in memory and in the cache folder", Chip, RichChip,
                   hardware::Cpu) {
  const Example example = conv_stack(2, 24, 2);
  const Folder folder;
  const CompileOptions first = tuning(folder / "cache");
  const std::string listing = to_string(plan<Chip>(example, first));
  const std::size_t searches = first.tuning_records->searches();
  CHECK(searches > 0);
  CHECK(to_string(plan<Chip>(
            example, {.auto_tune = true, .tuning_records = first.tuning_records})) == listing);
  CHECK(first.tuning_records->searches() == searches);

  CompileOptions later = tuning(folder / "cache");
  CHECK(to_string(plan<Chip>(example, later)) == listing);
  CHECK(later.tuning_records->searches() == 0);
  later = tuning(folder / "cache");
  later.cache_mode = CacheMode::force;
  plan<Chip>(example, later);
  CHECK(later.tuning_records->searches() > 0);
}

TEST_CASE("any stored winner gives right results on the CPU, and a damaged file is passed over") {
  ExampleBuilder b;
  const ValueId x =
      b.op("Relu", {b.conv(b.data({1, 32, 24, 24}), 32, 3, {{"pads", {1, 1, 1, 1}}})});
  const Example example = b.finish("layers", {b.op("Softmax", {b.matmul(x, 64)})});
  const Folder folder;
  CompileOptions options = tuning(folder / "cache");
  options.cores = 2;
  options.ub_size = 64_KiB;
  plan<hardware::Cpu>(example, options);
  const std::string name = "cache/tuning/winners-1.txt";
  const std::string stored = folder.read(name);
  std::set<std::string> listings;
  for (const std::string_view winner : {"0", "1", "6", "8", "9", "999", "x\xff"}) {
    std::string text;
    std::istringstream lines(stored);
    for (std::string line; std::getline(lines, line);)
      text += detail::join_text(line.substr(0, line.find(' ') + 1), winner, '\n');
    folder.write(name, text);
    options.tuning_records = nullptr;
    const Program program = plan<hardware::Cpu>(example, options);
    listings.insert(to_string(program));
    CHECK(mismatch(example, cpu::Executor(program).run(example.inputs)) == "");
  }
  CHECK(listings.size() >= 4);
}

TEST_CASE("tuning leaves a user's tiler alone, and warns of a folder that it cannot write") {
  const Example example = conv_stack(1, 8, 1);
  const Folder folder;
  CompileOptions options = tuning(folder.write("file", ""));
  std::string warning;
  options.on_warning = [&](std::string_view text) { warning = text; };
  plan(example, options);
  CHECK(warning.starts_with("the tuning is not kept"));

  options = tuning();
  options.tilers.add("Conv", [](const TilingRequest& request) {
    CHECK(request.target.cores == TinyChip::cores);
    return default_tiler(request);
  });
  check_simulates(example, plan(example, options));
}

}  // namespace
}  // namespace fusile::test
