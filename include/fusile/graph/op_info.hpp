#pragma once

#include <concepts>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fusile/graph/attributes.hpp"
#include "fusile/graph/constant.hpp"
#include "fusile/graph/index_map.hpp"
#include "fusile/graph/op_schema.hpp"

// What an operator type does: its shape rule, arithmetic and index map, and their erased form.
namespace fusile {

/// The elements of a small integer tensor that shape arithmetic has worked out.
using Dims = std::vector<Dim>;

/// What is known of one operand before the graph runs.
struct OperandFacts {
  const TensorType* type = nullptr;  ///< Null if the operand is absent.
  const Constant* constant = nullptr;
  const Dims* dims = nullptr;
};

/// A node as its shape rule and index map see it.
struct Signature {
  std::span<const OperandFacts> operands;
  const Attributes& attributes;
  std::size_t result_count = 1;

  [[nodiscard]] bool has(std::size_t index) const {
    return index < operands.size() && operands[index].type != nullptr;
  }
  [[nodiscard]] const TensorType& type(std::size_t index) const { return *operands[index].type; }
  [[nodiscard]] DType dtype(std::size_t index) const { return type(index).dtype; }
  [[nodiscard]] const Shape& shape(std::size_t index) const { return type(index).shape; }

  /// The operand's elements, if it is a constant.
  [[nodiscard]] std::optional<Tensor> tensor(std::size_t index) const {
    if (!has(index) || operands[index].constant == nullptr) return std::nullopt;
    return operands[index].constant->evaluate();
  }

  /// The elements of a small integer or boolean operand, if they are known, even as symbols.
  [[nodiscard]] std::optional<Dims> dims(std::size_t index) const {
    if (!has(index) || is_float(dtype(index))) return std::nullopt;
    const OperandFacts& facts = operands[index];
    if (facts.dims != nullptr) return *facts.dims;
    if (facts.constant == nullptr || facts.constant->size() > Constant::small_size) {
      return std::nullopt;
    }
    const auto values = facts.constant->evaluate().values<std::int64_t>();
    return Dims(values.begin(), values.end());
  }
};

/// A view of part of a tensor, which knows where in the whole it lies.
template <class View>
struct BasicTile : View {
  Extents origin;
  Extents whole;

  static BasicTile all_of(const View& view) {
    return {view, Extents(view.rank(), 0), view.extents};
  }
};

using InputTile = BasicTile<TensorView>;
using OutputTile = BasicTile<MutableTensorView>;

/// One evaluation of an operator. An operator without an index map only sees whole tensors; one
/// with a map may be asked for any box of its result, and is then given that box's footprints.
struct Call {
  std::span<const InputTile> inputs;
  std::span<const OutputTile> outputs;
  const Attributes& attributes;

  [[nodiscard]] bool has(std::size_t index) const {
    return index < inputs.size() && inputs[index].dtype != DType::none;
  }
  [[nodiscard]] const InputTile& input(std::size_t index) const { return inputs[index]; }
  [[nodiscard]] const OutputTile& output(std::size_t index = 0) const { return outputs[index]; }
};

using TensorTypes = SmallVector<TensorType, 1>;

class Expansion;

/// How an operator with `reduced` axes works through them a part at a time. `partial` has the
/// extents of the call's result tile and the type `accumulator_dtype` of its result.
struct Reducer {
  void (*init)(const Call&, const MutableTensorView& partial) = nullptr;
  /// Takes in the parts of the reduced axes that the call's inputs cover.
  void (*update)(const Call&, const MutableTensorView& partial) = nullptr;
  void (*merge)(const Call&, const MutableTensorView& partial, const TensorView& later) = nullptr;
  /// Writes the result; of the operands with reduced axes it reads only `whole`.
  void (*finish)(const Call&, const TensorView& partial) = nullptr;
};

constexpr DType accumulator_dtype(DType result) {
  if (is_float(result)) return result == DType::float64 ? result : DType::float32;
  return size_of(result) == 8 || result == DType::uint32 ? DType::int64 : DType::int32;
}

/// An operator type, erased. Each function is the type's static member of the same name.
struct OpInfo : OpSchema {
  /// Checks the operands and gives the type of each result.
  TensorTypes (*infer)(const Signature&) = nullptr;
  /// The reference arithmetic.
  void (*evaluate)(const Call&) = nullptr;

  // The rest are optional.

  /// Spells out attributes whose defaults depend on the operands. Runs before `infer`, and again
  /// whenever dimensions are bound.
  void (*normalize)(const Signature&, Attributes&) = nullptr;
  /// Needs static shapes. Nothing means that this node cannot be tiled.
  std::optional<IndexMap> (*index_map)(const Signature&,
                                       std::span<const TensorType> results) = nullptr;
  /// The elements of the only result, where shapes and `Signature::dims` are enough to know them.
  std::optional<Dims> (*fold_dims)(const Signature&) = nullptr;
  /// Roughly how many elements' worth of work `evaluate` does, where that can far outgrow its
  /// operands and results. Needs static shapes. Folding leaves a node that would take too long.
  double (*work)(const Signature&, std::span<const TensorType> results) = nullptr;
  /// Builds the same results from simpler operators.
  void (*decompose)(Expansion&) = nullptr;
  Reducer reducer;
};

/// An operator that a `Graph` can hold.
template <class Op>
concept ExecutableOperator = Operator<Op> && requires(const Signature& node, const Call& call) {
  { Op::infer(node) } -> std::convertible_to<TensorTypes>;
  Op::evaluate(call);
};

namespace detail {

template <ExecutableOperator Op>
constexpr OpInfo erase_operator() {
  OpInfo info;
  static_cast<OpSchema&>(info) = schema_of<Op>;
  info.infer = Op::infer;
  info.evaluate = Op::evaluate;
  if constexpr (requires { Op::normalize; }) info.normalize = Op::normalize;
  if constexpr (requires { Op::index_map; }) info.index_map = Op::index_map;
  if constexpr (requires { Op::fold_dims; }) info.fold_dims = Op::fold_dims;
  if constexpr (requires { Op::work; }) info.work = Op::work;
  if constexpr (requires { Op::decompose; }) info.decompose = Op::decompose;
  if constexpr (requires { Op::update; })
    info.reducer = {Op::init, Op::update, Op::merge, Op::finish};
  return info;
}

template <ExecutableOperator Op>
inline constexpr OpInfo erased_operator = erase_operator<Op>();

}  // namespace detail

/// The erased form of `Op`. A type with a static `precompiled(OpKey)`, as every built-in has, is
/// looked up there, so that its arithmetic is compiled once and not in each file that names it.
template <ExecutableOperator Op>
const OpInfo& op_info() {
  if constexpr (requires { Op::precompiled(OpKey{}); }) {
    static const OpInfo& info = Op::precompiled(schema_of<Op>.key);
    return info;
  } else {
    return detail::erased_operator<Op>;
  }
}

/// Runs an operator on whole tensors. Absent operands are default-constructed tensors.
inline std::vector<Tensor> evaluate(const OpInfo& op, std::span<const Tensor> operands,
                                    const Attributes& attributes,
                                    std::span<const TensorType> result_types) {
  std::vector<Tensor> results;
  std::vector<InputTile> inputs;
  std::vector<OutputTile> outputs;
  results.reserve(result_types.size());
  inputs.reserve(operands.size());
  for (const Tensor& operand : operands) inputs.push_back(InputTile::all_of(operand.view()));
  for (const TensorType& type : result_types) {
    results.push_back(Tensor::uninitialized(type.dtype, to_extents(type.shape)));
    outputs.push_back(OutputTile::all_of(results.back().mutable_view()));
  }
  op.evaluate({inputs, outputs, attributes});
  return results;
}

}  // namespace fusile
