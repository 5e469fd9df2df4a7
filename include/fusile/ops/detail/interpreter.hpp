#pragma once

#include <functional>
#include <vector>

#include "fusile/graph/graph.hpp"

namespace fusile::detail {

/// While one lives, this thread's nested graphs may take only so much work, as `FoldBudget` counts
/// it. Bodies call one another through their operators, which carry no state, so the count is the
/// thread's. A limit within another changes nothing.
class WorkLimit {
 public:
  /// By default `most_trial_work`.
  WorkLimit();
  explicit WorkLimit(double most);
  WorkLimit(const WorkLimit&) = delete;
  WorkLimit& operator=(const WorkLimit&) = delete;
  ~WorkLimit();

  [[nodiscard]] double spent() const;
  /// Throws `unsupported` once the limit is passed.
  static void charge(double work);
  /// Charges for the elements too.
  static Tensor evaluate(const Constant& constant);

 private:
  bool outermost_;
  double spent_before_;
};

/// Evaluates the nodes that the outputs depend on, one by one, inferring each result's shape from
/// the actual operands. `inputs` has one tensor for each input of the graph, and `dims` the numbers
/// for the symbols in their shapes.
std::vector<Tensor> interpret(const Graph& graph, std::vector<Tensor> inputs,
                              const DimValues& dims);

/// Runs the body of an If or a Loop.
std::vector<Tensor> run_nested(const Graph& body, std::vector<Tensor> inputs);

/// Throws unless the condition has one element.
bool is_true(const Tensor& condition);

/// A Loop's body, however it is run.
struct LoopBody {
  TensorType counter;
  TensorType condition;
  std::size_t carried = 0;
  /// Of what each step adds to a stack. It tells the shape only if there is no step.
  std::vector<TensorType> stacked;
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> run;
};

/// From a Loop's operands, of which the first two may be absent, to its results.
std::vector<Tensor> repeat(const LoopBody& body, std::vector<Tensor> values);

/// The types of a body's outputs, given its inputs. Extents that these do not decide are unknown.
TensorTypes nested_types(const Graph& body, std::span<const OperandFacts> inputs);

}  // namespace fusile::detail
