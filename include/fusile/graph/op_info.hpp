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
#include "fusile/graph/detail/map_checks.hpp"
#include "fusile/graph/index_map.hpp"
#include "fusile/graph/op_schema.hpp"
#include "fusile/support/float_mode.hpp"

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
struct Requantization;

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
  /// The integer arithmetic of a chip that rounds otherwise than ONNX. It stands in for `finish`;
  /// or, in an operator without a reducer, for `evaluate`, and `partial` is then empty.
  void (*finish_as)(const Call&, const TensorView& partial, const Requantization&) = nullptr;
  Reducer reducer;
};

namespace detail {

/// Whoever writes `infer` means the operator to run, so this is a mistake and not a plain no.
template <class Op>
consteval bool require_evaluate() {
  static_assert(
      requires(const Call& call) { Op::evaluate(call); },
      "fusile: an operator needs a public static evaluate(const Call&), even if it has "
      "`decompose`");
  return true;
}

}  // namespace detail

/// An operator that a `Graph` can hold.
template <class Op>
concept ExecutableOperator = Operator<Op> && requires(const Signature& node) {
  { Op::infer(node) } -> std::convertible_to<TensorTypes>;
} && detail::require_evaluate<Op>();

namespace detail {
namespace operator_members {
#define FUSILE_FUNCTION(member) \
  FUSILE_OPTIONAL_MEMBER(member, "a static function of the type that op_info.hpp gives")
FUSILE_FUNCTION(normalize);
FUSILE_FUNCTION(index_map);
FUSILE_FUNCTION(fold_dims);
FUSILE_FUNCTION(work);
FUSILE_FUNCTION(decompose);
FUSILE_FUNCTION(finish_as);
FUSILE_FUNCTION(init);
FUSILE_FUNCTION(update);
FUSILE_FUNCTION(merge);
FUSILE_FUNCTION(finish);
#undef FUSILE_FUNCTION
}  // namespace operator_members

template <ExecutableOperator Op>
std::optional<IndexMap> checked_index_map(const Signature& node,
                                          std::span<const TensorType> results) {
  std::optional<IndexMap> map = Op::index_map(node, results);
  std::vector<const TensorType*> operands;
  operands.reserve(node.operands.size());
  for (const OperandFacts& operand : node.operands) operands.push_back(operand.type);
  if (map) IndexMapCheck(Op::name, results).run(*map, operands);
  return map;
}

template <ExecutableOperator Op>
consteval OpInfo erase_operator() {
  OpInfo info;
  Reducer& reducer = info.reducer;
  static_cast<OpSchema&>(info) = read_schema<Op, true>();
  info.infer = Op::infer;
  info.evaluate = Op::evaluate;
#define FUSILE_HAS(owner, member) FUSILE_IS_READABLE(Op, member, (owner).member)
#define FUSILE_READ(owner, member)                                                     \
  if constexpr (operator_members::member##_check::of<Op, FUSILE_HAS(owner, member)>()) \
  (owner).member = Op::member
  FUSILE_READ(info, normalize);
  FUSILE_READ(info, index_map);
  if constexpr (FUSILE_HAS(info, index_map) && !PrecompiledOperator<Op>)
    info.index_map = checked_index_map<Op>;
  FUSILE_READ(info, fold_dims);
  FUSILE_READ(info, work);
  FUSILE_READ(info, decompose);
  FUSILE_READ(info, finish_as);
  // In an operator that has no reducer, these common words may name anything.
  constexpr int parts = int{FUSILE_HAS(reducer, init)} + int{FUSILE_HAS(reducer, update)} +
                        int{FUSILE_HAS(reducer, merge)} + int{FUSILE_HAS(reducer, finish)};
  if constexpr (parts > 0) {
    FUSILE_READ(reducer, init);
    FUSILE_READ(reducer, update);
    FUSILE_READ(reducer, merge);
    FUSILE_READ(reducer, finish);
    static_assert(parts == 4,
                  "fusile: reducing in parts takes all of `init`, `update`, `merge` and `finish`");
  }
#undef FUSILE_READ
#undef FUSILE_HAS
  return info;
}

template <ExecutableOperator Op>
inline constexpr OpInfo erased_operator = erase_operator<Op>();

}  // namespace detail

/// The erased form of `Op`. A type with a static `precompiled(OpKey)`, as every built-in has, is
/// looked up there, so that its arithmetic is compiled once and not in each file that names it.
template <ExecutableOperator Op>
const OpInfo& op_info() {
  if constexpr (detail::PrecompiledOperator<Op>) {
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
  const detail::StandardFloatMode mode;
  op.evaluate({inputs, outputs, attributes});
  return results;
}

}  // namespace fusile
