#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <utility>

#include "fusile/graph/tensor.hpp"
#include "fusile/support/float_mode.hpp"

namespace fusile {

/// An immutable tensor: either its elements, or a recipe for them.
///
/// Planning reads only a weight's type, so a folded weight costs nothing until it is packed.
class Constant {
 public:
  /// The most elements that are worth computing at once and keeping.
  static constexpr std::int64_t small_size = 4096;

  Constant(Tensor tensor) : state_(std::make_shared<const State>(std::move(tensor))) {}

  /// `recipe` runs on each `evaluate`, perhaps from several threads. `steps` counts it and the
  /// recipes that it calls, and `work` the elements that they compute rather than fetch.
  template <std::invocable Recipe>
  static Constant lazy(DType dtype, Extents extents, Recipe recipe, int steps = 1,
                       double work = 0) {
    struct Lazy final : State {
      Lazy(Tensor header, Recipe make, int count, double cost)
          : State(std::move(header), count, cost), recipe(std::move(make)) {}
      [[nodiscard]] Tensor make() const override { return recipe(); }
      Recipe recipe;
    };
    Tensor header = Tensor::borrow(dtype, std::move(extents), nullptr);
    return Constant(
        std::make_shared<const Lazy>(std::move(header), std::move(recipe), steps, work));
  }

  [[nodiscard]] DType dtype() const { return state_->tensor.dtype(); }
  [[nodiscard]] const Extents& extents() const { return state_->tensor.extents(); }
  [[nodiscard]] TensorType type() const { return state_->tensor.type(); }
  [[nodiscard]] std::int64_t size() const { return state_->tensor.size(); }

  /// How many recipes `evaluate` runs; 0 when the elements are at hand.
  [[nodiscard]] int steps() const { return state_->steps; }
  /// Roughly how many elements each `evaluate` computes.
  [[nodiscard]] double work() const { return state_->work; }
  /// The elements if they are at hand, else null. Never allocates.
  [[nodiscard]] const Tensor* tensor() const { return steps() == 0 ? &state_->tensor : nullptr; }

  [[nodiscard]] Tensor evaluate() const {
    const detail::StandardFloatMode mode;
    Tensor made = state_->make();
    if (made.dtype() != dtype() || made.extents() != extents()) {
      detail::fail(ErrorKind::bad_rule, "a recipe promised ", type(), " but made ", made.type());
    }
    return made;
  }

  /// Shared by the copies of one constant, and by nothing else.
  [[nodiscard]] const void* identity() const { return state_.get(); }

 private:
  struct State {
    explicit State(Tensor elements, int count = 0, double cost = 0)
        : tensor(std::move(elements)), steps(count), work(cost) {}
    virtual ~State() = default;
    [[nodiscard]] virtual Tensor make() const { return tensor; }

    Tensor tensor;  ///< Of a recipe, only the type and extents.
    int steps;
    double work;
  };

  explicit Constant(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace fusile
