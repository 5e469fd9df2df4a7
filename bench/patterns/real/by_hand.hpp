#pragma once

#include <array>
#include <initializer_list>
#include <numbers>

#include "arithmetic.hpp"
#include "fusile/support/fixed_string.hpp"
#include "operators.hpp"

// The rules of rules.hpp as plain C++. They are written once, over a few inline accessors, so that
// the pass on `Graph` and MLIR's patterns do the same tests in the same order, the cheapest first.
namespace fusile::bench::real {

/// In the order of `RealRules`.
// clang-format off
enum class Fusion : std::uint8_t {
  identity, unit_factor, cast_round_trip, merge_reshapes, merge_transposes, gelu_erf, gelu_tanh,
  silu, hard_swish, swiglu, merge_clips, layer_norm, rms_norm, norm_scale, norm_bias, softmax,
  matmul_bias, conv_bias, conv_batchnorm, pad_conv,
};
// clang-format on

/// An attribute of a new node.
template <FixedString Name, class T>
struct Setting {
  static constexpr std::string_view name = Name.view();
  T value;
};

template <FixedString Name>
auto setting(auto value) {
  return Setting<Name, decltype(value)>{std::move(value)};
}

/// Each rule takes a root of the right operator. If it matches, it hands `Ir::fuse` a function that
/// holds its captures and builds the replacement.
template <class Ir>
class ByHand {
 public:
  using Node = typename Ir::Node;
  using Value = typename Ir::Value;

  explicit ByHand(Ir& access) : ir(access) {}

  bool identity(Node root) {
    const Value x = in(root, 0);
    return ir.same_type(x, out(root)) && ir.fuse(Fusion::identity, root, [=] { return x; });
  }

  bool unit_factor(Node root) {
    const auto unit = [&](Value x, Value one) {
      return floats(one).all_are(1) && ir.same_type(x, out(root)) &&
             ir.fuse(Fusion::unit_factor, root, [=] { return x; });
    };
    return is<op::Mul>(root) ? either(root, unit) : unit(in(root, 0), in(root, 1));
  }

  bool cast_round_trip(Node root) {
    const Node inner = ir.maker(in(root, 0));
    if (!is<op::Cast>(inner)) return false;
    const Value x = in(inner, 0);
    return ir.same_type(x, out(root)) && is_widening(ir.dtype(x), ir.dtype(out(inner))) &&
           ir.fuse(Fusion::cast_round_trip, root, [=] { return x; });
  }

  bool merge_reshapes(Node root) {
    const Node inner = ir.maker(in(root, 0));
    if (!is<op::Reshape>(inner)) return false;
    const auto& shape = ir.shape(out(root));
    if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return false;
    return ir.fuse(Fusion::merge_reshapes, root, [this, root, x = in(inner, 0)] {
      return add<op::Reshape>(root, {x, ir.shape_constant(out(root))});
    });
  }

  bool merge_transposes(Node root) {
    const Node inner = ir.maker(in(root, 0));
    if (!is<op::Transpose>(inner)) return false;
    const auto first = integers<op::Transpose, "perm">(inner);
    const auto second = integers<op::Transpose, "perm">(root);
    return ir.fuse(Fusion::merge_transposes, root, [=, this, x = in(inner, 0)] {
      Extents order = composed(first, second);
      if (std::is_sorted(order.begin(), order.end())) return x;
      return add<op::Transpose>(root, {x}, setting<"perm">(std::move(order)));
    });
  }

  bool gelu_erf(Node root) {
    const Value x = gated<op::Erf>(root, [&](Value argument, Value input) {
      return times(sole(argument), 1 / std::numbers::sqrt2, [&](Value v) { return v == input; });
    });
    return x != Ir::no_value() &&
           ir.fuse(Fusion::gelu_erf, root, [=, this] { return add<op::Gelu>(root, {x}); });
  }

  bool gelu_tanh(Node root) {
    const Value x = gated<op::Tanh>(root, [&](Value argument, Value input) {
      const auto is_cube = [&](Value value) {
        const Node cube = sole<op::Pow>(value);
        return found(cube) && in(cube, 0) == input && is_number(in(cube, 1), 3);
      };
      return multiplies(sole(argument), op::Gelu::tanh_scale, [&](Value sum) {
        return either(sole<op::Add>(sum), [&](Value plain, Value cubic) {
          return plain == input && multiplies(sole(cubic), op::Gelu::cubic_scale, is_cube);
        });
      });
    });
    return x != Ir::no_value() && ir.fuse(Fusion::gelu_tanh, root, [=, this] {
      return add<op::Gelu>(root, {x}, setting<"approximate">("tanh"));
    });
  }

  bool silu(Node root) {
    return either(root, [&](Value x, Value gate) {
      const Node sigmoid = sole<op::Sigmoid>(gate);
      if (!found(sigmoid)) return false;
      std::optional<float> alpha = 1;
      const auto scales = [&](Value a, Value b) { return a == x && (alpha = number(b)); };
      return (in(sigmoid, 0) == x || either(sole<op::Mul>(in(sigmoid, 0)), scales)) && is_f32(x) &&
             ir.fuse(Fusion::silu, root, [=, this] {
               return add<op::Swish>(root, {x}, setting<"alpha">(double{*alpha}));
             });
    });
  }

  bool hard_swish(Node root) {
    const auto fuse = [&](Value x) {
      return is_f32(x) &&
             ir.fuse(Fusion::hard_swish, root, [=, this] { return add<op::HardSwish>(root, {x}); });
    };
    const auto by_ramp = [&](Value x, Value gate) {
      const Node ramp = sole<op::HardSigmoid>(gate);
      return found(ramp) && in(ramp, 0) == x &&
             is_near(real<op::HardSigmoid, "alpha">(ramp), 1.0 / 6) &&
             real<op::HardSigmoid, "beta">(ramp) == 0.5 && fuse(x);
    };
    if (is<op::Mul>(root) && either(root, by_ramp)) return true;
    Value x = Ir::no_value();
    const auto by_clip = [&](Value input, Value gate) {
      const Node clip = sole<op::Clip>(gate);
      const auto shifts = [&](Value a, Value b) { return a == input && is_about(b, 3); };
      x = input;
      return found(clip) && ir.operand_count(clip) == 3 &&
             either(sole<op::Add>(in(clip, 0)), shifts) && is_number(in(clip, 1), 0) &&
             is_about(in(clip, 2), 6);
    };
    return times(root, 1.0 / 6, [&](Value v) { return either(sole<op::Mul>(v), by_clip); }) &&
           fuse(x);
  }

  bool swiglu(Node root) {
    return either(root, [&](Value activated, Value up) {
      const Node swish = sole<op::Swish>(activated);
      if (!found(swish) || real<op::Swish, "alpha">(swish) != 1) return false;
      const Value gate = in(swish, 0);
      return ir.same_type(gate, up) &&
             ir.fuse(Fusion::swiglu, root, [=, this] { return add<op::SwiGLU>(root, {gate, up}); });
    });
  }

  bool merge_clips(Node root) {
    const Node inner = sole(in(root, 0));
    const std::optional<Bounds> first = is<op::Relu>(inner)   ? Bounds()
                                        : is<op::Clip>(inner) ? bounds_of(inner)
                                                              : std::nullopt;
    const std::optional<Bounds> second = first ? bounds_of(root) : std::nullopt;
    const std::optional<Bounds> both = second ? merged_bounds(*first, *second) : std::nullopt;
    return both && ir.fuse(Fusion::merge_clips, root, [=, this, x = in(inner, 0)] {
      return add<op::Clip>(root, {x, ir.filled({}, both->low), ir.filled({}, both->high)});
    });
  }

  bool layer_norm(Node root) {
    const Value centred = in(root, 0);
    const Node sub = ir.maker(centred);
    if (!is<op::Sub>(sub)) return false;
    const Value x = in(sub, 0);
    const std::optional<Spread> spread = root_mean_square(in(root, 1), centred);
    return spread && ir.has_uses(centred, 1 + spread->reads) &&
           reduces_last<op::ReduceMean>(in(sub, 1), x) && is_f32(x) &&
           plain_norm<op::LayerNormalization>(Fusion::layer_norm, root, x, spread->epsilon);
  }

  bool rms_norm(Node root) {
    const auto over = [&](Value x, Value divisor) {
      const std::optional<Spread> spread = root_mean_square(divisor, x);
      return spread && is_f32(x) &&
             plain_norm<op::RMSNormalization>(Fusion::rms_norm, root, x, spread->epsilon);
    };
    if (is<op::Div>(root)) return over(in(root, 0), in(root, 1));
    return either(root, [&](Value x, Value factor) {
      const Node inverse = sole(factor);
      if (is<op::Reciprocal>(inverse)) return over(x, in(inverse, 0));
      return is<op::Div>(inverse) && is_number(in(inverse, 0), 1) && over(x, in(inverse, 1));
    });
  }

  bool norm_scale(Node root) {
    return either(root, [&](Value normed, Value scale) {
      const Node norm = sole(normed);
      const bool centres = is<op::LayerNormalization>(norm);
      if (!(centres || is<op::RMSNormalization>(norm)) || !suits_norm(scale, norm)) return false;
      const Value x = in(norm, 0);
      return is_f32(x) && floats(in(norm, 1)).all_are(1) &&
             ir.fuse(Fusion::norm_scale, root, [=, this] {
               return centres ? like<op::LayerNormalization>(norm, {x, scale})
                              : like<op::RMSNormalization>(norm, {x, scale});
             });
    });
  }

  bool norm_bias(Node root) {
    return either(root, [&](Value normed, Value bias) {
      const Node norm = sole<op::LayerNormalization>(normed);
      return found(norm) && suits_norm(bias, norm) && ir.fuse(Fusion::norm_bias, root, [=, this] {
        return like<op::LayerNormalization>(norm, {in(norm, 0), in(norm, 1), bias});
      });
    });
  }

  bool softmax(Node root) {
    const Value powers = in(root, 0);
    const Node exp = ir.maker(powers);
    if (!is<op::Exp>(exp) || !ir.has_uses(powers, 2)) return false;
    const Node sub = sole<op::Sub>(in(exp, 0));
    if (!found(sub)) return false;
    const Value x = in(sub, 0);
    return reduces_last<op::ReduceSum>(in(root, 1), powers) &&
           reduces_last<op::ReduceMax>(in(sub, 1), x) && is_f32(x) &&
           ir.fuse(Fusion::softmax, root, [=, this] {
             return add<op::Softmax>(root, {x}, setting<"axis">(last_axis(x)));
           });
  }

  bool matmul_bias(Node root) {
    return either(root, [&](Value product, Value bias) {
      const Node matmul = sole<op::MatMul>(product);
      if (!found(matmul) || !ir.is_constant(bias) || !ir.is_constant(in(matmul, 1))) return false;
      const Value a = in(matmul, 0);
      const Value w = in(matmul, 1);
      const auto& matrix = ir.shape(w);
      const auto& row = ir.shape(bias);
      return matrix.size() == 2 && row.size() == 1 && row[0] == matrix[1] &&
             is_float(ir.dtype(a)) && ir.fuse(Fusion::matmul_bias, root, [=, this] {
               return add<op::Linear>(root, {a, w, bias});
             });
    });
  }

  bool conv_bias(Node root) {
    return either(root, [&](Value convolved, Value bias) {
      const Node conv = sole<op::Conv>(convolved);
      if (!found(conv) || ir.operand_count(conv) != 2 || floats(bias).size == 0) return false;
      const auto& kernel = ir.shape(in(conv, 1));
      const auto& shape = ir.shape(bias);
      const std::size_t rank = shape.size();
      return kernel.size() == 4 && (rank == 3 || (rank == 4 && shape[0] == 1)) &&
             shape[rank - 3] == kernel[0] && shape[rank - 2] == 1 && shape[rank - 1] == 1 &&
             ir.fuse(Fusion::conv_bias, root, [=, this] {
               return like<op::Conv>(conv, {in(conv, 0), in(conv, 1), ir.flattened(bias)});
             });
    });
  }

  bool conv_batchnorm(Node root) {
    const Node conv = sole<op::Conv>(in(root, 0));
    if (!found(conv)) return false;
    const Value w = in(conv, 1);
    if (!ir.is_constant(w) || ir.shape(w).size() != 4 || !is_f32(w)) return false;
    std::array<Elements<float>, 4> norm;
    for (std::size_t at = 0; at < norm.size(); ++at) {
      norm[at] = floats(in(root, at + 1));
      if (norm[at].size == 0) return false;
    }
    const bool biased = ir.operand_count(conv) == 3;
    const Elements<float> bias = biased ? floats(in(conv, 2)) : Elements<float>();
    return (!biased || bias.size != 0) &&
           integer<op::BatchNormalization, "training_mode">(root) == 0 &&
           ir.fuse(Fusion::conv_batchnorm, root, [=, this] {
             const Affine affine(norm, real<op::BatchNormalization, "epsilon">(root), bias);
             const std::int64_t channels = std::ssize(affine.scale);
             const Value scale = ir.constant({channels, 1, 1, 1}, affine.scale);
             const Value scaled = ir.template add<op::Mul>(w, Ir::no_node(), {w, scale});
             return like<op::Conv>(conv,
                                   {in(conv, 0), scaled, ir.constant({channels}, affine.shift)});
           });
  }

  bool pad_conv(Node root) {
    const Node pad = sole<op::Pad>(in(root, 0));
    if (!found(pad)) return false;
    const Value x = in(pad, 0);
    const std::size_t count = ir.operand_count(pad);
    if (count > 3 || (count == 3 && !floats(in(pad, 2)).all_are(0)) || !is_f32(x) ||
        ir.template text<op::Pad, "mode">(pad) != "constant" ||
        ir.template text<op::Conv, "auto_pad">(root) != "NOTSET") {
      return false;
    }
    const std::optional<Extents> pads = merged_pads(integers<op::Conv, "pads">(root),
                                                    ir.template elements<std::int64_t>(in(pad, 1)));
    return pads && ir.fuse(Fusion::pad_conv, root, [this, root, x, &pads] {
      return ir.operand_count(root) == 2
                 ? like<op::Conv>(root, {x, in(root, 1)}, setting<"pads">(*pads))
                 : like<op::Conv>(root, {x, in(root, 1), in(root, 2)}, setting<"pads">(*pads));
    });
  }

 private:
  // Structure.

  static bool found(Node node) { return node != Ir::no_node(); }
  template <class Op>
  bool is(Node node) {
    return found(node) && ir.template is<Op>(node);
  }
  Value in(Node node, std::size_t index) { return ir.operand(node, index); }
  Value out(Node node) { return ir.result(node); }
  /// The maker of a value that has no other reader.
  Node sole(Value value) { return ir.has_uses(value, 1) ? ir.maker(value) : Ir::no_node(); }
  template <class Op>
  Node sole(Value value) {
    const Node node = sole(value);
    return is<Op>(node) ? node : Ir::no_node();
  }
  /// Tries both orders of a node's operands, if there is a node.
  bool either(Node node, const auto& test) {
    if (!found(node)) return false;
    const Value left = in(node, 0);
    const Value right = in(node, 1);
    return test(left, right) || test(right, left);
  }

  /// All else is inlined. This keeps a rare and large test from being copied for each order.
  [[gnu::noinline, gnu::flatten]] static bool apart(const auto& test, auto... arguments) {
    return test(arguments...);
  }

  // Numbers and attributes.

  bool is_f32(Value value) { return ir.dtype(value) == DType::float32; }
  std::int64_t last_axis(Value value) { return std::ssize(ir.shape(value)) - 1; }
  Elements<float> floats(Value value) { return ir.template elements<float>(value); }
  std::optional<float> number(Value value) {
    const Elements<float> all = floats(value);
    return all.size == 1 && ir.shape(value).empty() ? std::optional(all[0]) : std::nullopt;
  }
  bool is_number(Value value, float wanted) {
    const Elements<float> all = floats(value);
    return all.size == 1 && all[0] == wanted;
  }
  static bool is_near(double given, double wanted) {
    return std::abs(given - wanted) < 1e-5 * wanted;
  }
  bool is_about(Value value, double wanted) {
    const Elements<float> all = floats(value);
    return all.size == 1 && is_near(all[0], wanted);
  }
  template <class Op, FixedString Name>
  std::int64_t integer(Node node) {
    return ir.template integer<Op, Name>(node);
  }
  template <class Op, FixedString Name>
  double real(Node node) {
    return ir.template real<Op, Name>(node);
  }
  template <class Op, FixedString Name>
  std::span<const std::int64_t> integers(Node node) {
    return ir.template integers<Op, Name>(node);
  }

  // Parts of several rules.

  bool multiplies(Node node, double factor, const auto& test) {
    return is<op::Mul>(node) &&
           either(node, [&](Value a, Value b) { return test(a) && is_about(b, factor); });
  }
  bool times(Node node, double factor, const auto& test) {
    return is<op::Div>(node) ? test(in(node, 0)) && is_about(in(node, 1), 1 / factor)
                             : multiplies(node, factor, test);
  }

  /// The x of x * (1 + Curve(argument)) / 2, multiplied in any order, if `suits(argument, x)`.
  template <class Curve>
  Value gated(Node root, const auto& suits) {
    Value x = Ir::no_value();
    const auto is_raised = [&](Node sum, Value input) {
      return either(sum, [&](Value curved, Value one) {
        const Node curve = sole<Curve>(curved);
        return found(curve) && apart(suits, in(curve, 0), input) && is_about(one, 1);
      });
    };
    const auto is_gate = [&](Value input, Value gate) {
      const Node sum = sole<op::Add>(gate);
      x = input;
      return found(sum) && apart(is_raised, sum, input);
    };
    const auto whole = [&](Value product) { return either(sole<op::Mul>(product), is_gate); };
    const auto half = [&](Value halved, Value other) {
      return times(sole(halved), 0.5,
                   [&](Value value) { return is_gate(value, other) || is_gate(other, value); });
    };
    const bool matched = times(root, 0.5, whole) || (is<op::Mul>(root) && either(root, half));
    return matched && is_f32(x) ? x : Ir::no_value();
  }

  std::optional<Bounds> bounds_of(Node clip) {
    if (ir.operand_count(clip) != 3 || in(clip, 1) == Ir::no_value()) return std::nullopt;
    const std::optional<float> low = number(in(clip, 1));
    const std::optional<float> high = number(in(clip, 2));
    return low && high ? std::optional(Bounds{*low, *high}) : std::nullopt;
  }

  template <class Op>
  bool keeps_last_axis(Node node) {
    if (ir.operand_count(node) != 2) return false;
    const auto axes = ir.template elements<std::int64_t>(in(node, 1));
    return axes.size == 1 && (axes[0] == -1 || axes[0] == last_axis(in(node, 0))) &&
           integer<Op, "keepdims">(node) == 1 && integer<Op, "noop_with_empty_axes">(node) == 0;
  }
  template <class Op>
  bool reduces_last(Value value, Value x) {
    const Node node = sole<Op>(value);
    return found(node) && in(node, 0) == x && keeps_last_axis<Op>(node);
  }

  struct Spread {
    float epsilon;
    unsigned reads;  ///< Of x.
  };

  /// If `value` is sqrt(mean(x^2) + epsilon).
  std::optional<Spread> root_mean_square(Value value, Value x) {
    const Node sqrt = sole<op::Sqrt>(value);
    return found(sqrt) ? mean_square(in(sqrt, 0), x) : std::nullopt;
  }
  [[gnu::noinline, gnu::flatten]] std::optional<Spread> mean_square(Value value, Value x) {
    std::optional<Spread> spread;
    either(sole<op::Add>(value), [&](Value variance, Value addend) {
      const Node mean = sole<op::ReduceMean>(variance);
      const Node square = found(mean) ? sole(in(mean, 0)) : mean;
      const bool twice = is<op::Mul>(square) && in(square, 1) == x;
      if (!(twice || (is<op::Pow>(square) && is_number(in(square, 1), 2))) || in(square, 0) != x ||
          !keeps_last_axis<op::ReduceMean>(mean)) {
        return false;
      }
      if (const std::optional<float> epsilon = number(addend)) spread = {*epsilon, twice ? 2U : 1U};
      return spread.has_value();
    });
    return spread;
  }

  template <class Norm>
  bool plain_norm(Fusion rule, Node root, Value x, double epsilon) {
    return ir.fuse(rule, root, [=, this] {
      return add<Norm>(root, {x, ir.filled({Dim(ir.shape(x).back()).value()}, 1)},
                       setting<"axis">(last_axis(x)), setting<"epsilon">(epsilon));
    });
  }

  /// Whether the norm has no bias, and `vector` is a constant like its scale.
  bool suits_norm(Value vector, Node norm) {
    if (ir.operand_count(norm) != 2 || !ir.is_constant(vector)) return false;
    const auto& shape = ir.shape(vector);
    return shape.size() == 1 && shape == ir.shape(in(norm, 1));
  }

  // Building.

  /// A node with the type of `root`.
  template <class Op>
  Value add(Node root, std::initializer_list<Value> operands, const auto&... settings) {
    return ir.template add<Op>(out(root), Ir::no_node(), operands, settings...);
  }
  /// A node with the type and attributes of `model`.
  template <class Op>
  Value like(Node model, std::initializer_list<Value> operands, const auto&... settings) {
    return ir.template add<Op>(out(model), model, operands, settings...);
  }

  Ir& ir;
};

}  // namespace fusile::bench::real
