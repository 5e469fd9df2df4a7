#pragma once

#include <type_traits>
#include <utility>

#include "fusile/ops/detail/checks.hpp"
#include "fusile/ops/detail/views.hpp"

namespace fusile::detail::kit {

/// A run of elements of each operand and result. An absent operand's pointer is null.
template <class T>
struct Block {
  std::span<const T* const> inputs;
  std::span<T* const> outputs;
  std::size_t size = 0;
  const Attributes& attributes;

  [[nodiscard]] T input(std::size_t operand, std::size_t i, T fallback) const {
    return operand < inputs.size() && inputs[operand] != nullptr ? inputs[operand][i] : fallback;
  }
};

/// Broadcasts the operands to the first result and passes them through `kernel`, a block at a time.
/// A result may share its memory with an operand. `T` is double, int64_t or uint64_t.
template <class T>
void map_blocks(const Call& call, void (*kernel)(const Block<T>&));

/// The shape that all operands broadcast to.
Shape broadcast_shape(const Signature& node);

/// Applies `fold` to the operands' symbolic elements; nothing if any of them is not known.
std::optional<Dims> fold_elements(const Signature& node,
                                  std::optional<Dim> (*fold)(std::span<const Dim>));

// Integers wrap around, as they do in hardware.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
template <class T>
T plus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}
template <class T>
T minus(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}
template <class T>
T times(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
}
template <class T>
bool is_negative(T x) {
  return x < T{};
}
template <class T>
T magnitude(T x) {
  return x <= T{} ? minus(T{}, x) : x;
}
// Both keep a NaN.
template <class T>
T larger(T a, T b) {
  return a < b || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}
template <class T>
T smaller(T a, T b) {
  return b < a || b != b ? b : a;  // NOLINT(misc-redundant-expression)
}

/// `Op::apply` takes one element of each operand, then each attribute as a number, all in the order
/// of their declaration. It is called with double for floats, and else with int64_t or uint64_t.
/// Absent last operands count as 0. With several results, it returns an array.
template <class Op>
struct Elementwise : Builtin {
  static constexpr OpClass op_class = OpClass::elementwise;
  static constexpr Types types = Types::floats;
  /// Whether the result is boolean, whatever the operands are.
  static constexpr bool predicate = false;

  static TensorTypes infer(const Signature& node) {
    const DType dtype = common_type(node, Op::types);
    return {{Op::predicate ? DType::boolean : dtype, broadcast_shape(node)}};
  }

  /// For `infer`, where no operand may enlarge the first.
  static TensorTypes in_shape_of_first(const Signature& node) {
    for (std::size_t index = 1; index < node.operands.size(); ++index) {
      require_broadcasts_to(node, index, node.shape(0));
    }
    return TensorTypes(node.result_count, {common_type(node, Op::types), node.shape(0)});
  }

  static MaybeMap index_map(const Signature& node, Results results) {
    return broadcast_operands(node, results);
  }

  static void evaluate(const Call& call) { evaluate_as(call, call.input(0).dtype); }

  static void evaluate_as(const Call& call, DType dtype) {
    if constexpr (Op::types == Types::floats) {
      map_blocks<double>(call, Op::template kernel<double>);
    } else if constexpr (Op::types == Types::integers || Op::types == Types::boolean) {
      map_blocks<std::uint64_t>(call, Op::template kernel<std::uint64_t>);
    } else {
      with_wide_type(dtype, [&]<class T>(T) { map_blocks<T>(call, Op::template kernel<T>); });
    }
  }

  template <class T>
  static void kernel(const Block<T>& block) {
    apply_all(block, std::make_index_sequence<Op::operands.size()>(),
              std::make_index_sequence<schema_of<Op>.attributes.size()>());
  }

 private:
  template <class T, std::size_t... Operand, std::size_t... Setting>
  [[gnu::flatten]] static void apply_all(const Block<T>& block,
                                         std::index_sequence<Operand...> /*operands*/,
                                         std::index_sequence<Setting...> /*attributes*/) {
    [[maybe_unused]] const std::array<double, sizeof...(Setting)> settings{
        Op::attributes[Setting].kind == AttributeKind::real
            ? block.attributes.real(Op::attributes[Setting].name)
            : static_cast<double>(block.attributes.integer(Op::attributes[Setting].name))...};
    const std::vector<T> zeros(block.inputs.size() < sizeof...(Operand) ? block.size : 0);
    const std::array inputs{Operand < block.inputs.size() ? block.inputs[Operand]
                                                          : zeros.data()...};
    T* const output = block.outputs[0];
    for (std::size_t i = 0, size = block.size; i < size; ++i) {
      const auto result = Op::apply(inputs[Operand][i]..., settings[Setting]...);
      if constexpr (schema_of<Op>.max_results == 1) {
        output[i] = static_cast<T>(result);
      } else {
        for (std::size_t k = 0; k < block.outputs.size(); ++k) block.outputs[k][i] = result[k];
      }
    }
  }
};

template <class Op>
struct Unary : Elementwise<Op> {
  static constexpr std::array operands{operand("X")};
};

template <class Op, Types Allowed = Types::numbers>
struct Binary : Elementwise<Op> {
  static constexpr std::array operands{operand("A"), operand("B")};
  static constexpr Types types = Allowed;
};

/// Folds one or more operands with `Op::apply`.
template <class Op>
struct Variadic : Elementwise<Op> {
  static constexpr std::array operands{operand("data").variadic()};
  static constexpr Types types = Types::numbers;
  static constexpr bool commutative = true;

  template <class T>
  static void kernel(const Block<T>& block) {
    for (std::size_t i = 0; i < block.size; ++i) {
      T total = block.inputs[0][i];
      for (const T* input : block.inputs.subspan(1)) total = Op::apply(total, input[i]);
      block.outputs[0][i] = total;
    }
  }
};

}  // namespace fusile::detail::kit
