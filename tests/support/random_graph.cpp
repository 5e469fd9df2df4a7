#include "support/random_graph.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace fusile::test {
namespace {

/// Each layer takes a value and returns another, or none if it does not suit that value. Operands
/// are drawn inside braces or in statements of their own, where the order of drawing is fixed.
class GraphGrower : public ExampleBuilder {
 public:
  GraphGrower(std::uint64_t seed, std::int64_t scale)
      : ExampleBuilder(seed), random_(seed + 1), scale_(scale) {}

  Example grow(std::string name, int steps) {
    using G = GraphGrower;
    constexpr std::array layers{&G::convolution, &G::convolution, &G::transposed_convolution,
                                &G::pool,        &G::product,     &G::product,
                                &G::affine,      &G::affine,      &G::activation,
                                &G::activation,  &G::binary,      &G::binary,
                                &G::norm,        &G::reduction,   &G::softmax,
                                &G::attention,   &G::view,        &G::permutation,
                                &G::concat,      &G::part};
    pool_ = {fresh_input()};
    if (chance(0.3)) pool_.push_back(fresh_input());
    while (steps > 0) {
      const ValueId x = chance(0.75) ? pool_.back() : pick(pool_);
      const std::size_t first = graph().node_limit();
      const ValueId y = (this->*pick(layers))(x);
      if (y == ValueId::none) continue;
      // A later reader of a value from inside a layer is what makes a fusion illegal.
      const auto inner = static_cast<NodeId>(integer(first, graph().node_limit() - 1));
      if (chance(0.2) && is_usable(graph().result(inner))) pool_.push_back(graph().result(inner));
      pool_.push_back(y);
      --steps;
    }
    std::vector<ValueId> outputs;
    for (const ValueId value : pool_) {
      if (graph().is_input(value) || std::count(outputs.begin(), outputs.end(), value) > 0)
        continue;
      if (graph().use_count(value) == 0 || chance(0.1)) outputs.push_back(value);
    }
    return finish(std::move(name), outputs);
  }

 private:
  bool chance(double probability) { return random_.chance(probability); }
  std::int64_t integer(std::integral auto low, std::integral auto high) {
    return random_.integer(static_cast<std::int64_t>(low), static_cast<std::int64_t>(high));
  }
  template <class Choices>
  typename Choices::value_type pick(const Choices& choices) {
    return random_.pick(choices);
  }
  [[nodiscard]] std::int64_t rank(ValueId x) const { return std::ssize(type(x).shape); }
  std::int64_t any_axis(ValueId x) { return chance(0.5) ? rank(x) - 1 : integer(0, rank(x) - 1); }
  std::int64_t divisor_of(std::int64_t number) {
    return std::gcd(number, pick(std::array<std::int64_t, 5>{1, 2, 3, 4, number}));
  }

  /// Masks, and products of two activations, can be too large to go on with.
  [[nodiscard]] bool is_usable(ValueId x) const {
    return type(x).dtype == DType::float32 && rank(x) > 0 &&
           std::count(wild_.begin(), wild_.end(), x) == 0;
  }
  [[nodiscard]] bool is_large(ValueId x) const {
    return element_count(extents(x)) > 1000 * scale_ * scale_ * scale_;
  }

  ValueId fresh_input() {
    Extents shape{integer(1, 3)};
    for (std::int64_t left = pick(std::array{1, 2, 2, 3, 3, 3, 3, 4}); left > 0; --left) {
      shape.push_back(integer(scale_ + 1, (shape.size() > 3 ? 3 : 8) * scale_));
    }
    return data(shape);
  }

  /// Extents that broadcast to those of `x`.
  Extents broadcast_extents(ValueId x) {
    Extents shape = extents(x);
    const std::int64_t kept = chance(0.4) ? 1 : any_axis(x);
    const bool one_axis = chance(0.7);
    for (std::int64_t axis = 0; axis < rank(x); ++axis) {
      if (one_axis ? axis != kept : chance(0.4)) shape[axis] = 1;
    }
    while (!shape.empty() && shape.front() == 1 && chance(0.8)) shape.erase(shape.begin());
    return shape;
  }

  /// Strides, dilations and padding with which windows of `kernel` fit `x`.
  Attributes window(ValueId x, std::int64_t kernel, bool dilates) {
    const std::int64_t spatial = rank(x) - 2;
    Extents strides;
    Extents dilations;
    Extents pads(2 * spatial);
    for (std::int64_t axis = 0; axis < spatial; ++axis) {
      const std::int64_t extent = extents(x)[axis + 2];
      strides.push_back(chance(0.7) ? 1 : integer(2, 3));
      dilations.push_back(dilates && extent > 2 * kernel && chance(0.3) ? 2 : 1);
      pads[axis] = extent < kernel ? kernel - 1 : integer(0, kernel / 2);
      pads[axis + spatial] = chance(0.7) ? pads[axis] : integer(0, kernel - 1);
    }
    return {{"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  ValueId perhaps_padded(ValueId x) {
    if (!chance(0.2)) return x;
    Shape pads;
    for (std::int64_t side = 0; side < 2 * rank(x); ++side) {
      pads.emplace_back(side % rank(x) < 2 ? 0 : integer(0, 1));
    }
    return op("Pad", {x, integers(pads), chance(0.3) ? scalar(0.5) : ValueId::none});
  }

  ValueId convolution(ValueId x) {
    if (rank(x) < 3 || rank(x) > 5 || is_large(x)) return ValueId::none;
    x = perhaps_padded(x);
    const std::int64_t kernel = pick(std::array{1, 1, 2, 3, 3, 3, rank(x) == 5 ? 1 : 5});
    const std::int64_t groups = chance(0.6) ? 1 : divisor_of(extents(x)[1]);
    Attributes attributes = window(x, kernel, true);
    attributes.set("group", groups);
    const std::int64_t filters = groups * integer(1, groups == 1 ? 9 * scale_ : 2);
    const ValueId y = conv(x, filters, kernel, std::move(attributes), chance(0.5));
    return chance(0.4) ? batch_norm(y) : y;
  }

  ValueId transposed_convolution(ValueId x) {
    if (rank(x) < 3 || rank(x) > 4 || is_large(x)) return ValueId::none;
    const std::int64_t groups = divisor_of(extents(x)[1]);
    Extents shape(rank(x), integer(2, 3));
    shape[0] = extents(x)[1];
    shape[1] = integer(1, 3);
    const double bound = std::sqrt(static_cast<double>(groups) / static_cast<double>(shape[0]));
    const ValueId w = weights(shape, -bound, bound);
    const ValueId bias = chance(0.5) ? weights({groups * shape[1]}) : ValueId::none;
    return op("ConvTranspose", {x, w, bias},
              {{"group", groups}, {"strides", Extents(rank(x) - 2, integer(1, 2))}});
  }

  ValueId pool(ValueId x) {
    if (rank(x) < 3 || rank(x) > 5) return ValueId::none;
    if (chance(0.2)) return op("GlobalAveragePool", {x});
    x = perhaps_padded(x);
    const std::int64_t kernel = integer(2, 3);
    const bool averages = chance(0.5);
    Attributes attributes = window(x, kernel, !averages);
    attributes.set("kernel_shape", Extents(rank(x) - 2, kernel));
    attributes.set("ceil_mode", chance(0.2));
    if (averages) attributes.set("count_include_pad", chance(0.5));
    return op(averages ? "AveragePool" : "MaxPool", {x}, std::move(attributes));
  }

  ValueId product(ValueId x) {
    if (is_large(x)) return ValueId::none;
    const std::int64_t depth = extents(x).back();
    const std::int64_t columns = chance(0.3) ? depth : integer(1, 10 * scale_);
    const double bound = 1 / std::sqrt(static_cast<double>(depth));
    if (rank(x) == 2 && chance(0.5)) {
      const bool turned = chance(0.5);
      const Extents shape = turned ? Extents{columns, depth} : Extents{depth, columns};
      const ValueId w = chance(0.7) ? weights(shape, -bound, bound) : data(shape, -bound, bound);
      return op("Gemm", {x, w, weights({columns})},
                {{"transB", turned}, {"alpha", pick(std::array{1.0, 0.5})}, {"beta", 0.75}});
    }
    if (chance(0.2)) return op("MatMul", {x, data({depth, columns}, -bound, bound)});
    const ValueId y = matmul(x, columns);
    if (chance(0.2)) return op("Mul", {op("Mul", {y, op("Sigmoid", {y})}), matmul(x, columns)});
    return chance(0.6) ? op("Add", {y, weights({columns})}) : y;
  }

  ValueId affine(ValueId x) {
    if (rank(x) > 1 && chance(0.3)) return batch_norm(x);
    const ValueId c = weights(broadcast_extents(x), 0.5, 1.5);
    const std::string_view name = pick(std::array{"Add", "Add", "Mul", "Mul", "Sub", "Div"});
    return name != "Div" && chance(0.4) ? op(name, {c, x}) : op(name, {x, c});
  }

  ValueId activation(ValueId x) {
    switch (integer(0, 7)) {
      case 0: return op("Mul", {x, op("Sigmoid", {x})});
      case 1: return with("Mul", erf_gated(x, chance(0.8) ? std::numbers::sqrt2 : 1.3), 0.5);
      case 2: return op("Clip", {x, scalar(random_.real(-1, 0.2)), scalar(random_.real(0.3, 2))});
      case 3: return op("Mul", {x, op("HardSigmoid", {x}, {{"alpha", 1.0 / 6}})});
      case 4: return op("Gelu", {x}, {{"approximate", chance(0.5) ? "none" : "tanh"}});
      default:
        return op(pick(std::array{"Relu", "Relu", "Relu", "Tanh", "Sigmoid", "LeakyRelu", "Abs",
                                  "Neg", "Identity", "Elu"}),
                  {x});
    }
  }

  /// An earlier value of which `suits` holds, or none.
  ValueId partner(const auto& suits) {
    std::vector<ValueId> found;
    for (const ValueId value : pool_) {
      if (suits(extents(value))) found.push_back(value);
    }
    return found.empty() ? ValueId::none : pick(found);
  }

  ValueId binary(ValueId x) {
    const Extents shape = extents(x);
    ValueId other = partner([&](const Extents& given) {
      return given.size() <= shape.size() &&
             std::equal(given.rbegin(), given.rend(), shape.rbegin(),
                        [](std::int64_t a, std::int64_t b) { return a == b || a == 1; });
    });
    if (other == x && chance(0.7)) other = data(chance(0.5) ? shape : broadcast_extents(x));
    const std::string_view name = pick(std::array{"Add", "Add", "Sub", "Mul", "Max", "Min"});
    if (name == "Mul") other = op("Tanh", {other});
    return chance(0.5) ? op(name, {x, other}) : op(name, {other, x});
  }

  ValueId norm(ValueId x) {
    // A small epsilon would magnify the rounding of rows that are nearly constant.
    constexpr double epsilon = 0.05;
    const Extents last{extents(x).back()};
    if (chance(0.3)) {
      return op("LayerNormalization", {x, weights(last), weights(last)}, {{"epsilon", epsilon}});
    }
    const Shape axes{any_axis(x)};
    ValueId y = over_root_mean(chance(0.6) ? centred(x, axes) : x, axes, 2, epsilon);
    if (chance(0.8)) y = op("Mul", {y, weights(chance(0.7) ? last : broadcast_extents(y))});
    return chance(0.6) ? op("Add", {y, weights(last)}) : y;
  }

  ValueId reduction(ValueId x) {
    const std::int64_t axis = any_axis(x);
    const Shape axes = axis > 1 && chance(0.4) ? Shape{axis - 1, axis} : Shape{axis};
    const std::string_view name = pick(std::array{"ReduceMean", "ReduceMax", "ReduceSum"});
    if (name == "ReduceSum" && chance(0.5)) x = with("Pow", op("Tanh", {x}), 2);
    const ValueId y = op(name, {x, integers(axes)}, {{"keepdims", rank(x) < 3 || chance(0.6)}});
    if (name != "ReduceSum") return y;
    wild_.push_back(y);
    const std::int64_t terms = element_count(extents(x)) / element_count(extents(y));
    return with("Div", y, static_cast<double>(terms));
  }

  ValueId softmax(ValueId x) {
    const std::int64_t axis = any_axis(x);
    if (chance(0.5)) return op("Softmax", {x}, {{"axis", axis}});
    const ValueId powers = op("Exp", {op("Sub", {x, reduce("ReduceMax", x, {axis})})});
    return op("Div", {powers, reduce("ReduceSum", powers, {axis})});
  }

  ValueId attention(ValueId x) {
    if (rank(x) < 2 || is_large(x) || extents(x)[rank(x) - 2] > 24 * scale_) return ValueId::none;
    const std::int64_t length = extents(x)[rank(x) - 2];
    const std::int64_t width = 2 * integer(1, 4 * scale_);
    ValueId q = matmul(x, width);
    if (chance(0.3)) {
      const std::array tables{weights({length, width}), weights({length, width})};
      q = rotated(q, tables[0], tables[1]);
    }
    Extents order(rank(x));
    std::iota(order.begin(), order.end(), 0);
    std::swap(order[rank(x) - 1], order[rank(x) - 2]);
    ValueId scores = op("MatMul", {q, transpose(matmul(x, width), order)});
    wild_.push_back(scores);
    scores = with("Div", scores, static_cast<double>(width));
    if (chance(0.6)) {
      const ValueId keep = data(broadcast_extents(scores), 0, 1, DType::boolean);
      const ValueId lowest = scalar(std::numeric_limits<float>::lowest());
      const bool selects = chance(0.5);
      wild_.push_back(op("Where", {keep, selects ? scores : scalar(0), lowest}));
      scores = wild_.emplace_back(selects ? wild_.back() : op("Add", {scores, wild_.back()}));
    }
    return op("MatMul", {op("Softmax", {scores}), matmul(x, integer(1, 8 * scale_))});
  }

  ValueId view(ValueId x) {
    const std::int64_t axis = integer(0, rank(x) - 1);
    Extents shape = extents(x);
    if (axis > 0 && (rank(x) > 4 || chance(0.5))) {
      shape[axis - 1] *= shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (rank(x) <= 4) {
      const std::int64_t factor = divisor_of(shape[axis]);
      shape[axis] /= factor;
      shape.insert(shape.begin() + axis, factor);
    }
    return reshape(x, to_shape(shape));
  }

  ValueId permutation(ValueId x) {
    Extents order;
    for (std::int64_t axis = 0; axis < rank(x); ++axis) {
      order.insert(order.begin() + integer(0, axis), axis);
    }
    return transpose(x, order);
  }

  ValueId concat(ValueId x) {
    if (is_large(x)) return ValueId::none;
    const std::int64_t axis = rank(x) > 1 && chance(0.5) ? 1 : any_axis(x);
    const ValueId other = partner([&, shape = extents(x)](Extents given) {
      if (given.size() == shape.size()) given[axis] = shape[axis];
      return given == shape;
    });
    return op("Concat", {other, chance(0.5) ? x : op("Relu", {x})}, {{"axis", axis}});
  }

  ValueId part(ValueId x) {
    const std::int64_t axis = any_axis(x);
    const std::int64_t extent = extents(x)[axis];
    if (extent < 2) return ValueId::none;
    const std::int64_t cut = integer(1, extent - 1);
    if (chance(0.2)) return slice(x, axis, cut, -extent - 1, -1);
    if (chance(0.5)) return slice(x, axis, cut / 2, extent - (cut % 2), integer(1, 2));
    const std::vector<ValueId> pieces = split(x, axis, {cut, extent - cut});
    if (chance(0.7)) pool_.push_back(pieces[0]);
    return pieces[1];
  }

  Random random_;
  std::int64_t scale_;
  std::vector<ValueId> pool_;
  std::vector<ValueId> wild_;
};

}  // namespace

Example random_graph(std::uint64_t seed, const RandomGraphOptions& options) {
  return GraphGrower(seed, options.scale).grow(detail::join_text("seed ", seed), options.steps);
}

}  // namespace fusile::test
