#include "formulas.hpp"

#include <array>
#include <numeric>
#include <utility>

#include "fusile/ops/dtype_codes.hpp"

namespace fusile::detail::composed {

Term node(std::string_view op, const Terms& operands, Attributes attributes) {
  return operands.front().composer->add(op, operands, std::move(attributes), 1).front();
}

Term operator+(const Term& a, const Term& b) {
  if (!a || !b) return a ? a : b;
  return node("Add", {a, b});
}
Term operator-(const Term& a, const Term& b) { return node("Sub", {a, b}); }
Term operator*(const Term& a, const Term& b) { return node("Mul", {a, b}); }
Term operator/(const Term& a, const Term& b) { return node("Div", {a, b}); }
Term operator<(const Term& a, const Term& b) { return node("Less", {a, b}); }
Term operator+(const Term& a, double b) { return a + a.number(b); }
Term operator-(const Term& a, double b) { return a - a.number(b); }
Term operator*(const Term& a, double b) { return b == 1 ? a : a * a.number(b); }
Term operator/(const Term& a, double b) { return a / a.number(b); }

Term where(const Term& condition, const Term& then, const Term& otherwise) {
  return node("Where", {condition, then, otherwise});
}

Term matmul(const Term& a, const Term& b) { return node("MatMul", {a, b}); }

Term cast(const Term& x, DType dtype) {
  return !x || x.dtype() == dtype ? x : node("Cast", {x}, {{"to", onnx_code(dtype)}});
}

Term reshape(const Term& x, const Extents& extents) {
  return node("Reshape", {x, x.composer->list(extents)});
}

Term transpose(const Term& x, const Extents& order) {
  return node("Transpose", {x}, {{"perm", order}});
}

Term move_axis(const Term& x, std::int64_t from, std::int64_t to) {
  Extents order(x.rank(), 0);
  const auto source = static_cast<std::int64_t>(kit::resolve_axis(from, order.size()));
  const auto place = static_cast<std::int64_t>(kit::resolve_axis(to, order.size()));
  if (source == place) return x;
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + source);
  order.insert(order.begin() + place, source);
  return transpose(x, order);
}

Term unsqueeze(const Term& x, const Extents& axes) {
  return node("Unsqueeze", {x, x.composer->list(axes)});
}

Term along(const Term& vector, std::int64_t axis, std::int64_t rank) {
  Extents others;
  for (std::int64_t other = 0; other < rank; ++other) {
    if (other != axis) others.push_back(other);
  }
  return others.empty() ? vector : unsqueeze(vector, others);
}

Term slice(const Term& x, std::int64_t axis, std::int64_t begin, std::int64_t end) {
  Composer& c = *x.composer;
  return node("Slice", {x, c.list({begin}), c.list({end}), c.list({axis})});
}

Term reversed(const Term& x, std::int64_t axis) {
  Composer& c = *x.composer;
  return node("Slice", {x, c.list({-1}), c.list({-INT64_MAX}), c.list({axis}), c.list({-1})});
}

Terms split(const Term& x, std::int64_t axis, const Extents& sizes) {
  return x.composer->add("Split", {x, x.composer->list(sizes)}, {{"axis", axis}}, sizes.size());
}

Term concat(Terms parts, std::int64_t axis) {
  std::erase_if(parts, [](const Term& part) { return !part; });
  return parts.size() == 1 ? parts.front() : node("Concat", parts, {{"axis", axis}});
}

Term gather(const Term& x, const Term& indices, std::int64_t axis) {
  return node("Gather", {x, indices}, {{"axis", axis}});
}

Term pick(const Term& x, std::int64_t at, std::int64_t axis) {
  return x ? gather(x, x.composer->index(at), axis) : x;
}

Term sum_along(const Term& x, std::int64_t axis) {
  return node("ReduceSum", {x, x.composer->list({axis})}, {{"keepdims", 0}});
}

Term extent(const Term& x, std::int64_t axis) {
  const Dim dim = x.dim(axis);
  return dim.is_static() ? x.composer->index(dim.value()) : pick(node("Shape", {x}), axis);
}

Term as_index(const Term& x) { return cast(x.rank() == 0 ? x : reshape(x, {}), DType::int64); }

Term iota(const Term& count) { return node("Range", {count.number(0), count, count.number(1)}); }

Term vector_of(const Terms& scalars) {
  Terms parts;
  for (const Term& scalar : scalars) parts.push_back(unsqueeze(scalar, {0}));
  return concat(parts, 0);
}

Term expand(const Term& x, const Terms& extents) { return node("Expand", {x, vector_of(extents)}); }

Activation activation(std::string_view name, std::vector<double>& alphas,
                      std::vector<double>& betas) {
  struct Known {
    std::string_view name;
    std::string_view first;
    std::string_view second;
  };
  static constexpr auto known = std::to_array<Known>({{"Affine", "alpha", "beta"},
                                                      {"Elu", "alpha"},
                                                      {"HardSigmoid", "alpha", "beta"},
                                                      {"HardSwish"},
                                                      {"LeakyRelu", "alpha"},
                                                      {"Relu"},
                                                      {"ScaledTanh", "alpha", "beta"},
                                                      {"Sigmoid"},
                                                      {"Softplus"},
                                                      {"Softsign"},
                                                      {"Tanh"},
                                                      {"ThresholdedRelu", "alpha"}});
  for (const Known& row : known) {
    if (row.name != name) continue;
    Attributes given;
    for (const auto& [key, values] : {std::pair(row.first, &alphas), {row.second, &betas}}) {
      if (key.empty() || values->empty()) continue;
      given.set(key, values->front());
      values->erase(values->begin());
    }
    return [op = row.name, given](const Term& x) {
      if (op == "Affine") return (x * given.real("alpha")) + given.real("beta");
      if (op == "ScaledTanh") return node("Tanh", {x * given.real("beta")}) * given.real("alpha");
      return node(op, {x}, given);
    };
  }
  kit::refuse(ErrorKind::unsupported, {"the activation ", name, " is not supported"});
}

}  // namespace fusile::detail::composed
