// Operators that the reader composes of others. The expected digests are of ONNX Runtime 1.32's
// results, or for operators newer than opset 18 of those of ONNX's reference implementation.
#include <cctype>
#include <cmath>
#include <numeric>
#include <sstream>

#include "fusile/onnx/save.hpp"
#include "fusile/ops/dtype_codes.hpp"
#include "models.hpp"

namespace fusile::test {
namespace {

using namespace proto;

List pieces(const std::string& words, char separator) {
  List parts;
  std::istringstream in(words);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

List listed(const std::string& word, char open, char close) {
  const std::size_t start = word.find(open);
  if (start == std::string::npos) return {};
  return pieces(word.substr(start + 1, word.find(close) - start - 1), ',');
}

/// A model of one node: `ms.Op f[n2,3] I32[2]{4,5} _ name=1,2 -> [2,3]0.25`. A type in capitals is
/// a constant, and `n2` is a symbol that stands for 2. Each result has its extents and its digest.
struct OneNode {
  explicit OneNode(const std::string& line, int opset = 18) {
    std::istringstream words(line);
    std::string op;
    words >> op;
    Message more = op.starts_with("ms.") ? in_domain("com.microsoft") : "";
    for (std::string word; words >> word && word != "->";) {
      word.find('=') != std::string::npos ? void(more += attribute_from(word)) : add_operand(word);
    }
    List outputs;
    for (std::string word; words >> word;) {
      outputs.push_back(detail::join_text('y', outputs.size()));
      expected.push_back(word);
    }
    const Message only = node(op.substr(op.find('.') + 1), operands, outputs) + named("it") + more;
    bytes = model(graph(declared, {only}, outputs, constants), opset);
  }

  static Message attribute_from(const std::string& word) {
    const std::string name = word.substr(0, word.find('='));
    const std::string given = word.substr(name.size() + 1);
    const bool is_list = has(given, ",");
    Message values;
    if (std::isalpha(given[0]) != 0) {
      return is_list ? attribute(name, 8, fields(9, pieces(given, ','))) : with_text(name, given);
    }
    for (const std::string& part : pieces(given, ',')) {
      values += has(given, ".") ? float_field(is_list ? 7 : 2, std::stof(part))
                                : field(is_list ? 8 : 3, std::stoll(part));
    }
    return attribute(name, (has(given, ".") ? 1 : 2) + (is_list ? 5 : 0), values);
  }

  void add_operand(const std::string& word) {
    const auto position = std::ssize(operands);
    const std::string name =
        operands.emplace_back(word == "_" ? "" : detail::join_text('x', position));
    if (name.empty()) return;
    const DType dtype = std::tolower(word[0]) == 'f'   ? DType::float32
                        : std::tolower(word[0]) == 'u' ? DType::uint8
                        : word[1] == '8'               ? DType::int8
                        : word[1] == '3'               ? DType::int32
                                                       : DType::int64;
    Numbers extents;
    for (const std::string& axis : listed(word, '[', ']'))
      extents.push_back(std::stoll(axis.substr(axis.find_first_of("0123456789"))));
    const Extents shape(extents.begin(), extents.end());
    std::vector<double> values;
    for (const std::string& number : listed(word, '{', '}')) values.push_back(std::stod(number));
    for (auto i = std::ssize(values); i < element_count(shape); ++i) {
      const auto drawn = static_cast<double>(((i * i * 7) + (i * 37) + (position * 11)) % 101);
      values.push_back(dtype == DType::uint8 ? drawn * 2
                                             : (drawn - 50) / (is_float(dtype) ? 50 : 1));
    }
    const Tensor made(dtype, shape, values);
    const auto code = static_cast<int>(onnx_code(dtype));
    if (std::isupper(word[0]) != 0) {
      const std::vector<std::byte> elements(made.bytes().begin(), made.bytes().end());
      constants.push_back(tensor(name, code, extents) + field(9, raw(elements)));
    } else {
      declared.push_back(value(name, listed(word, '[', ']'), code));
      inputs.push_back({name, made});
    }
  }

  [[nodiscard]] std::vector<NamedTensor> run() const {
    return reference::run(load_bytes(bytes), inputs);
  }

  List operands, declared, constants, expected;
  std::vector<NamedTensor> inputs;
  Message bytes;
};

/// The digest is the sum of each element times the cosine of its position.
void check_digest(const Tensor& actual, const std::string& expected) {
  List extents;
  for (const std::int64_t extent : actual.extents()) extents.push_back(std::to_string(extent));
  CHECK(extents == listed(expected, '[', ']'));
  double digest = 0;
  double position = 0;
  for (const double element : actual.values<double>()) digest += element * std::cos(position++);
  CHECK(digest ==
        doctest::Approx(std::stod(expected.substr(expected.find(']') + 1))).epsilon(2e-5));
}

/// Each node must be right as it is read, and again once it has been written and read back.
void check_composed(const std::string& nodes, int opset = 18) {
  for (const std::string& line : pieces(nodes.substr(0, nodes.rfind(';')), ';')) {
    CAPTURE(line);
    const OneNode one(line, opset);
    const Graph read = load_bytes(one.bytes);
    const Folder folder;
    onnx::save(folder / "again.onnx", read);
    for (const Graph& each : {read, onnx::load(folder / "again.onnx")}) {
      const std::vector<NamedTensor> results = reference::run(each, one.inputs);
      for (std::size_t index = 0; index < results.size(); ++index)
        check_digest(results[index].tensor, one.expected[index]);
    }
  }
}

TEST_CASE("ONNX Runtime's attention operators") {
  check_composed(R"(
ms.Attention f[n2,s3,8] F[8,24] F[24] i32[n2]{3,1} num_heads=2 -> [2,3,8]2.82782;
ms.Attention f[2,s3,8] F[8,24] F[24] i32[4]{3,2,1,0} num_heads=2 -> [2,3,8]2.87677;
ms.Attention f[1,2,8] F[8,24] F[24] i32[1,4]{1,0,1,1} f[2,1,2,p2,4] num_heads=2 unidirectional=1 ->
    [1,2,8]2.3376 [2,1,2,4,4]3.75617;
ms.Attention f[2,3,8] F[8,28] F[28] _ _ f[1,2,3,3] num_heads=2 qkv_hidden_sizes=8,8,12 scale=0.3 ->
    [2,3,12]-4.33687;
ms.MultiHeadAttention f[n2,3,8] f[n2,t4,8] f[n2,t4,12] F[28] i32[n2]{4,2} num_heads=2 ->
    [2,3,12]-11.1171;
ms.MultiHeadAttention f[2,3,8] f[2,2,4,4] f[2,2,4,4] F[24] num_heads=2 -> [2,3,8]-0.274101;
ms.MultiHeadAttention f[1,2,4] f[1,2,4] f[1,2,4] _ _ _ f[1,2,p3,2] f[1,2,p3,2] num_heads=2
    unidirectional=1 -> [1,2,4]-0.488099 [1,2,5,2]-0.635152 [1,2,5,2]-0.386217;
ms.GroupQueryAttention f[n1,s3,64] _ _ f[n1,1,p2,16] f[n1,1,p2,16] i32[n1]{4} i32[]{5} F[8,8] F[8,8]
    num_heads=2 kv_num_heads=1 do_rotary=1 local_window_size=2 -> [1,3,32]-0.128951
    [1,1,5,16]-2.88105 [1,1,5,16]7.40875;
ms.GroupQueryAttention f[2,1,32] _ _ f[2,1,3,8] f[2,1,3,8] i32[2]{3,1} I32[]{4} num_heads=2
    kv_num_heads=1 softcap=1.5 -> [2,1,16]1.47089 [2,1,4,8]-5.37459 [2,1,4,8]4.15404;
ms.GroupQueryAttention f[1,1,32] _ _ f[1,1,6,8] f[1,1,6,8] i32[1]{2} I32[]{3} num_heads=2
    kv_num_heads=1 -> [1,1,16]0.334199 [1,1,6,8]0.446056 [1,1,6,8]1.29073;
ms.RotaryEmbedding f[2,s3,8] i[1]{2} F[9,2] F[9,2] -> [2,3,8]1.50626;
ms.RotaryEmbedding f[1,2,2,8] i[1,2]{4,1} F[9,2] F[9,2] interleaved=1 rotary_embedding_dim=4
    num_heads=2 -> [1,2,2,8]0.722704;
)");
}

TEST_CASE("ONNX Runtime's norms, activations and layers") {
  check_composed(R"(
ms.SkipLayerNormalization f[2,3,8] f[3,8] F[8] F[8] F[8] -> [2,3,8]-1.23609;
ms.SkipSimplifiedLayerNormalization f[2,3,8] f[2,3,8] F[8] F[8] epsilon=0.1 -> [2,3,8]-2.74833;
SimplifiedLayerNormalization f[2,3,8] F[3,8] axis=1 -> [2,3,8]-5.41758;
ms.EmbedLayerNormalization i32[1,s3]{4,0,2} i32[1,s3]{0,1,1} F[5,4] F[6,4] F[2,4] F[4] F[4]
    i32[1,s3]{1,1,0} -> [1,3,4]1.26872 [1]2 [1,3,4]3.45237;
ms.BiasGelu f[4,5] F[5] -> [4,5]-0.342661;
ms.FastGelu f[4,5] F[5] -> [4,5]-0.342496;
ms.QuickGelu f[4,5] -> [4,5]0.366503;
ms.FusedConv f[1,2,5,5] F[3,2,3,3] F[3] f[1,3,3,3] activation=Clip activation_params=-0.5,1.0 ->
    [1,3,3,3]0.209879;
ms.FusedGemm f[3,4] F[4,5] F[5] activation=LeakyRelu activation_alpha=0.3 alpha=0.5 ->
    [3,5]0.343157;
ms.FusedMatMul f[4,2,3] f[5,2,4] transBatchA=1 transBatchB=1 transA=1 transB=1 alpha=2.0 ->
    [2,3,5]-2.9583;
)");
}

TEST_CASE("ONNX Runtime's quantised operators") {
  check_composed(R"(
ms.MatMulNBits f[n3,40] U8[5,2,16] F[5,2] U8[5,1] _ F[5] K=40 N=5 bits=4 block_size=32 ->
    [3,5]-3.57142;
ms.MatMulNBits f[1,2,32] U8[3,2,8] F[6] K=32 N=3 bits=4 block_size=16 -> [1,2,3]-4.91605;
ms.MatMulNBits f[2,32] U8[3,1,32] F[3,1] K=32 N=3 bits=8 block_size=32 -> [2,3]-242.597;
ms.GatherBlockQuantized U8[4,16] i[2]{3,1} F[4,2] U8[4,1] block_size=16 -> [2,32]-4.85747;
ms.DynamicQuantizeMatMul f[3,8] I8[8,5] F[5] _ F[5] -> [3,5]109.577;
ms.MatMulIntegerToFloat u8[3,8] I8[8,5] F[]{0.02} F[5] U8[]{9} -> [3,5]-130.061;
ms.QGemm u8[3,8] F[]{0.02} U8[]{120} U8[8,2] F[2]{0.01,0.03} U8[2] I32[2]{900,-700} alpha=0.5 ->
    [3,2]-1.69513;
ms.QLinearMul u8[3,4] F[]{0.013} U8[]{120} u8[4] F[]{0.017} U8[]{99} F[]{0.031} U8[]{128} ->
    [3,4]-91.6427;
ms.QLinearAveragePool u8[1,3,3,2] F[]{0.05} U8[]{3} F[]{0.0437} U8[]{0} channels_last=1
    kernel_shape=2,2 -> [1,2,2,2]121.41;
ms.QLinearConcat F[]{0.07} U8[]{9} u8[2,2] F[]{0.05} U8[]{3} u8[2,3] F[]{0.03} U8[]{7} axis=1 ->
    [2,5]99.6477;
)");
}

TEST_CASE("recurrent operators") {
  check_composed(R"(
RNN f[t4,n2,3] F[1,5,3] F[1,5,5] F[1,10] hidden_size=5 direction=reverse -> [4,1,2,5]-0.720717
    [1,2,5]1.18408;
GRU f[t4,2,3] F[1,6,3] F[1,6,2] F[1,12] hidden_size=2 -> [4,1,2,2]0.404735 [1,2,2]0.10989;
GRU f[4,2,3] F[2,6,3] F[2,6,2] F[2,12] i32[2]{4,0} f[2,2,2] hidden_size=2 direction=bidirectional
    linear_before_reset=1 -> [4,2,2,2]1.19704 [2,2,2]0.954828;
LSTM f[t4,n2,3] F[2,8,3] F[2,8,2] F[2,16] i32[n2]{4,2} f[2,n2,2] f[2,n2,2] F[2,6] hidden_size=2
    direction=bidirectional clip=0.7 -> [4,2,2,2]0.799735 [2,2,2]0.0104852 [2,2,2]-0.108094;
LSTM f[3,1,3] F[1,8,3] F[1,8,2] hidden_size=2 input_forget=1 activations=HardSigmoid,Softsign,Tanh
    activation_alpha=0.3, activation_beta=0.4, -> [3,1,1,2]0.0969745;
LinearAttention f[1,t3,8] f[1,t3,4] f[1,t3,6] _ f[1,t3,2] f[1,t3,2] q_num_heads=4 kv_num_heads=2 ->
    [1,3,12]0.259255 [1,2,2,3]-0.660837;
CausalConvWithState f[1,2,t4] F[2,1,3] F[2] f[1,2,2] activation=silu -> [1,2,4]1.06198
    [1,2,2]-1.82851;
)");
}

TEST_CASE("signals, grids and other rearrangements") {
  check_composed(R"(
STFT f[2,t40,1] I[]{7} F[12] -> [2,5,7,2]11.5839;
DFT f[2,5,3,2] inverse=1 -> [2,5,3,2]-0.990576;
HammingWindow I[]{7} periodic=0 -> [7]-1.38541;
BlackmanWindow I[]{8} -> [8]-0.929064;
MelWeightMatrix I[]{8} I[]{64} I[]{8000} F[]{0} F[]{4000} -> [33,8]-0.00413326;
AffineGrid f[2,2,3] I[4]{2,1,3,4} align_corners=1 -> [2,3,4,2]-1.09378;
ReverseSequence f[2,t4,2] i[2]{4,2} batch_axis=0 time_axis=1 -> [2,4,2]1.20596;
Col2Im f[2,12,12] I[2]{6,5} I[2]{2,3} pads=1,0,0,1 strides=2,1 -> [2,2,6,5]-2.75536;
DeformConv f[2,4,5,4] F[6,2,2,3] f[2,24,3,2] F[6] f[2,12,3,2] group=2 offset_group=2 strides=2,1
    pads=1,0,0,0 -> [2,6,3,2]1.56931;
CenterCropPad f[5,8,3] I[2]{8,3} axes=0,1 -> [8,3,3]-0.717929;
MaxUnpool f[1,1,1,2] i[1,1,1,2]{5,2} kernel_shape=2,2 strides=2,2 -> [1,1,2,4]-0.233725;
)");
}

TEST_CASE("opset 6 lines operands up from an axis") {
  const auto result = [](const std::string& line) {
    return OneNode(line, 6).run()[0].tensor.values<float>();
  };
  CHECK(result("Sub f[2,2]{1,2,3,4} F[2]{1,3} broadcast=1 axis=0 -> y") == Floats{0, 1, 0, 1});
  CHECK(result("Sub f[2,2]{1,2,3,4} F[2]{1,3} broadcast=1 -> y") == Floats{0, -1, 2, 1});
  CHECK(result("PRelu f[1,2,2]{-1,-1,-1,-1} F[2]{2,3} -> y") == Floats{-2, -2, -3, -3});
  CHECK(result("Dropout f[1]{5} is_test=1 ratio=0.5 -> y") == Floats{5});
}

TEST_CASE("what a composition has no use for is refused, and not ignored") {
  const auto cause = [](const std::string& line) {
    return refusal(ErrorKind::unsupported, OneNode(line).bytes);
  };
  CHECK(has(cause("ms.Gelu f[2] gain=2 -> y"), "Gelu is not supported with the attribute gain"));
  CHECK(has(cause("ms.QuickGelu f[2] f[2] -> y"), "QuickGelu is not supported with operand 1"));
  CHECK(has(cause("ms.QuickGelu f[2] -> y z"), "QuickGelu is not supported with result 1"));
  CHECK(
      has(cause("ms.Attention f[1,2,4] F[4,12] F[12] num_heads=2 do_rotary=1 -> y"), "do_rotary"));
  CHECK(has(refusal(ErrorKind::bad_graph, OneNode("LSTM f[2,1,3] -> y").bytes), "lacks operand 2"));
}

TEST_CASE("a cache that is appended to checks that the rows are as long as it is") {
  const OneNode one(
      "ms.GroupQueryAttention f[n2,1,32] _ _ f[n2,1,3,8] f[n2,1,3,8] i32[n2]{3,1} "
      "I32[]{4} num_heads=2 kv_num_heads=1 -> y");
  CHECK(has(failure(ErrorKind::bad_argument, [&] { return one.run(); }), "seqlens_k must be"));
}

TEST_CASE("a recurrent layer has as many nodes for any length") {
  const auto nodes = [](const std::string& steps) {
    return load_bytes(OneNode("LSTM f[" + steps + ",1,1] F[1,4,1] F[1,4,1] -> y").bytes)
        .node_count();
  };
  CHECK(nodes("2") == nodes("5000"));
}

TEST_CASE("Scan reads and stacks along any axis, in either direction") {
  const Message body = graph(
      {untyped("sum"), untyped("next")},
      {node("Mul", {"next", "k"}, {"more"}), node("Add", {"sum", "more"}, {"a"})}, {"a", "a"});
  const Message scan = node("Scan", {"zeros", "x"}, {"last", "y"}) + with_graph("body", body) +
                       with_integer("num_scan_inputs", 1) + with_integers("scan_input_axes", {1}) +
                       with_integers("scan_input_directions", {1}) +
                       with_integers("scan_output_axes", {-1}) +
                       with_integers("scan_output_directions", {1});
  const Graph read =
      load_bytes(model(graph({value("x", {"2", "t"})},
                             {node("ReduceMin", {"x"}, {"k"}) + with_integer("keepdims", 0), scan},
                             {"y"}, {floats("zeros", {2}, {0, 0})})));
  CHECK(output_for(read, float_tensor({2, 3}, {2, 3, 4, 5, 6, 7})) ==
        float_tensor({2, 3}, {18, 14, 8, 36, 26, 14}));
}

/// Splits `x` by `sizes`, doubles each piece in a Loop, and joins them again.
Message doubling_pieces(const Message& sizes, const std::string& length, const List& step = {}) {
  const Message body =
      graph({untyped("i"), untyped("on"), untyped("done"), untyped("sum")},
            step.empty() ? List{node("SequenceAt", {"pieces", "i"}, {"piece"}),
                                node("Add", {"piece", "piece"}, {"twice"}),
                                node("SequenceInsert", {"done", "twice"}, {"more"})}
                         : step,
            {"on", "more", "sum"});
  return model(
      graph({value("x", {length})},
            {node("SplitToSequence", {"x", "sizes"}, {"pieces"}),
             node("SequenceLength", {"pieces"}, {"n"}), node("SequenceEmpty", {}, {"none"}),
             node("Loop", {"n", "", "none", "x"}, {"all", "same"}) + with_graph("body", body),
             node("ConcatFromSequence", {"all"}, {"joined"}) + with_integer("axis", 0),
             node("Add", {"joined", "same"}, {"y"})},
            {"y"}, {sizes}));
}

TEST_CASE("a Loop reads one sequence and fills another") {
  const Tensor x = float_tensor({4}, {1, 2, 3, 4});
  const Tensor thrice = float_tensor({4}, {3, 6, 9, 12});
  const Graph ragged = load_bytes(doubling_pieces(integers("sizes", {}, {3}), "4"));
  CHECK(output_for(ragged, x) == thrice);
  CHECK(output_for(load_bytes(doubling_pieces(integers("sizes", {3}, {1, 2, 1}), "4")), x) ==
        thrice);
  const Graph open = load_bytes(doubling_pieces(integers("sizes", {}, {2}), "n"));
  CHECK(has(operators_of(open), "Loop"));
  CHECK(output_for(open, x) == thrice);
  CHECK_THROWS_AS(output_for(open, float_tensor({3}, {1, 2, 3})), Error);
  CHECK(has(
      refusal(ErrorKind::unsupported, doubling_pieces(integers("sizes", {}, {2}), "n",
                                                      {node("SequenceErase", {"done"}, {"more"})})),
      "can only be appended to"));
}

TEST_CASE("a position in a sequence may be known or computed") {
  for (const bool computed : {false, true}) {
    const List nodes{
        node("Neg", {"x"}, {"minus"}),
        node("ArgMin", {computed ? "x" : "pair"}, {"at"}) + with_integer("keepdims", 0),
        node("SequenceConstruct", {"x", "minus"}, {"two"}),
        node("SequenceInsert", {"two", "pair", "at"}, {"three"}),
        node("SequenceErase", {"three", "back"}, {"fewer"}),
        node("ConcatFromSequence", {"fewer"}, {"y"}) + with_integer("axis", -1) +
            with_integer("new_axis", 1)};
    const Graph read =
        load_bytes(model(graph({value("x", {"2"})}, nodes, {"y"},
                               {floats("pair", {2}, {9, 8}), integers("back", {}, {-3})})));
    CHECK(output_for(read, float_tensor({2}, {2, 1})) == float_tensor({2, 2}, {9, -2, 8, -1}));
  }
}

TEST_CASE("an optional value is its element, or nothing") {
  for (const bool given : {false, true}) {
    const List nodes{
        node("Optional", given ? List{"x"} : List{}, {"maybe"}),
        node("OptionalHasElement", {"maybe"}, {"has"}),
        node("If", {"has"}, {"y"}) +
            with_graph("then_branch",
                       graph({}, {node("OptionalGetElement", {"maybe"}, {"a"})}, {"a"})) +
            with_graph("else_branch", graph({}, {node("Neg", {"x"}, {"b"})}, {"b"}))};
    CHECK(output_for(load_bytes(model(graph({value("x", {"1"})}, nodes, {"y"}))),
                     float_tensor({1}, {2})) == float_tensor({1}, {given ? 2.0F : -2.0F}));
  }
}

TEST_CASE("random operators follow their distributions, and their seeds") {
  const auto drawn = [](const std::string& line) {
    return OneNode(line + " -> y").run()[0].tensor.values<double>();
  };
  const auto mean = [](const std::vector<double>& x) {
    return std::reduce(x.begin(), x.end()) / double(x.size());
  };
  const auto near = [](double x) { return doctest::Approx(x).epsilon(0.03); };
  std::vector<double> normal = drawn("RandomNormal shape=100,100 mean=1.0 scale=2.0 seed=3.0");
  CHECK(normal == drawn("RandomNormalLike f[100,100] mean=1.0 scale=2.0 seed=3.0"));
  CHECK(normal != drawn("RandomNormalLike f[100,100] mean=1.0 scale=2.0 seed=4.0"));
  CHECK(mean(normal) == near(1));
  for (double& x : normal) x = (x - 1) * (x - 1);
  CHECK(mean(normal) == near(4));
  CHECK(mean(drawn("RandomUniform shape=100,100 low=2.0 high=3.0")) == near(2.5));
  CHECK(drawn("Bernoulli f[4]{0,1,1,0}") == std::vector<double>{0, 1, 1, 0});
  // The chances are 1/4, 0 and 3/4.
  CHECK(mean(drawn("Multinomial f[1,3]{0,-inf,1.0986} sample_size=5000")) == near(1.5));

  const List twins{node("RandomUniformLike", {"x"}, {"a"}), node("RandomUniformLike", {"x"}, {"b"}),
                   node("Sub", {"a", "b"}, {"y"})};
  CHECK(output_for(load_bytes(model(graph({value("x", {"1"})}, twins, {"y"}))),
                   float_tensor({1}, {0})) != float_tensor({1}, {0}));
  const Message body = graph({untyped("x")}, twins, {"y"});
  const Message scan =
      node("Scan", {"xs"}, {"ys"}) + with_graph("body", body) + with_integer("num_scan_inputs", 1);
  CHECK(has(refusal(ErrorKind::unsupported, model(graph({value("xs", {"3"})}, {scan}, {"ys"}))),
            "the same numbers in each step"));
}

TEST_CASE("rows are gathered from a table of signed nibbles") {
  const Message gather = node("GatherBlockQuantized", {"table", "row", "x"}, {"y"}) +
                         in_domain("com.microsoft") + with_integer("block_size", 2);
  const Graph read = load_bytes(model(graph(
      {value("x", {"2", "2"})}, {gather}, {"y"},
      {tensor("table", 22, {2, 4}) + field(9, "\x11\x11\x8f\x27"), integers("row", {}, {1})})));
  CHECK(output_for(read, float_tensor({2, 2}, {1, 1, 2, 3})) ==
        float_tensor({4}, {-2, -16, 21, 6}));
}

TEST_CASE("elements of under a byte are packed in files") {
  constexpr int int4 = 22;
  const Message packed = field(9, "\x8f\x07");
  for (const Message& elements : {packed, fields(5, Numbers{0x8f, 0x07})}) {
    const Graph read =
        load_bytes(model(graph({}, {}, {"w"}, {tensor("w", int4, {3}) + elements}), 21));
    CHECK(read.constant(read.output(0))->evaluate().values<float>() == Floats{-1, -8, 7});
    const Folder folder;
    onnx::save(folder / "again.onnx", read);
    CHECK(has(folder.read("again.onnx"), packed));
  }
}

}  // namespace
}  // namespace fusile::test
