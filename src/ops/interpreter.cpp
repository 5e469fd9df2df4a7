#include "fusile/ops/detail/interpreter.hpp"

#include <algorithm>
#include <cmath>
#include <new>
#include <optional>
#include <stdexcept>

#include "fusile/graph/bind.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/views.hpp"

namespace fusile::detail {
namespace {

/// What it takes to interpret a node, and to infer one again, whatever their sizes.
constexpr double work_of_running = 1024;
constexpr double work_of_inferring = 64;

struct WorkMeter {
  std::optional<double> most;
  double spent = 0;
};

WorkMeter& work_meter() {
  thread_local WorkMeter meter;
  return meter;
}

class Interpreter {
 public:
  Interpreter(const Graph& graph, const DimValues& dims)
      : graph_(graph), dims_(dims), values_(graph.value_limit()), readers_(graph.value_limit()) {}

  std::vector<Tensor> run(std::vector<Tensor> inputs) {
    for (std::size_t index = 0; index < inputs.size(); ++index) {
      values_[index_of(graph_.inputs()[index])] = std::move(inputs[index]);
    }
    for (const NodeId node : count_readers()) {
      blaming([&] { return graph_.label(node); }, [&] { run_within_memory(node); });
    }
    std::vector<Tensor> outputs(graph_.output_count());
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      outputs[index] = take(graph_.output(index));
      WorkLimit::charge(work_of_inferring + static_cast<double>(outputs[index].size()));
    }
    return outputs;
  }

 private:
  /// Returns the nodes that some output depends on, producers first.
  std::vector<NodeId> count_readers() {
    for (std::size_t index = 0; index < graph_.output_count(); ++index) {
      ++readers_[index_of(graph_.output(index))];
    }
    std::vector<NodeId> needed;
    std::vector<NodeId> order = graph_.sorted_nodes();
    std::reverse(order.begin(), order.end());
    for (const NodeId node : order) {
      bool read = false;
      for (std::size_t index = 0; index < graph_.result_count(node); ++index) {
        read = read || readers_[index_of(graph_.result(node, index))] != 0;
      }
      if (!read) continue;
      needed.push_back(node);
      for (const ValueId operand : graph_.operands(node)) {
        if (operand != ValueId::none) ++readers_[index_of(operand)];
      }
    }
    return {needed.rbegin(), needed.rend()};
  }

  /// The value's elements, which its last reader takes away.
  Tensor take(ValueId value) {
    if (value == ValueId::none) return {};
    Tensor& held = values_[index_of(value)];
    if (held.dtype() == DType::none) held = materialize(value);
    return --readers_[index_of(value)] == 0 ? std::exchange(held, {}) : held;
  }

  [[nodiscard]] Tensor materialize(ValueId value) const {
    if (const Constant* constant = graph_.constant(value)) return WorkLimit::evaluate(*constant);
    kit::Integers numbers;
    for (const Dim& dim : *graph_.dims(value)) numbers.push_back(substitute(dim, dims_).value());
    return {graph_.type(value).dtype, to_extents(graph_.type(value).shape), numbers};
  }

  void run_within_memory(NodeId node) {
    try {
      run_node(node);
    } catch (const std::bad_alloc&) {
      fail(ErrorKind::does_not_fit, "there is not enough memory to evaluate it");
    } catch (const std::length_error&) {
      fail(ErrorKind::does_not_fit, "it is too large to evaluate");
    }
  }

  void run_node(NodeId node) {
    const std::size_t count = graph_.operands(node).size();
    std::vector<Tensor> operands(count);
    std::vector<TensorType> types(count);
    std::vector<std::optional<Constant>> constants(count);
    std::vector<OperandFacts> facts(count);
    for (std::size_t index = 0; index < count; ++index) {
      operands[index] = take(graph_.operand(node, index));
      if (operands[index].dtype() == DType::none) continue;
      types[index] = operands[index].type();
      facts[index] = {&types[index], &constants[index].emplace(operands[index])};
    }
    Attributes attributes = graph_.attributes(node);
    const OpInfo& op = graph_.op(node);
    const TensorTypes inferred = infer_node(op, facts, attributes, graph_.result_count(node));
    for (const TensorType& type : inferred) {
      if (is_static(type.shape)) continue;
      fail(ErrorKind::unsupported, "even its operands' values leave its shape open: ", type);
    }
    const Signature signature{facts, attributes, inferred.size()};
    const kit::Results result_types{inferred.data(), inferred.size()};
    // A body charges for itself as it runs.
    const bool adds_work = op.work != nullptr && op.op_class != OpClass::control;
    WorkLimit::charge(work_of_running + elements_touched(op, signature, result_types) +
                      (adds_work ? op.work(signature, result_types) : 0));
    std::vector<Tensor> results = evaluate(op, operands, attributes, result_types);
    for (std::size_t index = 0; index < results.size(); ++index) {
      const std::size_t id = index_of(graph_.result(node, index));
      if (readers_[id] != 0) values_[id] = std::move(results[index]);
    }
  }

  const Graph& graph_;
  const DimValues& dims_;
  std::vector<Tensor> values_;
  std::vector<std::size_t> readers_;
};

TensorTypes output_types(const Graph& graph) {
  TensorTypes types;
  for (std::size_t index = 0; index < graph.output_count(); ++index) {
    types.push_back(graph.type(graph.output(index)));
  }
  return types;
}

TensorTypes bound_output_types(const Graph& body, std::span<const OperandFacts> inputs) {
  TensorTypes declared = output_types(body);
  const auto is_settled = [](const TensorType& type) { return is_static(type.shape); };
  if (std::all_of(declared.begin(), declared.end(), is_settled)) return declared;
  Bindings bindings;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const std::string name(body.name(body.inputs()[index]));
    const OperandFacts& facts = inputs[index];
    if (facts.constant != nullptr && facts.constant->size() <= Constant::small_size) {
      bindings.inputs.push_back({name, facts.constant->evaluate()});
    } else if (is_settled(*facts.type) && *facts.type != body.type(body.inputs()[index])) {
      bindings.shapes.emplace_back(name, to_extents(facts.type->shape));
    }
  }
  // Binding and folding each infer the bodies within this one, so the work can double at each
  // level.
  const bool binds = !bindings.inputs.empty() || !bindings.shapes.empty();
  const WorkLimit limit;
  try {
    WorkLimit::charge(work_of_running +
                      (work_of_inferring * static_cast<double>(body.value_limit())));
    return output_types(fold_constants(binds ? bind_inputs(body, bindings) : body));
  } catch (const Error&) {
    return declared;  // A body need only suit the shapes with which it really runs.
  }
}

/// What `dim` is called outside the body, if it is an extent of one of its inputs.
Dim outer_dim(const Dim& dim, const Graph& body, std::span<const OperandFacts> inputs) {
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const Shape& inner = body.type(body.inputs()[index]).shape;
    const auto found = std::find(inner.begin(), inner.end(), dim);
    if (found != inner.end()) return inputs[index].type->shape[found - inner.begin()];
  }
  return Dim::unknown();
}

Tensor stack_of(const std::vector<Tensor>& parts, const TensorType& declared) {
  Extents extents{std::ssize(parts)};
  for (const Dim& dim : parts.empty() ? declared.shape : parts[0].type().shape)
    extents.push_back(dim.is_static() ? dim.value() : 0);
  Tensor all(declared.dtype, extents);
  for (std::int64_t i = 0; i < std::ssize(parts); ++i)
    copy(parts[i].view(), kit::slice_at(all.mutable_view(), {i}));
  return all;
}

}  // namespace

WorkLimit::WorkLimit() : WorkLimit(most_trial_work) {}

WorkLimit::WorkLimit(double most) : outermost_(!work_meter().most) {
  if (outermost_) work_meter() = {most};
  spent_before_ = work_meter().spent;
}

WorkLimit::~WorkLimit() {
  if (outermost_) work_meter() = {};
}

double WorkLimit::spent() const { return work_meter().spent - spent_before_; }

void WorkLimit::charge(double work) {
  WorkMeter& meter = work_meter();
  meter.spent += work;
  if (!meter.most || meter.spent <= *meter.most) return;
  fail(ErrorKind::unsupported,
       "finding the shapes of an If or a Loop on constants takes more than ",
       static_cast<std::int64_t>(*meter.most), " units of work; store its results instead");
}

Tensor WorkLimit::evaluate(const Constant& constant) {
  if (constant.tensor() == nullptr) charge(constant.work() + static_cast<double>(constant.size()));
  return constant.evaluate();
}

std::vector<Tensor> interpret(const Graph& graph, std::vector<Tensor> inputs,
                              const DimValues& dims) {
  // A real run takes as long as it takes.
  const WorkLimit none(HUGE_VAL);
  WorkLimit::charge(work_of_running + static_cast<double>(graph.value_limit()));
  return Interpreter(graph, dims).run(std::move(inputs));
}

std::vector<Tensor> run_nested(const Graph& body, std::vector<Tensor> inputs) {
  DimValues dims;
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    bind_shape(body, body.inputs()[index], inputs[index].extents(), dims);
  }
  return interpret(body, std::move(inputs), dims);
}

bool is_true(const Tensor& condition) {
  kit::require(condition.size() == 1,
               {"a condition must have one element, not ", condition.type()});
  return read<double>(condition.view())[0] != 0;
}

std::vector<Tensor> repeat(const LoopBody& body, std::vector<Tensor> values) {
  const auto absent = [&](std::size_t index) { return values[index].dtype() == DType::none; };
  const auto filled = [](const TensorType& type, std::int64_t value) {
    return Tensor(type.dtype, Extents(type.rank(), 1), kit::Integers{value});
  };
  kit::require(absent(0) || values[0].size() == 1, {"a count of steps must have one element"});
  const std::int64_t limit = absent(0) ? INT64_MAX : read<std::int64_t>(values[0].view())[0];
  const auto carried = static_cast<std::ptrdiff_t>(body.carried);
  bool goes_on = absent(1) || is_true(values[1]);
  values[1] = filled(body.condition, 1);
  std::vector<std::vector<Tensor>> steps(body.stacked.size());
  for (std::int64_t iteration = 0; goes_on && iteration < limit; ++iteration) {
    values[0] = filled(body.counter, iteration);
    const std::vector<Tensor> made = body.run(values);
    goes_on = is_true(made[0]);
    std::copy_n(made.begin() + 1, carried, values.begin() + 2);
    for (std::size_t i = 0; i < steps.size(); ++i) steps[i].push_back(made[1 + body.carried + i]);
  }
  std::vector<Tensor> results(values.begin() + 2, values.begin() + 2 + carried);
  for (std::size_t i = 0; i < steps.size(); ++i)
    results.push_back(stack_of(steps[i], body.stacked[i]));
  return results;
}

TensorTypes nested_types(const Graph& body, std::span<const OperandFacts> inputs) {
  kit::require(body.inputs().size() == inputs.size(),
               {"a body takes ", body.inputs().size(), " inputs, but is given ", inputs.size()});
  for (std::size_t index = 0; index < inputs.size(); ++index) {
    const TensorType& taken = body.type(body.inputs()[index]);
    const TensorType& given = *inputs[index].type;
    kit::require(taken.dtype == given.dtype && taken.rank() == given.rank(),
                 {"input ", index, " of a body is ", taken, ", but is given ", given});
  }
  TensorTypes types = bound_output_types(body, inputs);
  for (TensorType& type : types) {
    for (Dim& dim : type.shape) dim = dim.is_static() ? dim : outer_dim(dim, body, inputs);
  }
  return types;
}

}  // namespace fusile::detail
