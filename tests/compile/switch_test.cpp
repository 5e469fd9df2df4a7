#include "failure.hpp"
#include "onnx/files.hpp"
#include "support/chips.hpp"

namespace fusile::test {
namespace {

using Names = std::vector<std::string>;

Names switched_off_by(std::string_view contents) {
  const Folder folder;
  return compilation_for<TinyChip>(builtin_patterns(),
                                   {.fusion_switch_file = folder.write("s.cfg", contents)})
      .options.disabled;
}

std::string switch_refusal(std::string_view contents) {
  const std::string message =
      failure(ErrorKind::bad_file, [&] { return switched_off_by(contents); });
  return message.substr(message.find("s.cfg") + 5);
}

std::string as_utf16(std::string_view text, bool big_endian) {
  std::string bytes = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char letter : text)
    bytes += big_endian ? std::string{'\0', letter} : std::string{letter, '\0'};
  return bytes;
}

TEST_CASE("a switch file means the same however it is saved") {
  for (const std::string text :
       {"conv_batchnorm:off\nelemwise:off\nsilu:on\n", "conv_batchnorm:off\relemwise:off",
        "\"conv_batchnorm\": \"off\"\nelemwise='off'\nREQUANTFUSIONPASS:on",
        "\r\n  CONV_BATCHNORM : Off \r\n\r\n# why\r\n\tElemwise:OFF # so\r\nelemwise:off\r\n",
        "ConvBatchnormFusionPass:off\nTbeEltwiseFusionPass:off\nadam_update:off",
        R"({"Switch":{"GraphFusion":{"conv_batchnorm":"off"},"UBFusion":{"elemwise":"off"}}})",
        "// a\r\n{\"switch\":\r\n{\"ubfusion\":{\"Elemwise\":false,\"ConvBatchnorm\":\"OFF\"}}}"}) {
    CAPTURE(text);
    for (const std::string& bytes :
         {text, "\xEF\xBB\xBF" + text, as_utf16(text, false), as_utf16(text, true)})
      CHECK(switched_off_by(bytes) == Names{"conv_batchnorm", "elemwise"});
  }
  CHECK(switched_off_by("").empty());
}

TEST_CASE("ALL switches its own section, and a named entry overrides it") {
  ExampleBuilder b;
  const Example example =
      b.finish("layer", {b.op("Relu", {b.batch_norm(b.conv(b.data({1, 4, 6, 6}), 4, 1))})});
  const Folder folder;
  const auto planned = [&](std::string_view contents) {
    return plan(example, {.fusion_switch_file = folder.write("s", contents)});
  };
  CHECK(kernel_list(planned("")) == "Conv+Relu");
  CHECK(kernel_list(planned("all:off")) == "Conv BatchNormalization Relu");
  CHECK(kernel_list(planned("conv_batchnorm:on\nALL:off")) == "Conv Relu");
  CHECK(kernel_list(planned(R"({"Switch":{"UBFusion":{"ALL":"off"}}})")) == "Conv Relu");
  const Program scopes_only = planned(R"({"Switch":{"GraphFusion":{"ALL":"off"}}})");
  CHECK(has(kernel_list(scopes_only), "BatchNormalization+Relu"));
  check_simulates(example, scopes_only);
}

TEST_CASE("those of Ascend's passes that have no counterpart are named, and skipped") {
  const Folder folder;
  std::string warnings;
  const CompileOptions options{
      .fusion_switch_file = folder.write(
          "s", "RequantFusionPass:off\nMatMulBiasAddFusionPass:off\nAutomaticUbFusion:on\n"),
      .on_warning = [&](std::string_view message) { warnings += message; }};
  CHECK(compilation_for<TinyChip>(builtin_patterns(), options).options.disabled ==
        Names{"matmul_bias"});
  CHECK(warnings.ends_with("are skipped: RequantFusionPass, AutomaticUbFusion"));
}

TEST_CASE("a switch file's mistakes are named") {
  CHECK(switch_refusal("silu:on\r\n\r\nconv_batchnrom:off") ==
        ", line 3: no pattern is named conv_batchnrom; the nearest is conv_batchnorm");
  CHECK(switch_refusal("silu:of") == ", line 1: 'silu' must be on or off, not 'of'");
  CHECK(switch_refusal("silu off") == ", line 1: expected NAME:on or NAME:off, not 'silu off'");
  CHECK(switch_refusal("silu:on\nSiLU:off") == ", line 2: silu is switched both on and off");
  CHECK(switch_refusal(R"({"Switch":{"GraphFusion":{"silu":"on","silu":"off"}}})") ==
        ", in GraphFusion: silu is switched both on and off");
  CHECK(switch_refusal(R"({"Switch":{"UBFusoin":{}}})").ends_with("the nearest is UBFusion"));
  CHECK(switch_refusal(R"({"Switch":["silu"]})") == ": 'Switch' must hold an object");
  CHECK(switch_refusal("{\"Switch\":\n{").starts_with(": JSON parse error at line 2"));
  CHECK(switch_refusal("version https://git-lfs.github.com/spec/v1")
            .starts_with(": not a fusion switch file but a Git LFS pointer"));
  CHECK(switch_refusal(std::string("s\0i\0", 4)) == ": is not text; save it in UTF-8");
  CHECK(switch_refusal("\xFF\xFEs") == ": the UTF-16 text is cut short, or damaged");
}

}  // namespace
}  // namespace fusile::test
