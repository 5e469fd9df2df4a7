#pragma once

#include <algorithm>
#include <cmath>

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/interpreter.hpp"
#include "fusile/ops/detail/views.hpp"

// Operators that run a nested graph. It is closed: what it captures from outside are the node's
// last operands, and its own last inputs.
namespace fusile::detail::kit {

inline std::vector<Tensor> tensors_of(const Call& call) {
  std::vector<Tensor> tensors(call.inputs.size());
  for (std::size_t index = 0; index < tensors.size(); ++index) {
    if (call.has(index)) tensors[index] = Tensor(call.input(index));
  }
  return tensors;
}

/// The operands, if all that are present are constants.
inline std::optional<std::vector<Tensor>> tensors_of(const Signature& node) {
  for (const OperandFacts& facts : node.operands) {
    if (facts.type != nullptr && facts.constant == nullptr) return std::nullopt;
  }
  std::vector<Tensor> tensors;
  tensors.reserve(node.operands.size());
  for (const OperandFacts& facts : node.operands) {
    tensors.push_back(facts.type == nullptr ? Tensor() : WorkLimit::evaluate(*facts.constant));
  }
  return tensors;
}

/// `Op::run` turns operands into results, and `Op::expected_types` says what it can beforehand.
template <class Op>
struct Control : Builtin {
  static constexpr OpClass op_class = OpClass::control;
  static constexpr std::size_t max_results = any_number;

  /// Where the data decides a shape and the data is at hand, running the node finds it.
  static TensorTypes infer(const Signature& node) {
    TensorTypes types = Op::expected_types(node);
    const auto is_open = [](const TensorType& type) { return !is_static(type.shape); };
    if (std::none_of(types.begin(), types.end(), is_open)) return types;
    const WorkLimit limit;
    if (const auto given = tensors_of(node)) {
      types.clear();
      for (const Tensor& result : Op::run(*given, node.attributes)) types.push_back(result.type());
    }
    return types;
  }

  /// Found by running the node, so without bound unless that ends soon and well.
  static double work(const Signature& node, Results /*results*/) {
    const WorkLimit limit;
    try {
      const auto given = tensors_of(node);
      if (!given) return HUGE_VAL;
      Op::run(*given, node.attributes);
    } catch (const Error&) {
      return HUGE_VAL;
    }
    return limit.spent();
  }

  static void evaluate(const Call& call) {
    const std::vector<Tensor> results = Op::run(tensors_of(call), call.attributes);
    for (std::size_t index = 0; index < call.outputs.size(); ++index) {
      if (call.output(index).size() != 0) copy(results[index].view(), call.output(index));
    }
  }
};

}  // namespace fusile::detail::kit

namespace fusile::op {

struct If : kit::Control<If> {
  static constexpr std::string_view name = "If";
  static constexpr std::array operands{operand("cond"), operand("captures").optional_variadic()};
  static constexpr std::array attributes{attribute("else_branch", AttributeKind::graph),
                                         attribute("then_branch", AttributeKind::graph)};

  static TensorTypes expected_types(const Signature& node) {
    kit::require_type(node, 0, DType::boolean);
    kit::require_one_element(node, 0);
    const auto types_if = [&](bool condition) {
      return detail::nested_types(branch(node.attributes, condition), node.operands.subspan(1));
    };
    if (const auto condition = node.tensor(0)) return types_if(detail::is_true(*condition));
    TensorTypes types = types_if(true);
    const TensorTypes others = types_if(false);
    kit::require(types.size() == others.size(), {"the branches differ in their number of results"});
    for (std::size_t index = 0; index < types.size(); ++index) {
      TensorType& type = types[index];
      const TensorType& other = others[index];
      kit::require(type.dtype == other.dtype,
                   {"one branch gives ", type, " and the other ", other});
      kit::require_supported(type.rank() == other.rank(),
                             {"the branches of this If differ in rank: ", type, " and ", other});
      for (std::size_t axis = 0; axis < type.rank(); ++axis) {
        if (type.shape[axis] != other.shape[axis]) type.shape[axis] = Dim::unknown();
      }
    }
    return types;
  }

  static std::vector<Tensor> run(const std::vector<Tensor>& given, const Attributes& bodies) {
    return detail::run_nested(branch(bodies, detail::is_true(given[0])),
                              {given.begin() + 1, given.end()});
  }

 private:
  static const Graph& branch(const Attributes& bodies, bool condition) {
    return bodies.graph(condition ? "then_branch" : "else_branch");
  }
};

/// The body takes the iteration, the condition, the `carried` values and the captures. It gives the
/// condition, the carried values, and then values that are stacked over the iterations.
struct Loop : kit::Control<Loop> {
  static constexpr std::string_view name = "Loop";
  static constexpr std::array operands{operand("M").optional().deciding_shape(),
                                       operand("cond").optional().deciding_shape(),
                                       operand("values").optional_variadic()};
  static constexpr std::array attributes{attribute("body", AttributeKind::graph),
                                         attribute("carried", AttributeKind::integer)};

  static TensorTypes expected_types(const Signature& node) {
    const Graph& body = node.attributes.graph("body");
    const auto carried = static_cast<std::size_t>(node.attributes.integer("carried"));
    const std::size_t count = std::max<std::size_t>(node.operands.size(), 2);
    kit::require(
        body.inputs().size() == count && carried <= count - 2 && carried < body.output_count(),
        {"the body does not suit ", count - 2, " values, ", carried, " of them carried"});
    kit::require_type(node, 0, DType::int64);
    kit::require_type(node, 1, DType::boolean);
    kit::require_one_element(node, 0);
    kit::require_one_element(node, 1);

    std::vector<OperandFacts> facts(node.operands.begin(), node.operands.end());
    facts.resize(count);
    for (std::size_t index = 0; index < 2 + carried; ++index) {
      facts[index] = {index < 2 ? &body.type(body.inputs()[index]) : facts[index].type};
    }
    TensorTypes types = detail::nested_types(body, facts);
    types.erase(types.begin());
    bool steady = true;
    for (std::size_t index = 0; index < carried; ++index) {
      kit::require_type(node, index + 2, types[index].dtype);
      kit::require_supported(types[index].rank() == node.type(index + 2).rank(),
                             {"carried value ", index, " changes its rank"});
      steady = steady && types[index] == node.type(index + 2);
    }
    for (std::size_t index = 0; index < types.size(); ++index) {
      fusile::Shape& shape = types[index].shape;
      const fusile::Shape& declared = body.type(body.output(index + 1)).shape;
      // Once one carried shape changes, the first iteration says nothing of the later ones.
      for (std::size_t axis = 0; axis < shape.size() && !steady; ++axis) {
        const bool kept = index >= carried || shape[axis] == node.shape(index + 2)[axis];
        if (!kept || !declared[axis].is_static()) shape[axis] = Dim::unknown();
      }
      if (index >= carried) shape.insert(shape.begin(), trip_count(node));
    }
    return types;
  }

  static std::vector<Tensor> run(std::vector<Tensor> values, const Attributes& given) {
    const Graph& body = given.graph("body");
    detail::LoopBody steps{
        .counter = body.type(body.inputs()[0]),
        .condition = body.type(body.inputs()[1]),
        .carried = static_cast<std::size_t>(given.integer("carried")),
        .run = [&](const std::vector<Tensor>& inputs) { return detail::run_nested(body, inputs); }};
    for (std::size_t index = 1 + steps.carried; index < body.output_count(); ++index)
      steps.stacked.push_back(body.type(body.output(index)));
    values.resize(body.inputs().size());
    return detail::repeat(steps, std::move(values));
  }

 private:
  /// Known only if the body leaves the condition true.
  static Dim trip_count(const Signature& node) {
    const Graph& body = node.attributes.graph("body");
    ValueId next = body.output(0);
    while (body.producer(next) != NodeId::none &&
           body.op(body.producer(next)).op_class == OpClass::view) {
      next = body.operand(body.producer(next), 0);
    }
    const Constant* fixed = body.constant(next);
    const bool stays = next == body.inputs()[1] || (fixed != nullptr && fixed->size() == 1 &&
                                                    detail::is_true(fixed->evaluate()));
    const auto limit = node.dims(0);
    const auto first = kit::known_integers(node, 1);
    if (!stays || !limit || !first) return Dim::unknown();
    return first->empty() || first->front() != 0 ? max(limit->front(), 0) : 0;
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using ControlOps = OpList<op::If, op::Loop>;
}  // namespace fusile::detail::kit
