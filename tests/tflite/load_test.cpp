#include "fusile/tflite/load.hpp"

#include "fusile/backend/reference/run.hpp"
#include "fusile/onnx/load.hpp"
#include "fusile/onnx/save.hpp"
#include "support/scratch.hpp"
#include "tflite/files.hpp"

namespace fusile::test {
namespace {

Graph read_lite(const std::string& bytes, const Bindings& bindings = {}) {
  const ScratchFolder folder;
  replace_file(folder / "m.tflite", bytes);
  return tflite::load(folder / "m.tflite", bindings);
}

std::vector<NamedTensor> picture_of(DType dtype) {
  const std::int64_t most = is_float(dtype)         ? 4
                            : dtype == DType::int8  ? INT8_MAX
                            : dtype == DType::uint8 ? UINT8_MAX
                                                    : INT16_MAX;
  const std::int64_t least = is_float(dtype) ? -most : dtype == DType::uint8 ? 0 : -most - 1;
  return {{"t0", lite::scattered(dtype, {1, 9, 7, 4}, least, most)}};
}

/// Any one element that is off by one changes it.
double weighted_sum(const Tensor& tensor) {
  double sum = 0;
  for (int at = 0; const double element : tensor.values<double>())
    sum += element * ((at++ % 251) + 1);
  return sum;
}

/// Of what the reference kernels of LiteRT 2.4.1 give, for int8, uint8, int16 and float32. Nothing
/// where the manual promises no equal bits.
const std::map<std::string, std::array<std::optional<double>, 4>>& reference_sums() {
  static const std::map<std::string, std::array<std::optional<double>, 4>> sums{
      {"arithmetic", {963793, 5012049, 316169161, 35506.128}},
      {"conv", {-412069, 3596850, -5871418, 5243.000}},
      {"dense", {-9006318, 82544832, 25781405, 7837.000}},
      {"depthwise", {83593, 1650588, 75953785, 40023.000}},
      {"hard_swish", {879399, 4927655, std::nullopt, 29690.667}},
      {"leaky", {1200663, 5248919, 379941212, 44845.800}},
      {"logistic", {22919, 4071175, std::nullopt, 15822.444}},
      {"movement", {-62216, 747768, 2559224, -147.000}},
      {"pools", {241757, 1171183, 78961907, 10403.000}},
      {"resize", {-492621, std::nullopt, 38182523, 499.580}},
      {"softmax", {-2035866, 2012390, std::nullopt, 7909.695}},
      {"transposed", {-1273138, 10736457, -12266614, 49085.000}},
  };
  return sums;
}

}  // namespace

TEST_CASE("on ethos-u65, integer models give the reference kernels' bits without the host") {
  for (std::size_t type = 0; const DType dtype : {DType::int8, DType::uint8, DType::int16}) {
    for (const auto& model : lite::models(dtype)) {
      const std::optional<double> expected = reference_sums().at(model.first)[type];
      if (!expected) continue;
      INFO(model.first, " of ", detail::join_text(dtype));
      const Program program = compile("ethos-u65", read_lite(model.second));
      CHECK(program.summary().host_kernels == 0);
      CHECK(weighted_sum(Simulator(program).run(picture_of(dtype))[0].tensor) == *expected);
    }
    ++type;
  }
}

TEST_CASE("float models give the reference kernels' results") {
  for (const auto& model : lite::models(DType::float32)) {
    INFO(model.first);
    const auto outputs = reference::run(read_lite(model.second), picture_of(DType::float32));
    CHECK(weighted_sum(outputs[0].tensor) ==
          doctest::Approx(*reference_sums().at(model.first)[3]).epsilon(1e-4));
  }
}

TEST_CASE("an integer model runs on the CPU, and as ONNX, within two steps") {
  const ScratchFolder folder;
  const std::vector<NamedTensor> inputs = picture_of(DType::int8);
  for (const auto& model : lite::models(DType::int8)) {
    INFO(model.first);
    const Graph graph = read_lite(model.second);
    onnx::save(folder / "m.onnx", graph);
    const auto expected =
        Simulator(compile("ethos-u65", graph)).run(inputs)[0].tensor.values<int>();
    for (const auto& outputs : {Session(compile("cpu", graph), {.threads = 1}).run(inputs),
                                reference::run(onnx::load(folder / "m.onnx"), inputs)}) {
      const auto actual = outputs[0].tensor.values<int>();
      CHECK(std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(),
                       [](int a, int b) { return std::abs(a - b) <= 2; }));
    }
  }
}

TEST_CASE("quantising a float rounds halves away from zero") {
  lite::Writer b;
  const int x = b.tensor(DType::float32, {5});
  const int y = b.op(lite::quantize, {x}, {b.tensor(DType::int8, {5}, {{0.5F}, 3})});
  const std::vector<NamedTensor> inputs{
      {"t0", Tensor(DType::float32, {5}, std::vector{0.25, -0.25, 1.25, 0.2499, -99.0})}};
  const Program program = compile("cpu", read_lite(b.finish({x}, {y})));
  CHECK(Session(program, {.threads = 1}).run(inputs)[0].tensor.values<int>() ==
        std::vector{4, 2, 6, 3, -128});
}

TEST_CASE("an open extent is the file's own, the caller's, or a symbol") {
  const std::string file = lite::models(DType::int8).at("conv");
  const auto result = [](const Graph& graph) {
    return detail::join_text(graph.type(graph.output(0)).shape);
  };
  CHECK(result(read_lite(file)) == "[1, 10, 5, 5]");
  CHECK(result(read_lite(file, {.shapes = {{"t0", {3, 9, 7, 4}}}})) == "[3, 10, 5, 5]");
  const ScratchFolder folder;
  replace_file(folder / "m.tflite", file);
  const onnx::Model model(folder / "m.tflite");
  CHECK(model.inputs().at(0).name == "t0");
  CHECK(result(model.graph()) == "[t0_0, 10, 5, 5]");
}

TEST_CASE("all that is unsupported is listed at once") {
  lite::Layers b(DType::float32);
  int y = b.x;
  for (const lite::Code code : {lite::svdf, lite::tanh, lite::custom, lite::lstm, lite::svdf})
    y = b.op(code, {y}, {b.result()});
  const std::string file = b.model(y);
  CHECK(failure(ErrorKind::unsupported, [&] { return read_lite(file); }) ==
        "unsupported: LSTM, SVDF, custom Mine");
}

TEST_CASE("a flawed model is refused with its cause") {
  const auto refusal = [](ErrorKind kind, int (*build)(lite::Layers&)) {
    lite::Layers b(DType::int8);
    const std::string file = b.model(build(b));
    return failure(kind, [&] { return read_lite(file); });
  };
  using lite::Layers;
  CHECK(mentions(refusal(ErrorKind::bad_file, [](Layers& /*b*/) { return 7; }),
                 "there is no tensor 7"));
  CHECK(mentions(
      refusal(ErrorKind::bad_file,
              [](Layers& b) { return b.tensor(DType::int8, {3}, {}, Tensor(DType::int8, {2})); }),
      "tensor t1 has more or fewer bytes"));
  CHECK(mentions(
      refusal(ErrorKind::bad_file, [](Layers& b) { return b.tensor(DType::int8, {}, {{1}, 128}); }),
      "a zero point outside its type"));
  CHECK(mentions(refusal(ErrorKind::bad_graph,
                         [](Layers& b) {
                           const int unmade = b.result();
                           return b.op(lite::relu6, {unmade}, {b.result(2)});
                         }),
                 "tensor t1 is read before anything makes it"));
  CHECK(mentions(
      refusal(ErrorKind::bad_graph, [](Layers& b) { return b.op(lite::mul, {b.x}, {b.result()}); }),
      "MUL_0: it lacks input 1"));
  CHECK(mentions(
      refusal(ErrorKind::bad_graph, [](Layers& b) { return b.op(lite::relu6, {b.x}, {b.x}); }),
      "is made twice"));
  CHECK(mentions(failure(ErrorKind::bad_file, [] { return read_lite("GGUF and more"); }),
                 "not a TensorFlow Lite model but a GGUF file"));
  const std::string whole = lite::models(DType::int8).at("conv");
  for (std::size_t size = 8; size + 16 < whole.size(); size += 37)
    CHECK(mentions(failure(ErrorKind::bad_file, [&] { return read_lite(whole.substr(0, size)); }),
                   "truncated or damaged"));
}

}  // namespace fusile::test
