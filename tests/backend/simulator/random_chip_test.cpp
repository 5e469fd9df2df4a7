#include <set>

#include "fusile/runtime/program_file.hpp"
#include "onnx/files.hpp"
#include "support/random_chip.hpp"
#include "support/random_graph.hpp"

namespace fusile::test {

TEST_CASE("on a random chip, a plan simulates right or is refused with its reason") {
  const std::uint64_t seeds = seed_count(150);
  const Folder folder;
  std::size_t refused = 0;
  std::set<std::string_view> seen;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const RandomChip chip(random);
    const Example example = random_graph(5000 + seed, {.steps = 8, .scale = random.integer(1, 2)});
    std::optional<Program> program;
    const std::string refusal = failure(ErrorKind::does_not_fit,
                                        [&] { return program = plan_for(chip.target(), example); });
    if (!program) {
      CHECK(mentions(refusal, "it fits with"));
      ++refused;
      continue;
    }
    // All that the simulator enforces must also survive a program file.
    CHECK_NOTHROW(save_program(folder / "plan.fusile", *program));
    CHECK_NOTHROW(
        check_simulates(example, seed % 2 == 0 ? *program : load_program(folder / "plan.fusile")));
    for (const Task& task : program->tasks()) {
      const KernelKind kind = task.kernel->kind;
      CHECK(task.fallback_reason.empty() ==
            (kind != KernelKind::host && kind != KernelKind::scalar));
    }
    const std::string listing = to_string(*program);
    for (const std::string_view feature :
         {"move b", "serially along", " on axis ", "because", ": library", "slice 2 of", " free"}) {
      if (listing.find(feature) != std::string::npos) seen.insert(feature);
    }
  }
  CAPTURE(refused);
  CHECK(refused > 0);
  CHECK(refused < seeds / 3);
  CHECK(seen.size() == 7);
}

}  // namespace fusile::test
