// Weights as a chip reads them.
#include <cstring>

#include "fusile/hardware/ethos.hpp"
#include "fusile/legalize/encode_weights.hpp"
#include "support/targets.hpp"

namespace fusile::test {
namespace {

/// Every number takes `Word`, and a block ends at its last that is not zero.
template <bool Folds, class Word = std::int32_t, int Slip = 0>
struct WordEncoding {
  static constexpr std::string_view name = "words";
  static constexpr int filters = 3;
  static constexpr bool folds_zero_point = Folds;

  static EncodedBytes encode(std::span<const Filter> block) {
    std::vector<std::int64_t> numbers;
    for (const Filter& filter : block) {
      numbers.insert(numbers.end(), {filter.bias, filter.scale.multiplier, filter.scale.shift});
      numbers.insert(numbers.end(), filter.weights.begin(), filter.weights.end());
    }
    while (numbers.back() == 0) numbers.pop_back();
    const Tensor words(dtype_of<Word>, {std::ssize(numbers)}, numbers);
    if (words.values<std::int64_t>() != numbers) return {};
    EncodedBytes bytes(words.bytes().size());
    std::memcpy(bytes.data(), words.bytes().data(), bytes.size());
    return bytes;
  }

  static std::vector<Filter> decode(std::span<const std::uint8_t> bytes, std::size_t count,
                                    std::size_t weights) {
    std::vector<Word> words(count * (3 + weights));
    std::memcpy(words.data(), bytes.data(), std::min(bytes.size(), words.size() * sizeof(Word)));
    std::vector<Filter> block;
    for (auto word = words.begin(); word != words.end();
         word += std::ssize(block.back().weights) + 3)
      block.push_back({{word + 3, word + 3 + static_cast<std::ptrdiff_t>(weights)},
                       word[0] + Slip,
                       {word[1], word[2]}});
    return block;
  }
};

/// A padded convolution, a grouped one and a product, of 10, 10 and 7 filters.
Example three_products() {
  ExampleBuilder b;
  const auto layer = [&](const char* name, ValueId x, const Extents& w, Attributes attributes) {
    const Extents each{w[w.size() == 2 ? 1 : 0]};
    std::vector operands{x,
                         b.scalar(0.5),
                         b.scalar(-9, DType::int8),
                         b.weights(w, -100, 100, DType::int8),
                         b.weights(each, 1e-3, 2e-3),
                         b.weights(each, -5, 5, DType::int8),
                         b.scalar(0.4),
                         b.scalar(-9, DType::int8)};
    if (w.size() > 2) operands.push_back(b.weights(each, -9000, 9000, DType::int32));
    return b.op(name, operands, std::move(attributes));
  };
  ValueId x = layer("QLinearConv", b.data({2, 4, 20, 9}, -128, 127, DType::int8), {10, 4, 3, 3},
                    {{"pads", {1, 1, 1, 1}}});
  x = layer("QLinearConv", x, {10, 5, 3, 1}, {{"group", 2}, {"strides", {2, 1}}});
  return b.finish("products", {layer("QLinearMatMul", x, {9, 7}, {})});
}

template <class Encoding>
Program with_encoding(const Example& example, const CompileOptions& options = {}) {
  static constexpr std::array only{supported<op::EncodedConv<Encoding>>()};
  Target target = target_of<hardware::EthosU65>;
  target.operators = only;
  return compile(target, example.graph, pattern::PatternSet<EncodeWeights<Encoding>>{}, options);
}

}  // namespace

TEST_CASE("encoded weights give the same bits, and only their bytes are stored and moved") {
  const Example example = three_products();
  const auto expected =
      Simulator(plan_for(target_of<hardware::EthosU65>, example)).run(example.inputs);
  for (const Program& program :
       {with_encoding<WordEncoding<false>>(example), with_encoding<WordEncoding<true>>(example),
        with_encoding<WordEncoding<true>>(example, {.ub_size = 12_KiB})}) {
    CHECK(program.summary().host_kernels == 0);
    std::vector<Extents> stored;
    for (const Weight& weight : program.weights()) stored.push_back(weight.constant.extents());
    std::sort(stored.begin(), stored.end());
    CHECK(stored == std::vector<Extents>{{3, 144}, {4, 216}, {4, 468}});
    Simulator simulator(program);
    CHECK(simulator.run(example.inputs)[0].tensor == expected[0].tensor);
    CHECK(simulator.counted_dram_bytes() == program.summary().dram_bytes);
  }
}

TEST_CASE("filters that an encoding cannot hold stay as they are, and one that slips is refused") {
  const Example example = three_products();
  CHECK(with_encoding<WordEncoding<true, std::int16_t>>(example).summary().host_kernels == 3);
  CHECK(
      mentions(failure(ErrorKind::bad_rule,
                       [&] { return with_encoding<WordEncoding<true, std::int32_t, 1>>(example); }),
               "decoding block 0 does not give back the filters"));
}

}  // namespace fusile::test
