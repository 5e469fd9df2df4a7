#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/verify.hpp"
#include "fusile/pattern/vocabulary.hpp"

// A small operator set of the tests' own: the matcher must work without the compiled library.
namespace fusile::test::toy {

template <FixedString Name, std::size_t Operands, OpClass Class = OpClass::elementwise>
struct Simple {
  static constexpr std::string_view name = Name.view();
  static constexpr OpClass op_class = Class;
  static constexpr bool foldable = false;
  static constexpr auto operands = [] {
    std::array<OperandSpec, Operands> specs;
    specs.fill(operand("x"));
    return specs;
  }();

  static TensorTypes infer(const Signature& node) {
    TensorType type = node.type(0);
    for (std::size_t index = 1; index < node.operands.size(); ++index) {
      if (node.has(index)) type.shape = broadcast(type.shape, node.shape(index));
    }
    return TensorTypes(node.result_count, type);
  }
  static void evaluate(const Call& /*call*/) {}
};

struct Add : Simple<"Add", 2> {
  static constexpr bool commutative = true;
};
struct Mul : Simple<"Mul", 2> {
  static constexpr bool commutative = true;
};
struct Sub : Simple<"Sub", 2> {};
struct MulAdd : Simple<"MulAdd", 3> {
  static constexpr bool commutative = true;
};
struct Relu : Simple<"Relu", 1> {};
struct Sigmoid : Simple<"Sigmoid", 1> {};
struct MatMul : Simple<"MatMul", 2, OpClass::contraction> {};

/// The one operator that folds.
struct Neg : Simple<"Neg", 1> {
  static constexpr bool foldable = true;
  static void evaluate(const Call& call) {
    std::vector<double> values = read<double>(call.input(0));
    for (double& value : values) value = -value;
    write(call.output(), values);
  }
};

struct Conv : Simple<"Conv", 2, OpClass::contraction> {
  static constexpr std::array operands{operand("x"), operand("w"), operand("b").optional()};
  static constexpr std::array attributes{attribute("group", 1), attribute("mode", "same")};
};
struct Softmax : Simple<"Softmax", 1, OpClass::normalization> {
  static constexpr std::array attributes{attribute("axis", -1), attribute("scale", 1.0)};
};
struct Sum : Simple<"Sum", 1> {
  static constexpr std::array operands{operand("x").variadic()};
};
/// Any number of operands and results.
struct Multi : Simple<"Multi", 1, OpClass::opaque> {
  static constexpr std::array operands{operand("x").variadic()};
  static constexpr std::size_t max_results = any_number;
};

struct Reshape : Simple<"Reshape", 2, OpClass::view> {
  static TensorTypes infer(const Signature& node) {
    const Dims dims = *node.dims(1);
    return {{node.dtype(0), Shape(dims.begin(), dims.end())}};
  }
};
struct Expand : Reshape {
  static constexpr std::string_view name = "Expand";
  static constexpr OpClass op_class = OpClass::movement;
};
struct Transpose : Simple<"Transpose", 1, OpClass::movement> {
  static constexpr std::array attributes{attribute("perm", AttributeKind::integers)};
  static TensorTypes infer(const Signature& node) {
    TensorType type{node.dtype(0), {}};
    for (const auto axis : node.attributes.integers("perm"))
      type.shape.push_back(node.shape(0)[axis]);
    return {type};
  }
};

}  // namespace fusile::test::toy

namespace fusile::test {

using namespace fusile::pattern;

template <class... Arguments>
using Add = Op<toy::Add, Arguments...>;
template <class... Arguments>
using Mul = Op<toy::Mul, Arguments...>;
template <class... Arguments>
using Sub = Op<toy::Sub, Arguments...>;
template <class... Arguments>
using MulAdd = Op<toy::MulAdd, Arguments...>;
template <class... Arguments>
using Relu = Op<toy::Relu, Arguments...>;
template <class... Arguments>
using Sigmoid = Op<toy::Sigmoid, Arguments...>;
template <class... Arguments>
using MatMul = Op<toy::MatMul, Arguments...>;
template <class... Arguments>
using Neg = Op<toy::Neg, Arguments...>;
template <class... Arguments>
using Conv = Op<toy::Conv, Arguments...>;
template <class... Arguments>
using Softmax = Op<toy::Softmax, Arguments...>;
template <class... Arguments>
using Sum = Op<toy::Sum, Arguments...>;
template <class... Arguments>
using Multi = Op<toy::Multi, Arguments...>;
template <class... Arguments>
using Reshape = Op<toy::Reshape, Arguments...>;
template <class... Arguments>
using Transpose = Op<toy::Transpose, Arguments...>;

using X = Any<"x">;
using Y = Any<"y">;
using Z = Any<"z">;

/// A graph from a line such as `c = Conv(x, W); Relu(c); c`, and back. Each statement without `=`
/// is an output. Other small letters are inputs of shape [2, 3]; `W` to `Z` are constants of shape
/// [3]; a number is a scalar, `[1, 2]` a list, and `name.1` a second result. `Multi2` has two
/// results. Attributes follow the operands: `Softmax(x, axis=0)`.
Graph parse(std::string_view text, const Shape& input_shape = {2, 3});

/// Each output as one expression, joined by semicolons. Defaults are left out.
std::string expressions(const Graph& graph);

/// The node that the statement `name = ...` made.
NodeId node_named(const Graph& graph, std::string_view name);

}  // namespace fusile::test
