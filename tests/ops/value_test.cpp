// Results worked out from ONNX's definitions, above all at the edges.
#include <doctest/doctest.h>

#include <sstream>

#include "failure.hpp"
#include "node_text.hpp"

namespace fusile::test {
namespace {

void check_values(const char* nodes) {
  Random random(0);
  std::istringstream lines(nodes);
  for (std::string line; std::getline(lines >> std::ws, line);) {
    CAPTURE(line);
    TextNode node(line, random);
    const std::vector<Tensor> results = node.evaluate();
    REQUIRE(results.size() == node.expected.size());
    for (std::size_t index = 0; index < results.size(); ++index) {
      CHECK(difference(results[index], node.expected[index]) == "");
    }
  }
}

std::string refusal(ErrorKind kind, std::string_view text) {
  Random random(0);
  return failure(kind, [&] { return TextNode(text, random).evaluate(); });
}

}  // namespace

TEST_CASE("integers are exact, and wrap around") {
  check_values(R"(
    Add i8{127,-128} i8{1,-1} -> i8{-128,127}
    Add i{9007199254740993} i{2} -> i{9007199254740995}
    Mul u8{16,200} u8{16,2} -> u8{0,144}
    Div i32{7,-7,5} i32{2,2,0} -> i32{3,-3,0}
    Div i{-9223372036854775808} i{-1} -> i{-9223372036854775808}
    Div u64{-1} u64{2} -> u64{9223372036854775807}
    Greater u64{-1} u64{1} -> b{1}
    Mod i{-7,7} i{3,-3} -> i{2,-2}
    Mod i{-7,7} i{3,-3} fmod=1 -> i{-1,1}
    Pow i{3,2,-1} i{39,-1,-3} -> i{4052555153018976267,0,-1}
    Pow i{4} f{0.5} -> i{2}
    BitShift i8{-8,64,1} i8{1,9,-1} direction=RIGHT -> i8{-4,0,0}
    Cast f{-1.9,300,nan} to=3 -> i8{-1,127,0}
    Cast i{256,0} to=9 -> b{1,0}
    MatMul i{4294967297,1} i{3,-1} -> i[]{12884901890}
    Gemm i[1,2]{4294967297,1} i[1,2]{3,-1} i{5} transB=1 alpha=2 beta=-1 -> i[1,1]{25769803775}
    ReduceLogSum i32{10,20,30} -> i32{4}
    ReduceLogSumExp i{1000,1000,1000} -> i{1001}
    ReduceMax i8[0] -> i8{-128}
    ReduceMin u32[0] -> u32{4294967295})");
}

TEST_CASE("activations pass NaN on, and do not overflow") {
  check_values(R"(
    Relu f{-1,2,nan} -> f{0,2,nan}
    Max f{nan,1} f{1,nan} -> f{nan,nan}
    Clip f{-5,0.5,nan} f[]{0} f[]{1} -> f{0,0.5,nan}
    Clip f{0} f[]{2} f[]{1} -> f{1}
    Clip f{-inf,inf} _ f[]{1} -> f{-3.4028235e38,1}
    Clip f{-inf,inf} -> f{-3.4028235e38,3.4028235e38}
    Round f{0.5,1.5,-2.5} -> f{0,2,-2}
    Sigmoid f{-1000,0,1000} -> f{0,0.5,1}
    Softplus f{-1000,1000} -> f{0,1000}
    Gelu f{1,-1} -> f{0.841345,-0.158655}
    Gelu f{1} approximate=tanh -> f{0.841192}
    HardSwish f{-4,1,4} -> f{0,0.666667,4}
    Softmax f[2,2]{1000,1000,-inf,-inf} -> f[2,2]{0.5,0.5,nan,nan}
    LogSoftmax f{0,-inf} -> f{0,-inf}
    BatchNormalization f{1,3} f{2} f{1} f{1} f{4} epsilon=0 -> f{1,3}
    ReduceLogSumExp f{1000,1000} -> f{1000.693147})");
}

TEST_CASE("products and windows") {
  check_values(R"(
    Gemm f[2,1]{1,2} f[2,2]{1,2,3,4} f{10,20} transA=1 transB=1 alpha=2 beta=0.5 -> f[1,2]{15,32}
    Einsum f[2,2]{1,2,3,4} equation=ii -> f[]{5}
    Einsum f[1,2]{1,2} f[2,2]{1,2,3,4} equation=ba,ac -> f[1,2]{7,10}
    Conv f[1,1,5]{1,2,3,4,5} f[1,1,2]{1,10} f{0.5} strides=2 dilations=2 pads=1,1 -> f[1,1,3]{20.5,42.5,4.5}
    Conv f[1,2,1]{1,2} f[4,1,1]{1,2,3,4} group=2 -> f[1,4,1]{1,2,6,8}
    Conv f[1,1,2]{1,2} f[1,1,2]{1,10} auto_pad=SAME_LOWER -> f[1,1,2]{10,21}
    ConvTranspose f[1,1,2]{1,2} f[1,1,3]{1,10,100} strides=2 pads=1,0 -> f[1,1,4]{10,102,20,200}
    MaxPool f[1,1,3]{-3,-1,-2} kernel_shape=2 strides=2 ceil_mode=1 -> f[1,1,2]{-1,-2} i[1,1,2]{1,2}
    MaxPool f[1,1,2]{1,2} kernel_shape=2 strides=3 pads=1,1 ceil_mode=1 -> f[1,1,1]{1}
    AveragePool f[1,1,2]{2,4} kernel_shape=2 pads=1,0 -> f[1,1,2]{2,3}
    AveragePool f[1,1,2]{2,4} kernel_shape=2 strides=2 pads=1,0 ceil_mode=1 count_include_pad=1 -> f[1,1,2]{1,4})");
}

TEST_CASE("normalisations keep a small spread around a large mean") {
  check_values(R"(
    LayerNormalization d{1000000001,999999999} d{2,3} d{0,1} epsilon=0 -> d{2,-2} f{1e9} f{1}
    RMSNormalization f{3,4} f{1,2} epsilon=3.5 -> f{0.75,2}
    BatchNormalization f[1,1]{5} f{2} f{1} f{1} f{3} epsilon=1 -> f[1,1]{5}
    BatchNormalization f[2,1]{1,5} f{1} f{0} f{1} f{2} epsilon=0 momentum=0.5 training_mode=1 -> f[2,1]{-1,1} f{2} f{3}
    GroupNormalization f[1,4]{0,2,10,30} f{1,1,1,2} f{0,0,0,1} num_groups=2 epsilon=0 -> f[1,4]{-1,1,-1,3}
    BatchNormReduce d{1000000001,999999999} axes=0 -> d{1e9} d{1})");
}

TEST_CASE("attention gives zeros for a query that sees no key") {
  check_values(R"(
    Attention f[1,1,2,1]{0,0} f[1,1,2,1] f[1,1,2,1]{2,4} is_causal=1 -> f[1,1,2,1]{2,3}
    Attention f[1,1,2,1]{0,0} f[1,1,2,1] f[1,1,2,1]{2,4} b[2,2]{0,0,0,1} -> f[1,1,2,1]{0,4}
    Attention f[1,1,1,1]{0} f[1,1,1,1] f[1,1,1,1]{2} _ f[1,1,1,1] f[1,1,1,1]{4} is_causal=1 -> f[1,1,1,1]{3}
    RotaryEmbedding f[1,1,1,4]{1,2,3,4} f[1,1,2]{0,1} f[1,1,2]{1,0} -> f[1,1,1,4]{-3,2,1,4}
    RotaryEmbedding f[1,1,1,4]{1,2,3,4} f[1,1,2]{0,1} f[1,1,2]{1,0} interleaved=1 -> f[1,1,1,4]{-2,1,3,4})");
}

TEST_CASE("moving, picking and ranking") {
  check_values(R"(
    Slice i{0,1,2,3,4} i{9223372036854775807} i{-9223372036854775808} _ i{-2} -> i{4,2,0}
    Slice i[0] i{-1} i{-9} _ i{-1} -> i[0]
    Pad i{1,2,3} i{4,1} mode=reflect -> i{1,2,3,2,1,2,3,2}
    Pad i{1,2,3} i{-1,2} mode=wrap -> i{2,3,2,3}
    Split i{1,2,3} num_outputs=2 -> i{1,2} i{3}
    Reshape i[2,0] i{0,5} allowzero=1 -> i[0,5]
    Trilu i[2,3]{1,2,3,4,5,6} i[]{1} -> i[2,3]{0,2,3,0,0,6}
    DepthToSpace i[1,8,1,1]{0,1,2,3,4,5,6,7} blocksize=2 -> i[1,2,2,2]{0,2,4,6,1,3,5,7}
    Gather i{5,6,7} i[1,2]{-1,0} -> i[1,2]{7,5}
    GatherND i[2,2]{1,2,3,4} i[2,1]{1,0} batch_dims=1 -> i{2,3}
    ScatterND i{1,1} i[3,1]{0,0,-1} i{2,3,4} reduction=mul -> i{6,4}
    OneHot i{-1,3} i[]{2} i{5,7} -> i[2,2]{5,7,5,5}
    Range i[]{10} i[]{3} i[]{-3} -> i{10,7,4}
    ArgMin f{1,nan,0} -> i{1}
    TopK f{-0.0,3,0,-2} i{3} -> f{3,0,0} i{1,0,2}
    TopK i8{4,-3,2} i{2} largest=0 -> i8{-3,2} i{1,2}
    CumSum i{1,2,3} i[]{0} reverse=1 exclusive=1 -> i{5,3,0}
    NonZero b[2,2]{0,1,1,0} -> i[2,2]{0,1,1,0})");
}

TEST_CASE("resampling") {
  check_values(R"(
    Resize f{0,4} _ f{2} mode=linear -> f{0,1,3,4}
    Resize f{0,2} _ f{1.7} mode=linear coordinate_transformation_mode=align_corners -> f{0,1,2}
    Resize f{0,3} _ _ i{4} mode=linear coordinate_transformation_mode=align_corners -> f{0,1,2,3}
    Resize i{0,1,2,3,4,5,6,7,8,9} _ f{0.6} nearest_mode=floor coordinate_transformation_mode=asymmetric -> i{0,1,3,5,6,8}
    GridSample f[1,1,2]{2,4} f[1,3,1]{-1,0,0.5} -> f[1,1,3]{1,3,4}
    RoiAlign f[1,1,2,2]{0,1,2,3} f[1,4]{0,0,2,2} i{0} -> f[1,1,1,1]{1.5}
    MaxRoiPool f[1,1,1,3]{5,1,2} f[1,5]{0,0,0,2,0} pooled_shape=1,2 -> f[1,1,1,2]{5,2})");
}

TEST_CASE("quantisation rounds ties to even, and saturates") {
  check_values(R"(
    QuantizeLinear f{1,3,-1000,1000} f[]{2} i8[]{1} -> i8{1,3,-128,127}
    QuantizeLinear f{0.25} f[]{0.1} -> u8{2}
    DequantizeLinear u8[2,1]{0,255} f{2,0.5} u8{128,5} axis=0 -> f[2,1]{-256,125}
    ConvInteger u8[1,1,1]{7} i8[1,1,3]{1,2,3} u8[]{5} pads=1,1 -> i32[1,1,1]{4}
    MatMulInteger u8[2,1]{3,5} u8[1,2]{4,6} u8{1,2} u8{0,1} -> i32[2,2]{8,10,12,15})");
}

TEST_CASE("transforms, boxes and distinct elements") {
  check_values(R"(
    DFT f[4,1]{1,2,3,4} -> f[4,2]{10,0,-2,2,-2,0,-2,-2}
    DFT f[3,1]{1,2,3} onesided=1 -> f[2,2]{6,0,-1.5,0.8660254}
    DFT f[2,2]{6,0,-1.5,0.8660254} i[]{3} onesided=1 inverse=1 -> f[3,1]{1,2,3}
    NonMaxSuppression f[1,3,4]{0,0,2,2,2,2,0,1,5,5,6,6} f[1,1,3]{1,2,1} i{9} f{0.4} -> i[2,3]{0,0,1,0,0,2}
    NonMaxSuppression f[1,2,4]{0,0,2,2,2,2,0,1} f[1,1,2]{1,1} i{9} f{0.5} -> i[2,3]{0,0,0,0,0,1}
    NonMaxSuppression f[1,1,4]{0,0,2,2} f[1,1,1]{1} i{9} _ f{1} -> i[0,3]
    Unique f{3,nan,1,3,nan} *4 -> f{1,3,nan} i{2,0,1} i{1,2,0,1,2} i{1,2,2}
    Unique i[2,3]{2,1,2,0,5,0} axis=1 sorted=0 *2 -> i[2,2]{2,1,0,5} i{0,1})");
}

TEST_CASE("compact floats keep each of their numbers, and round halfway to the even one") {
  using enum DType;
  for (const auto& [dtype, largest] : {std::pair{float8e4m3fn, 448},
                                       {float8e4m3fnuz, 240},
                                       {float8e5m2, 57344},
                                       {float8e5m2fnuz, 57344},
                                       {float4e2m1, 6}}) {
    CAPTURE(dtype);
    CHECK(detail::saturate_compact(dtype, HUGE_VAL) == largest);
    for (unsigned code = 0; detail::decode_compact(dtype, code) < largest; ++code) {
      const double number = detail::decode_compact(dtype, code);
      const double next = detail::decode_compact(dtype, code + 1);
      CHECK(detail::encode_compact(dtype, next) == code + 1);
      CHECK(detail::encode_compact(dtype, (number + next) / 2) == code + (code % 2));
      CHECK(detail::decode_compact(dtype, detail::encode_compact(dtype, -next)) == -next);
    }
  }
}

TEST_CASE("casting and quantising to compact types") {
  const auto made = [](std::string_view text) {
    Random random(0);
    return detail::join_text(TextNode(text, random).evaluate()[0].values<double>());
  };
  CHECK(made("Cast f{0.3,1e6,-inf} to=17") == "[0.3125, 448, -448]");
  CHECK(made("Cast f{1e6} to=19 saturate=0") == "[inf]");
  CHECK(made("Cast f{1.1,4,0.3} to=24") == "[2, 4, 0.5]");
  CHECK(made("Cast f{1.1,1.5} to=24 round_mode=nearest") == "[1, 2]");
  CHECK(made("Cast i{7,8,-9} to=22") == "[7, -8, 7]");
  CHECK(made("QuantizeLinear f{5,99,-99} f[]{2} output_dtype=22") == "[2, 7, -8]");
}

TEST_CASE("a refusal says what is wrong") {
  const auto invalid = [](std::string_view text) { return refusal(ErrorKind::bad_graph, text); };
  CHECK(invalid("Add f[2] i[2]") == "operand 1 must hold float32, not int64");
  CHECK(invalid("MatMul f[2,3] f[4,2]") == "cannot multiply [2, 3] by [4, 2]");
  CHECK(invalid("Reshape f[2,3] i{4,-1}") == "cannot reshape [2, 3] to [4, -1]");
  CHECK(invalid("Softmax f[2] axis=1") == "there is no axis 1 at rank 1");
  CHECK(invalid("Conv f[1,4,5] f[2,3,1]") ==
        "weights [2, 3, 1] with group 1 do not suit input [1, 4, 5]");
  CHECK(invalid("Pad f[2] i{1,1} mode=mirror") ==
        "mode must be one of [constant, reflect, edge, wrap], not mirror");
  CHECK(refusal(ErrorKind::bad_argument, "Gather f[3] i{3}") ==
        "index 3 is out of range for an extent of 3");
  CHECK(refusal(ErrorKind::unsupported, "Cast f[2] to=14") ==
        "element type complex64 is not supported");
  CHECK(refusal(ErrorKind::unsupported, "Dropout f[2] f[]{0.5} b[]{1}") ==
        "Dropout in training mode needs new random numbers in each run");
  CHECK(refusal(ErrorKind::unsupported,
                "Resize f[4] _ f{0.6} coordinate_transformation_mode=align_corners")
            .starts_with("Resize with align_corners is ambiguous where it shrinks"));
}

}  // namespace fusile::test
