#include <set>

#include "fusile/runtime/program_file.hpp"
#include "onnx/files.hpp"
#include "support/random_chip.hpp"
#include "support/random_graph.hpp"
#include "support/random_network.hpp"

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
  CHECK(refused < seeds / 3);
  CHECK(seen.size() == 7);
}

TEST_CASE("on a random chip, a random network's cascades simulate right, for any objective") {
  const std::uint64_t seeds = seed_count(40);
  const Folder folder;
  std::uint64_t rolled = 0;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const RandomChip chip(random);
    Target target = chip.target();
    target.operators = target.library = {};
    const Example example = random_network(seed);
    constexpr std::array objectives{Objective::traffic, Objective::sram, Objective::traffic,
                                    Objective::time};
    const CompileOptions options{.l2_size = random.integer(3, 16) * 1_KiB,
                                 .objective = objectives[seed % 4]};
    std::optional<Program> program;
    (void)failure(ErrorKind::does_not_fit,
                  [&] { return program = plan_for(target, example, options); });
    if (!program) continue;
    save_program(folder / "plan.fusile", *program);
    CHECK_NOTHROW(check_simulates(example, load_program(folder / "plan.fusile")));
    rolled += any_task(*program, wraps_a_ring) ? 1 : 0;
  }
  CHECK(rolled > seeds / 8);
}

TEST_CASE("a program file cannot put an argument in a ring that does not hold it") {
  const Folder folder;
  detail::ProgramParts parts = plan(conv_stack(1, 6, 2)).parts();
  parts.tasks.front().arguments.back().ring = {2, 5};
  CHECK(mentions(failure(ErrorKind::bad_argument,
                         [&] {
                           save_program(folder / "ring.fusile", Program(parts));
                           return 0;
                         }),
                 "cannot lie in a ring of 5"));
}

}  // namespace fusile::test
