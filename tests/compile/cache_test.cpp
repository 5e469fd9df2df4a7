#include "fusile/compile/cache.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "fusile/runtime/program_file.hpp"
#include "plugin/cube.hpp"
#include "support/scratch.hpp"

namespace fusile::test {
namespace {

/// Its weights are large enough to be stored only packed.
Example two_layers(std::uint64_t seed = 0) {
  ExampleBuilder b(seed);
  return b.finish("layers", {b.matmul(b.op("Relu", {b.matmul(b.data({8, 96}), 128)}), 64)});
}

struct CacheFixture {
  CacheFixture() {
    options.cache_dir = folder.path();
    options.cores = 1;
    options.on_warning = [this](std::string_view message) { warnings += message; };
  }

  /// The outcome, or else how the outputs are wrong.
  std::string outcome(const Example& example, std::string_view target = "cpu") const {
    return judge(example, compile_cached(target, example.graph, options));
  }

  static std::string judge(const Example& example, const CachedProgram& compiled) {
    const std::string wrong =
        mismatch(example, outputs_of(compiled.program, example, compiled.weights));
    return wrong.empty() ? std::string(to_string(compiled.outcome)) : wrong;
  }

  ScratchFolder folder;
  CompileOptions options;
  std::string warnings;
  Example layers = two_layers();
};

/// The child exits with 0 if `work` gives true.
pid_t start_child(const auto& work) {
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child != 0) return child;
  try {
    _exit(work() ? 0 : 1);
  } catch (...) {
    _exit(2);
  }
}

int status_of_child(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

TEST_CASE_FIXTURE(CacheFixture, "the cache's modes") {
  options.cache_mode = CacheMode::off;
  CHECK(outcome(layers) == "off");
  CHECK(folder.files().empty());
  options.cache_mode = CacheMode::on;
  for (const char* target : {"cpu", "ascend310"}) {
    CHECK(outcome(layers, target) == "miss");
    CHECK(outcome(two_layers(), target) == "hit");
  }
  options.cache_mode = CacheMode::force;
  CHECK(outcome(layers) == "miss");
  CHECK(folder.files().size() == 2);
  CHECK(warnings == "");
}

TEST_CASE_FIXTURE(CacheFixture, "a hit reads the packed weights, and can still be saved") {
  const CachedProgram missed = compile_cached("cpu", layers.graph, options);
  const CachedProgram hit = compile_cached("cpu", layers.graph, options);
  CHECK(hit.weights->size() == missed.weights->size());
  CHECK(static_cast<Bytes>(file_size(folder.files().front())) < hit.weights->size() + 8_KiB);
  const auto expected = outputs_of(missed.program, layers);
  CHECK(same_bits(outputs_of(hit.program, layers, hit.weights), expected));
  CHECK(mentions(
      failure(ErrorKind::unsupported, [&] { return load_program(folder.files().front()); }),
      "entry of a cache"));
  save_program(folder / "saved", hit.program);
  CHECK(same_bits(outputs_of(load_program(folder / "saved"), layers), expected));
}

TEST_CASE_FIXTURE(CacheFixture, "a hit warns as the miss did") {
  options.precision = Precision::allow_fp32_to_fp16;
  options.wide_operators = {"MatMul"};
  CHECK(outcome(layers) == "miss");
  const std::string first = std::exchange(warnings, {});
  CHECK(has(first, "changes nothing"));
  CHECK(outcome(layers) == "hit");
  CHECK(warnings == first);
}

TEST_CASE_FIXTURE(CacheFixture, "an entry is private, and its programs outlive it") {
  using std::filesystem::perms;
  CHECK(outcome(layers) == "miss");
  const std::filesystem::path entry = folder.files().front();
  CHECK(status(entry).permissions() == (perms::owner_read | perms::owner_write));
  const CachedProgram hit = compile_cached("cpu", layers.graph, options);
  save_program(folder / "saved", hit.program);
  const Program saved = load_program(folder / "saved");
  for (const std::filesystem::path& file : folder.files()) resize_file(file, 0);
  CHECK(judge(layers, hit) == "hit");
  CHECK(mismatch(layers, outputs_of(saved, layers)) == "");
}

TEST_CASE_FIXTURE(CacheFixture, "whatever changes the program changes the key") {
  CHECK(outcome(layers) == "miss");
  CHECK(outcome(two_layers(1)) == "miss");
  for (const auto& [name, value] :
       {std::pair{"fusion", "off"}, {"cores", "2"}, {"cache_tag", "b"}}) {
    set_option(options, name, value);
    CHECK(outcome(layers) == "miss");
  }
  for (const double alpha : {0.5, 0.25}) {
    ExampleBuilder b;
    CHECK(outcome(b.finish("leak", {b.op("LeakyRelu", {b.data({9})}, {{"alpha", alpha}})})) ==
          "miss");
  }
  for (const std::string_view set : cpu::instruction_sets()) {
    const auto found =
        compile_cached("cpu", layers.graph, options, {.instruction_set = std::string(set)});
    CHECK((found.outcome == CacheOutcome::hit) == (set == cpu::instruction_sets().front()));
  }
}

TEST_CASE_FIXTURE(CacheFixture, "only the inputs' values that decide a shape are in the key") {
  const auto reshaped = [&](std::uint64_t seed, std::vector<int> shape) {
    ExampleBuilder b(seed);
    const ValueId x = b.op("Relu", {b.data({12})});
    const Example example =
        b.finish("shape", {b.op("Reshape", {x, b.data(Tensor(DType::int64, {2}, shape))})});
    options.bindings.inputs = example.inputs;
    return outcome(example);
  };
  CHECK(reshaped(0, {3, 4}) == "miss");
  CHECK(reshaped(1, {3, 4}) == "hit");
  CHECK(reshaped(0, {4, 3}) == "miss");
}

/// Equal to `TinyChip` as a value, but for a function.
struct FussyChip : TinyChip {
  static bool supports(const OpInfo& op, const Signature& /*node*/) {
    return op.key.name != "Relu";
  }
};

/// Under the name and version of `Cube`.
struct FalseCube : example::Cube {
  static void evaluate(const Call& call) { copy(call.input(0), call.output()); }
};

TEST_CASE_FIXTURE(CacheFixture, "a user's code is told apart by where it lies in which build") {
  const auto patterns = builtin_patterns();
  for (const char* expected : {"miss", "hit"}) {
    CHECK(judge(layers, compile_cached<TinyChip>(layers.graph, patterns, options)) == expected);
    CHECK(judge(layers, compile_cached<FussyChip>(layers.graph, patterns, options)) == expected);
    CHECK(judge(layers, compile_cached<TinyChip>(layers.graph, {}, options)) == expected);
    for (const OpInfo* op : {&op_info<example::Cube>(), &op_info<FalseCube>()}) {
      // The constant is folded by the operator's own code, so a stale program would be wrong.
      ExampleBuilder b;
      const ValueId sum = b.op("Add", {b.data({9}), b.add(*op, {b.weights({9})}).front()});
      CHECK(outcome(b.finish("cube", {b.add(*op, {sum}).front()})) == expected);
    }
  }
  options.tilers.add("MatMul", default_tiler);
  CHECK(outcome(layers) == "off");
  CHECK(mentions(warnings, "cache_tag"));
  options.cache_tag = "default tiler";
  CHECK(outcome(layers) == "miss");
  CHECK(outcome(layers) == "hit");
}

TEST_CASE_FIXTURE(CacheFixture, "the entries that were used longest ago make room") {
  CHECK(outcome(layers) == "miss");
  const auto size = static_cast<Bytes>(file_size(folder.files().front()));
  options.cache_size = 5 * size / 2;
  CHECK(outcome(two_layers(1)) == "miss");
  for (const auto& file : folder.files())
    last_write_time(file, last_write_time(file) - std::chrono::hours(1));
  replace_file(folder / "mine.fusile", std::string(3 * size, 'x'));
  CHECK(outcome(layers) == "hit");
  CHECK(outcome(two_layers(2)) == "miss");
  CHECK(folder.files().size() == 3);
  CHECK(outcome(layers) == "hit");
  CHECK(outcome(two_layers(1)) == "miss");
  CHECK(warnings == "");
  options.cache_size = size / 2;
  CHECK(outcome(two_layers(3)) == "miss");
  CHECK(mentions(warnings, "limited to"));
  CHECK(folder.files() == std::vector{folder / "mine.fusile"});
}

TEST_CASE_FIXTURE(CacheFixture, "a damaged entry is rebuilt") {
  CHECK(outcome(two_layers(1)) == "miss");
  const std::string another = contents_of(folder.files().front());
  remove(folder.files().front());
  CHECK(outcome(layers) == "miss");
  const std::filesystem::path entry = folder.files().front();
  const std::string good = contents_of(entry);
  Random random(2);
  for (int round = 0; round < 21; ++round) {
    const std::size_t at = random.bits() % good.size();
    std::string flipped = good;
    flipped[at] ^= 16;
    replace_file(entry, round == 0 ? another : round % 2 == 0 ? flipped : good.substr(0, at));
    warnings.clear();
    CHECK(outcome(layers) == "miss");
    CHECK(mentions(warnings, "rebuilt"));
    CHECK(outcome(layers) == "hit");
  }
}

TEST_CASE_FIXTURE(CacheFixture, "a folder that cannot be written is a warning") {
  replace_file(folder / "file", "");
  options.cache_dir = folder / "file/cache";
  CHECK(outcome(layers) == "miss");
  CHECK(mentions(warnings, "not cached"));
}

TEST_CASE_FIXTURE(CacheFixture, "a full disk leaves nothing behind") {
  for (const rlim_t room : {0, 100, 40'000}) {
    const auto fill = [&] {
      const rlimit limit{room, room};
      replace_file(folder / "kept", "");
      const auto save = [&] { save_program(folder / "kept", compile("cpu", layers.graph)); };
      return setrlimit(RLIMIT_FSIZE, &limit) == 0 && outcome(layers) == "miss" &&
             warnings.ends_with("File too large") &&
             failure(ErrorKind::bad_file, save).ends_with("File too large");
    };
    CHECK(status_of_child(start_child(fill)) == 0);
    CHECK(folder.files() == std::vector{folder / "kept"});
    CHECK(file_size(folder / "kept") == 0);
  }
}

TEST_CASE_FIXTURE(CacheFixture, "a writer's file is swept once it is dead, and not before") {
  const auto write_and_stop = [&] {
    // The weight is evaluated for the key, and then again while the entry is half written.
    const auto recipe = [calls = std::make_shared<int>()] {
      if (++*calls == 2) raise(SIGSTOP);
      return Tensor(DType::float32, {5000});
    };
    ExampleBuilder b;
    const ValueId weight = b.constant(Constant::lazy(DType::float32, {5000}, recipe));
    return outcome(b.finish("stop", {b.op("Max", {b.data({5000}), weight})}), "ascend310").empty();
  };
  const pid_t child = start_child(write_and_stop);
  waitpid(child, nullptr, WUNTRACED);
  CHECK(outcome(layers) == "miss");
  CHECK(folder.files().size() == 2);
  kill(child, SIGKILL);
  status_of_child(child);
  CHECK(outcome(layers) == "hit");
  CHECK(folder.files().size() == 1);
}

TEST_CASE_FIXTURE(CacheFixture, "writers killed at random points do no harm") {
  Random random(3);
  for (int round = 0; round < 25; ++round) {
    const pid_t child = start_child([&] {
      options.cache_mode = CacheMode::force;
      while (compile_cached("cpu", layers.graph, options).outcome == CacheOutcome::miss) {
      }
      return false;
    });
    std::this_thread::sleep_for(std::chrono::microseconds(random.bits() % 20'000));
    kill(child, SIGKILL);
    CHECK(WIFSIGNALED(status_of_child(child)));
    const std::string found = outcome(layers);
    CHECK((found == "hit" || found == "miss"));
    CHECK(folder.files().size() == 1);
  }
  CHECK(warnings == "");
}

TEST_CASE_FIXTURE(CacheFixture, "eight processes race on a cache too small for them") {
  CHECK(outcome(layers) == "miss");
  options.cache_size = static_cast<Bytes>(5 * file_size(folder.files().front()) / 2);
  std::vector<pid_t> children(8);
  for (std::uint64_t seed = 0; pid_t & child : children) {
    child = start_child([&, random = std::make_shared<Random>(++seed)] {
      for (int round = 0; round < 12; ++round) {
        options.cache_mode = random->bits() % 4 == 0 ? CacheMode::force : CacheMode::on;
        const std::string found = outcome(two_layers(random->bits() % 3));
        if (found != "hit" && found != "miss") return false;
      }
      return warnings.find("damaged") == std::string::npos;
    });
  }
  for (const pid_t child : children) CHECK(status_of_child(child) == 0);
  CHECK(folder.files().size() <= 2);
}

}  // namespace
}  // namespace fusile::test
