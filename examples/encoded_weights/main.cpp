// From a TensorFlow Lite file to a command stream and weights, as a chip of one's own reads them.
#include <fstream>
#include <iostream>

#include "encoded_weights/engine.hpp"
#include "expect.hpp"
#include "fusile/backend/simulator/simulator.hpp"
#include "fusile/compile/compile.hpp"
#include "fusile/emit/emit.hpp"
#include "fusile/legalize/encode_weights.hpp"
#include "fusile/program/weights.hpp"
#include "fusile/tflite/load.hpp"

using namespace fusile;

namespace {

struct Commands {
  using own_operators = std::tuple<wren::Conv>;

  void transfer(const Transfer& dma) const { *out << "dma " << to_string(dma) << '\n'; }
  void wait(const Wait& wait) const { *out << "wait " << to_string(wait.queue) << '\n'; }
  void step(wren::Conv /*op*/, const StepCall& call) const { command("conv", call); }
  void step(op::Lookup /*op*/, const StepCall& call) const { command("table", call); }
  void step(op::QLinearAdd /*op*/, const StepCall& call) const { command("add", call); }
  void step(op::QLinearReduceMean /*op*/, const StepCall& call) const { command("mean", call); }

  void command(std::string_view opcode, const StepCall& call) const {
    *out << opcode << ' ' << to_string(call) << '\n';
  }

  std::ostream* out;
};

struct Wren {
  static constexpr std::string_view name = "wren";
  static constexpr int cores = 1;
  static constexpr auto ub_size = 4_KiB;
  static constexpr auto l2_size = 32_KiB;
  static constexpr Bytes dram_alignment = 16;
  static constexpr auto operators = operators_of<Commands>;
  static constexpr Requantization requantization{.scale = Requantization::Scale::fixed_point,
                                                 .rounding = Requantization::Rounding::half_up};
};

std::optional<Departure> check_engine(const Program& program, NamedTensors inputs,
                                      decltype(&wren::Encoding::decode) decode) {
  OwnKernels engine;
  engine.steps["EncodedConv"] = [&](const TileCall& tile) { wren::convolve(tile, decode); };
  return first_departure(program, inputs, engine);
}

/// A bug that a chip might have: it takes a bias for 2 bytes wide.
std::vector<Filter> misread(std::span<const std::uint8_t> bytes, std::size_t count,
                            std::size_t weights) {
  std::vector<Filter> block = wren::Encoding::decode(bytes, count, weights);
  for (Filter& filter : block) filter.bias = static_cast<std::int16_t>(filter.bias);
  return block;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) throw Error(ErrorKind::bad_argument, "usage: encoded_weights MODEL.tflite");
  const Graph graph = tflite::load(argv[1]);
  const auto patterns = builtin_patterns() + pattern::PatternSet<EncodeWeights<wren::Encoding>>{};
  const Program program = compile<Wren>(graph, patterns);

  std::ofstream commands("wren.commands");
  emit<Wren>(program, Commands{&commands});
  const Tensor weights = weight_region(program);
  std::ofstream file("wren.weights", std::ios::binary);
  file.write(reinterpret_cast<const char*>(weights.bytes().data()), program.weight_size());
  expect(commands.flush() && file.flush());

  Random random(1);
  const Port& port = program.inputs().front();
  const std::vector<NamedTensor> inputs{
      {port.name, random_tensor(random, port.dtype, port.extents, -128, 127)}};
  expect(!check_engine(program, inputs, wren::Encoding::decode));
  const std::optional<Departure> caught = check_engine(program, inputs, misread);
  expect(caught.has_value());

  // The same chip, if it read ONNX's operands, would give the same bits.
  Target plain = target_of<Wren>;
  plain.operators = {};
  plain.dtypes = {DType::int8, DType::int32};
  const Program unencoded = compile(plain, graph, builtin_patterns());
  expect(Simulator(program).run(inputs)[0].tensor == Simulator(unencoded).run(inputs)[0].tensor);
  expect(program.weight_size() < unencoded.weight_size());
  std::cout << "weights: " << program.weight_size() << " bytes, and " << unencoded.weight_size()
            << " unencoded\ntraffic: " << program.summary().dram_bytes << " bytes, and "
            << unencoded.summary().dram_bytes
            << " unencoded\na misread bias: " << caught.value_or(Departure()).description << '\n';
} catch (const Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
