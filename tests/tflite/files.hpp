#pragma once

#include <flatbuffers/flatbuffers.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "fusile/graph/tensor.hpp"

// Writes TensorFlow Lite files, by the numbers of the schema's fields.
namespace fusile::test::lite {

enum Code : std::uint8_t {
  add = 0,
  average_pool = 1,
  concatenation = 2,
  conv = 3,
  depthwise_conv = 4,
  depth_to_space = 5,
  dequantize = 6,
  fully_connected = 9,
  logistic = 14,
  lstm = 16,
  max_pool = 17,
  mul = 18,
  relu6 = 21,
  reshape = 22,
  resize_bilinear = 23,
  softmax = 25,
  svdf = 27,
  tanh = 28,
  custom = 32,
  pad = 34,
  mean = 40,
  sub = 41,
  strided_slice = 45,
  split = 49,
  prelu = 54,
  transpose_conv = 67,
  resize_nearest = 97,
  leaky_relu = 98,
  quantize = 114,
  hard_swish = 117,
};

/// By field. A flag or an enumeration is a `char`.
using Options = std::vector<std::variant<char, int, float>>;

struct Grid {
  std::vector<float> scales;
  std::int64_t zero = 0;
  int axis = 0;
};

/// Numbers from `low` to `high`, in an order that any language can repeat.
inline Tensor scattered(DType dtype, const Extents& extents, std::int64_t low, std::int64_t high) {
  std::vector<std::int64_t> numbers(element_count(extents));
  for (std::int64_t at = 0; at < std::ssize(numbers); ++at)
    numbers[at] = low + ((((at * at * 31) + (at * 7919) + 17) % 65521) % (high - low + 1));
  return {dtype, extents, numbers};
}

class Writer {
 public:
  int tensor(DType dtype, const Extents& extents, const Grid& grid = {},
             const Tensor& elements = {}, const std::vector<int>& signature = {}) {
    const std::map<DType, char> codes{{DType::float32, 0}, {DType::int32, 2}, {DType::uint8, 3},
                                      {DType::int64, 4},   {DType::int16, 7}, {DType::int8, 9}};
    int buffer = 0;
    if (elements.dtype() != DType::none) {
      buffer = static_cast<int>(buffers_.size());
      buffers_.push_back(
          table({{0, b_.CreateVector(reinterpret_cast<const std::uint8_t*>(elements.bytes().data()),
                                     elements.bytes().size())
                         .Union()}}));
    }
    const Offset scales = table({{2, list(grid.scales)},
                                 {3, list(std::vector(grid.scales.size(), grid.zero))},
                                 {6, grid.axis}});
    tensors_.push_back(table({{0, list(std::vector<int>(extents.begin(), extents.end()))},
                              {1, codes.at(dtype)},
                              {2, buffer},
                              {3, b_.CreateString("t" + std::to_string(tensors_.size())).Union()},
                              {4, scales},
                              {7, list(signature)}}));
    return static_cast<int>(tensors_.size()) - 1;
  }

  int constant(const Tensor& elements, const Grid& grid = {}) {
    return tensor(elements.dtype(), elements.extents(), grid, elements);
  }
  int numbers(const std::vector<int>& all) {
    return constant(Tensor(DType::int32, {std::ssize(all)}, all));
  }

  /// Gives the last output.
  int op(Code code, const std::vector<int>& inputs, const std::vector<int>& outputs,
         const Options& options = {}) {
    // The place of each operator's options in the schema's union.
    const std::map<Code, char> kinds{{conv, 1},
                                     {depthwise_conv, 2},
                                     {average_pool, 5},
                                     {max_pool, 5},
                                     {fully_connected, 8},
                                     {softmax, 9},
                                     {concatenation, 10},
                                     {add, 11},
                                     {resize_bilinear, 15},
                                     {mul, 21},
                                     {mean, 27},
                                     {sub, 28},
                                     {strided_slice, 32},
                                     {split, 35},
                                     {transpose_conv, 49},
                                     {resize_nearest, 74},
                                     {leaky_relu, 75},
                                     {depth_to_space, 94}};
    Fields given;
    for (const auto& option : options)
      std::visit([&](auto number) { given.emplace_back(given.size(), number); }, option);
    operators_.push_back(table({{0, static_cast<int>(codes_.size())},
                                {1, list(inputs)},
                                {2, list(outputs)},
                                {3, kinds.contains(code) ? kinds.at(code) : '\0'},
                                {4, table(given)}}));
    codes_.push_back(table(
        {{0, static_cast<char>(code)}, {1, b_.CreateString("Mine").Union()}, {3, int{code}}}));
    return outputs.back();
  }

  std::string finish(const std::vector<int>& inputs, const std::vector<int>& outputs) {
    const Offset graph =
        table({{0, list(tensors_)}, {1, list(inputs)}, {2, list(outputs)}, {3, list(operators_)}});
    b_.Finish(
        table({{0, 3}, {1, list(codes_)}, {2, list(std::vector{graph})}, {4, list(buffers_)}}),
        "TFL3");
    return {reinterpret_cast<const char*>(b_.GetBufferPointer()), b_.GetSize()};
  }

 private:
  using Offset = flatbuffers::Offset<void>;
  using Fields = std::vector<std::pair<std::size_t, std::variant<char, int, float, Offset>>>;

  template <class T>
  Offset list(const std::vector<T>& elements) {
    return b_.CreateVector(elements).Union();
  }

  Offset table(const Fields& fields) {
    const flatbuffers::uoffset_t start = b_.StartTable();
    for (const auto& [index, value] : fields) {
      const auto field =
          flatbuffers::FieldIndexToOffset(static_cast<flatbuffers::voffset_t>(index));
      std::visit(
          [&]<class T>(T given) {
            if constexpr (std::is_same_v<T, Offset>) {
              b_.AddOffset(field, given);
            } else {
              b_.AddElement(field, given);
            }
          },
          value);
    }
    return {b_.EndTable(start)};
  }

  flatbuffers::FlatBufferBuilder b_;
  std::vector<Offset> buffers_{table({})};
  std::vector<Offset> tensors_;
  std::vector<Offset> operators_;
  std::vector<Offset> codes_;
};

/// Layers whose activations have one type. Each model reads a picture of 9 by 7 by 4.
class Layers : public Writer {
 public:
  static constexpr char same = 0;
  static constexpr char valid = 1;
  static constexpr char no = 0;
  static constexpr char yes = 1;

  explicit Layers(DType dtype)
      : dtype_(dtype), x(tensor(dtype, {1, 9, 7, 4}, grid(8.3F), {}, {-1, 9, 7, 4})) {}

  /// Of the input's range, unless another is given.
  int result(float range = 8.3F) { return tensor(dtype_, {}, grid(range)); }
  /// As a logistic or a softmax must have it.
  int probability() {
    return tensor(dtype_, {},
                  is_float(dtype_) ? Grid() : Grid{{1.F / 256}, dtype_ == DType::int8 ? -128 : 0});
  }

  /// Weights, and a bias along their `axis`.
  std::array<int, 2> filters(const Extents& extents, int axis = 0) {
    const Extents each{extents[axis]};
    if (is_float(dtype_))
      return {constant(scattered(dtype_, extents, -1, 1)),
              constant(scattered(dtype_, each, -2, 2))};
    const int zero = dtype_ == DType::uint8 ? 120 : 0;
    Grid weights{{}, zero, axis};
    Grid sums;
    for (int at = 0; at < (zero == 0 ? each[0] : 1); ++at) {
      weights.scales.push_back(0.0013F + (0.0002F * static_cast<float>(at)));
      sums.scales.push_back(weights.scales.back() * grid(8.3F).scales[0]);
    }
    return {
        constant(scattered(zero == 0 ? DType::int8 : dtype_, extents, zero - 120, zero + 120),
                 weights),
        constant(scattered(dtype_ == DType::int16 ? DType::int64 : DType::int32, each, -9000, 9000),
                 sums)};
  }

  std::string model(int y) { return finish({x}, {y}); }

 private:
  [[nodiscard]] Grid grid(float range) const {
    if (is_float(dtype_)) return {};
    return dtype_ == DType::int16 ? Grid{{range / 65536}}
                                  : Grid{{range / 256}, dtype_ == DType::int8 ? -11 : 117};
  }

  DType dtype_;

 public:
  int x;
};

/// By name, a model for each family of operators.
inline std::map<std::string, std::string> models(DType dtype) {
  using L = Layers;
  const std::map<std::string, int (*)(L&)> builders{
      {"conv",
       [](L& b) {
         const int padded = b.op(
             pad,
             {b.x, b.constant(Tensor(DType::int32, {4, 2}, std::vector{0, 0, 1, 0, 2, 1, 0, 0}))},
             {b.result()});
         const auto [w, bias] = b.filters({5, 3, 2, 4});
         return b.op(conv, {padded, w, bias}, {b.result(7)}, {L::same, 2, 1, '\2', 1, 2});
       }},
      {"depthwise",
       [](L& b) {
         const auto [w, bias] = b.filters({1, 3, 3, 8}, 3);
         return b.op(depthwise_conv, {b.x, w, bias}, {b.result(5)}, {L::valid, 1, 2, 2, '\1'});
       }},
      {"transposed",
       [](L& b) {
         const auto [w, bias] = b.filters({3, 3, 3, 4});
         return b.op(transpose_conv, {b.numbers({1, 18, 14, 3}), w, b.x, bias}, {b.result(5)},
                     {L::same, 2, 2});
       }},
      {"dense",
       [](L& b) {
         const auto [w, bias] = b.filters({90, 4});
         return b.op(fully_connected, {b.x, w, bias}, {b.result(40)});
       }},
      {"arithmetic",
       [](L& b) {
         const int means = b.op(mean, {b.x, b.numbers({1, 2})}, {b.result(1.1F)}, {L::yes});
         const int product = b.op(mul, {b.x, means}, {b.result(3)});
         const int sum = b.op(add, {product, b.x}, {b.result(9)}, {'\0', L::no});
         return b.op(sub, {sum, means}, {b.result(7)}, {'\3', L::no});
       }},
      {"pools",
       [](L& b) {
         const int most = b.op(max_pool, {b.x}, {b.result()}, {L::valid, 1, 1, 2, 1});
         return b.op(average_pool, {most}, {b.result()}, {L::same, 1, 2, 2, 3});
       }},
      {"resize",
       [](L& b) {
         const int near =
             b.op(resize_nearest, {b.x, b.numbers({12, 14})}, {b.result()}, {L::no, L::yes});
         return b.op(resize_bilinear, {near, b.numbers({19, 9})}, {b.result()},
                     {0, 0, L::no, L::yes});
       }},
      {"movement",
       [](L& b) {
         const int part =
             b.op(strided_slice,
                  {b.x, b.numbers({0, 1, 0, 0}), b.numbers({1, -1, 0, 4}), b.numbers({1, 2, 1, 1})},
                  {b.result()}, {0, 4});
         const int first = b.result();
         const int second = b.op(split, {b.numbers({3}), part}, {first, b.result()}, {2});
         const int joined = b.op(concatenation, {second, first}, {b.result()}, {-1});
         return b.op(reshape, {joined, b.numbers({2, -1})}, {b.result()});
       }},
      {"leaky",
       [](L& b) {
         return b.op(relu6, {b.op(leaky_relu, {b.x}, {b.result(5)}, {-0.3F})}, {b.result(6.5F)});
       }},
      {"hard_swish", [](L& b) { return b.op(hard_swish, {b.x}, {b.result(5)}); }},
      {"logistic", [](L& b) { return b.op(logistic, {b.x}, {b.probability()}); }},
      {"softmax", [](L& b) { return b.op(softmax, {b.x}, {b.probability()}, {1.F}); }},
  };
  std::map<std::string, std::string> files;
  for (const auto& [name, build] : builders) {
    Layers layers(dtype);
    files[name] = layers.model(build(layers));
  }
  return files;
}

}  // namespace fusile::test::lite
