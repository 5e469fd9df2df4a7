#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "fusile/graph/builder.hpp"
#include "fusile/ops/detail/elementwise.hpp"
#include "fusile/ops/dtype_codes.hpp"

namespace fusile::op {

/// Converts as `fusile::convert` does. `saturate` and `round_mode` concern only 8-bit floats.
struct Cast : kit::Unary<Cast> {
  static constexpr std::string_view name = "Cast";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array attributes{attribute("to", AttributeKind::integer),
                                         attribute("saturate", 1), attribute("round_mode", "up")};
  static constexpr kit::Types types = kit::Types::any;

  static TensorTypes infer(const Signature& node) {
    return {{dtype_from_onnx_code(node.attributes.integer("to")), node.shape(0)}};
  }

  static void evaluate(const Call& call) {
    const DType to = call.output().dtype;
    if (!is_compact(to) || is_compact_integer(to)) return evaluate_as(call, call.input(0).dtype);
    const bool saturates = call.attributes.integer("saturate") != 0;
    const std::size_t mode = kit::choice(call.attributes, "round_mode", {"down", "up", "nearest"});
    kit::Reals values = read<double>(call.input(0));
    for (double& x : values) {
      if (saturates) x = detail::saturate_compact(to, x);
      if (to != DType::float8e8m0 || mode == 2 || !std::isnormal(x)) continue;
      const double below = std::ldexp(1, std::ilogb(x));
      x = mode == 1 && x != below ? 2 * below : below;
    }
    write(call.output(), values);
  }

  template <class T>
  static void kernel(const kit::Block<T>& block) {
    std::copy_n(block.inputs[0], block.size, block.outputs[0]);
  }

  /// An extent is taken to fit 32 bits wherever a model casts it to them.
  static std::optional<Dims> fold_dims(const Signature& node) {
    const DType to = dtype_from_onnx_code(node.attributes.integer("to"));
    if (to == DType::int64) return node.dims(0);
    if (to != DType::int32) return std::nullopt;
    return kit::fold_elements(node, [](auto x) -> std::optional<Dim> {
      return x[0].is_static() ? Dim(static_cast<std::int32_t>(x[0].value())) : x[0];
    });
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {

/// `value` as `dtype`, with no node if that is its type already.
inline ValueId cast_to(NodeBuilder& b, ValueId value, DType dtype) {
  if (b.type(value).dtype == dtype) return value;
  return b.add<op::Cast>({value}, {{"to", onnx_code(dtype)}});
}

}  // namespace fusile::detail::kit

namespace fusile::op {

/// Casts to the type of an operand whose elements it never reads.
struct CastLike : kit::Builtin {
  static constexpr std::string_view name = "CastLike";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array operands{operand("input"), operand("target_type")};
  static constexpr std::array attributes{attribute("saturate", 1), attribute("round_mode", "up")};

  static TensorTypes infer(const Signature& node) { return {{node.dtype(1), node.shape(0)}}; }
  static void evaluate(const Call& call) {
    Cast::evaluate({call.inputs.first(1), call.outputs, call.attributes});
  }
  static void decompose(Expansion& b) {
    const DType to = b.result_type().dtype;
    Attributes given = b.attributes();
    given.set("to", onnx_code(to));
    b.yield(is_compact(to) ? b.add<Cast>({b.operand(0)}, given)
                           : kit::cast_to(b, b.operand(0), to));
  }
};

/// The same bits as another type of the same size.
struct BitCast : kit::Unary<BitCast> {
  static constexpr std::string_view name = "BitCast";
  static constexpr OpProperties properties{.sensitivity = Sensitivity::fixed};
  static constexpr std::array attributes{attribute("to", AttributeKind::integer)};

  static TensorTypes infer(const Signature& node) {
    const DType to = dtype_from_onnx_code(node.attributes.integer("to"));
    kit::require(bits_of(to) == bits_of(node.dtype(0)),
                 {node.dtype(0), " and ", to, " differ in size"});
    return {{to, node.shape(0)}};
  }
  static void evaluate(const Call& call) {
    TensorView bits = call.input(0);
    bits.dtype = call.output().dtype;
    copy(bits, call.output());
  }
};

}  // namespace fusile::op

namespace fusile::detail::kit {
using CastOps = OpList<op::Cast, op::CastLike, op::BitCast>;
}  // namespace fusile::detail::kit
