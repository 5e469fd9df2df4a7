#include "decoding/model.hpp"
#include "failure.hpp"
#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/compile/generic_session.hpp"
#include "fusile/runtime/program_file.hpp"
#include "support/chips.hpp"
#include "support/scratch.hpp"

namespace fusile::test {
namespace {

using decoding::as_row;
using decoding::empty_cache;

ShapeRanges carrying(std::int64_t longest = DimRange::unbounded) {
  return {.dims = {{"past", 0, longest}},
          .carry = {{"present.k", "past.k"}, {"present.v", "past.v"}}};
}

/// Feeds a session and the reference the same tokens, and only the reference its cache.
class Conversation {
 public:
  explicit Conversation(const Program& program) : session_(program) {}

  void start(std::int64_t count) {
    cache_ = {{"past.k", empty_cache()}, {"past.v", empty_cache()}};
    say(count, cache_);
  }

  void say(std::int64_t count, std::vector<NamedTensor> given = {}) {
    std::vector<std::int64_t> ids(count);
    for (std::int64_t& id : ids) id = random_.integer(0, decoding::vocabulary - 1);
    given.push_back({"ids", as_row(ids)});
    const std::vector<NamedTensor> outputs = session_.run(given);
    const auto expected = reference::run(graph_, {cache_[0], cache_[1], given.back()});
    REQUIRE(outputs.size() == 1);
    CHECK(reference::compare(outputs[0].tensor, expected[0].tensor).matches);
    cache_ = {{"past.k", expected[1].tensor}, {"past.v", expected[2].tensor}};
  }

  Session& session() { return session_; }

 private:
  Graph graph_ = decoding::language_model();
  Session session_;
  std::vector<NamedTensor> cache_;
  Random random_{0};
};

TEST_CASE_TEMPLATE("a carried cache grows in place, and tokens are not planned", Chip, RichChip,
                   hardware::Cpu) {
  const Program compiled =
      compile_generic<Chip>(decoding::language_model(), carrying(), {.ub_size = 64_KiB}).program();
  Flow flow = *compiled.flow();
  CHECK(flow.variables.at(0).axis == 2);
  int plans = 0;
  for (Flow::Region& region : flow.regions) {
    if (!region.plan) continue;
    region.plan = [&plans, plan = region.plan](const Bindings& shapes) {
      ++plans;
      return plan(shapes);
    };
  }
  detail::ProgramParts parts = compiled.parts();
  parts.flow = std::make_shared<const Flow>(std::move(flow));
  Conversation talk{Program(parts)};
  talk.start(55);
  talk.say(1);
  plans = 0;
  for (int length = 56; length < 64; ++length) talk.say(1);
  CHECK(plans == 0);
  // The room doubles here, and attention takes its next window.
  for (int length = 64; length < 70; ++length) talk.say(1);
  CHECK(plans == 1);
  talk.say(3);
  talk.start(2);
  talk.say(1);
}

TEST_CASE("a file keeps what is carried, and a refused step changes nothing") {
  const ScratchFolder folder;
  save_program(folder / "file",
               compile_generic("cpu", decoding::language_model(), carrying(6)).program());
  Conversation talk(with_planner(load_program(folder / "file")));
  const auto refusal = [&](const Tensor& ids) {
    return failure(ErrorKind::bad_argument, [&] { return talk.session().run({{"ids", ids}}); });
  };
  CHECK(refusal(as_row({1})) == "input past.k is not given");
  talk.start(5);
  CHECK(refusal(Tensor(DType::int32, {1, 1})) == "input ids must be int64, not int32");
  talk.say(1);
  talk.say(1);
  CHECK(refusal(as_row({1})).starts_with("dimension past is 7, outside the range 0..6"));
}

TEST_CASE("a cache whose attention is not recognised is carried all the same") {
  const Program program =
      compile_generic("cpu", decoding::language_model(), carrying(), {.fusion = false}).program();
  CHECK(!program.flow()->variables.at(0).axis);
  Conversation talk(program);
  talk.start(3);
  talk.say(1);
  talk.say(2);
}

TEST_CASE("a cache whose heads are repeated grows in place too") {
  ExampleBuilder b;
  const Dim length = Dim::symbol("past") + 1;
  const auto repeated = [&](const std::string& name) {
    const ValueId past = b.input("past." + name, {1, 2, Dim::symbol("past"), 4});
    const ValueId present = b.op("Concat", {past, b.data({1, 2, 1, 4})}, {{"axis", 2}});
    b.output("present." + name, present);
    const ValueId single = b.op("Unsqueeze", {present, b.integers({2})});
    return b.reshape(b.op("Expand", {single, b.integers({1, 2, 3, length, 4})}), {1, 6, length, 4});
  };
  const ValueId y = b.add(*builtin_ops().find("fusile", "ScaledAttention"),
                          {b.data({1, 6, 1, 4}), repeated("k"), repeated("v")})
                        .front();
  Random random(1);
  for (const char* name : {"past.k", "past.v"})
    b.give(name, random_tensor(random, DType::float32, {1, 2, 5, 4}));
  const Example example = b.finish("grouped", {y});
  Session session(compile_generic("cpu", example.graph, carrying(), {.fusion = false}).program());
  CHECK(session.program().flow()->variables.at(0).axis == 2);
  CHECK(reference::compare(session.run(example.inputs).at(0).tensor,
                           reference::run(example.graph, example.inputs).back().tensor)
            .matches);
}

TEST_CASE("what cannot be carried is refused by name") {
  const auto refusal = [](const char* output, const char* input) {
    return failure(ErrorKind::bad_argument, [&] {
      return compile_generic("cpu", decoding::language_model(), {.carry = {{output, input}}});
    });
  };
  CHECK(refusal("present", "past.k") == "there is no output present to carry");
  CHECK(refusal("present.k", "past").starts_with("there is no input past;"));
  CHECK(mentions(refusal("logits", "ids"), "cannot be carried to input ids"));
}

}  // namespace
}  // namespace fusile::test
