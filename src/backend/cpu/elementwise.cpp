#include <algorithm>
#include <cmath>

#include "merged_axes.hpp"

namespace fusile::cpu::detail {
namespace {

/// How an operator's operands and attributes become those of a `Map`.
struct Recipe {
  MapKind kind;
  std::size_t tensors = 1;
  /// For the operands that the node does not give.
  std::array<float, 3> numbers{};
};

bool squares(const Signature& node) {
  const std::optional<Tensor> exponent =
      element_count(node.shape(1)) == 1 ? node.tensor(1) : std::nullopt;
  return exponent && exponent->values<double>().front() == 2;
}

std::optional<Recipe> recipe_for(const Operation& operation) {
  using enum MapKind;
  static constexpr std::array<std::pair<std::string_view, Recipe>, 20> plain{{
      {"Add", {add, 2}},
      {"Sum", {add, 2}},
      {"Sub", {sub, 2}},
      {"Mul", {mul, 2}},
      {"Div", {div, 2}},
      {"Min", {min, 2}},
      {"Max", {max, 2}},
      {"MulAdd", {mul_add, 3}},
      {"PRelu", {prelu, 2}},
      {"Neg", {neg}},
      {"Abs", {abs}},
      {"Sqrt", {sqrt}},
      {"Reciprocal", {reciprocal}},
      {"Exp", {exp}},
      {"Erf", {erf}},
      {"Tanh", {tanh}},
      {"Sigmoid", {sigmoid}},
      {"HardSwish", {hard_swish}},
      {"Relu", {clamp, 1, {0, 0, infinity}}},
      {"Clip", {clamp, 0, {0, -largest_float, largest_float}}},
  }};
  for (const auto& [name, recipe] : plain) {
    if (name == operation.name &&
        (recipe.tensors == 0 || recipe.tensors == operation.operands.size()))
      return recipe;
  }
  const auto number = [&](std::string_view name) {
    return static_cast<float>(operation.attributes.real(name));
  };
  if (operation.name == "Pow" && squares(operation.node)) return Recipe{square, 2};
  if (operation.name == "LeakyRelu") return Recipe{prelu, 1, {0, number("alpha")}};
  if (operation.name == "Swish") return Recipe{swish, 1, {0, 0, number("alpha")}};
  if (operation.name == "SwiGLU") return Recipe{swiglu, 2, {0, 0, number("alpha")}};
  if (operation.name == "HardSigmoid")
    return Recipe{hard_sigmoid, 1, {0, number("alpha"), number("beta")}};
  if (operation.name == "Gelu")
    return Recipe{operation.attributes.text("approximate") == "tanh" ? gelu_tanh : gelu};
  return std::nullopt;
}

class Elementwise final : public Routine {
 public:
  explicit Elementwise(const Recipe& recipe) : recipe_(recipe) {}

  [[nodiscard]] Needs needs() const override {
    return {.takes_clamp = recipe_.kind < first_long_map, .works_in_place = true};
  }

  [[nodiscard]] std::optional<Map> as_map() const override {
    const float* numbers = recipe_.numbers.data();
    return Map{recipe_.kind, {{{numbers}, {numbers + 1}, {numbers + 2}}}};
  }

  void run(const StepCall& call, Worker& worker) const override {
    const OutputTile& y = call.output;
    if (y.size() == 0) return;
    const Layout layout = layout_of(y.extents, y.strides);
    const auto inner_step = [&](const Extents& strides) {
      return y.size() == 1 ? 1 : strides[layout.back()];
    };
    // Whatever is not contiguous along the result's rows goes through a copy that is.
    const auto staged = [&](std::size_t slot) {
      return float_view(room(worker.staging[slot], y.size()), y.extents,
                        strides_of(y.extents, layout));
    };
    const MutableTensorView out = inner_step(y.strides) == 1 ? MutableTensorView(y) : staged(3);
    std::array<const float*, 3> starts{};
    std::array<Extents, 4> strides{out.strides};
    for (std::size_t index = 0; index < starts.size(); ++index) {
      starts[index] = &recipe_.numbers[index];
      strides[index + 1].assign(y.rank(), 0);
      if (!call.has(index)) continue;
      TensorView operand = call.inputs[index].broadcast_to(y.extents);
      if (inner_step(operand.strides) != 0 && inner_step(operand.strides) != 1) {
        fusile::detail::copy_tile(operand, staged(index));
        operand = staged(index);
      }
      starts[index] = floats(operand);
      strides[index + 1] = operand.strides;
    }
    const Merged merged(y.extents, layout, strides);
    const std::size_t rows = merged.extents.size() - 2;
    const auto& [to, a, b, c] = merged.strides;
    for_each_offset<4>(merged.extents, rows, {&to, &a, &b, &c}, [&](const auto& offsets) {
      Map map{recipe_.kind,
              {},
              floats(out) + offsets[0],
              merged.strides[0][rows],
              merged.extents[rows],
              merged.extents.back(),
              call.low,
              call.high};
      for (std::size_t index = 0; index < starts.size(); ++index) {
        const Extents& steps = merged.strides[index + 1];
        map.operands[index] = {starts[index] + offsets[index + 1], steps[rows], steps.back() == 0};
      }
      worker.kernels->map(map);
    });
    if (out.data != y.data) fusile::detail::copy_tile(out, y);
  }

 private:
  Recipe recipe_;
};

}  // namespace

std::unique_ptr<Routine> elementwise_routine(const Operation& operation) {
  const std::optional<Recipe> recipe = recipe_for(operation);
  return recipe ? std::make_unique<Elementwise>(*recipe) : nullptr;
}

}  // namespace fusile::cpu::detail
