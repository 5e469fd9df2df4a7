#pragma once

#include <cstddef>
#include <tuple>
#include <utility>

#include "fusile/pattern/matcher.hpp"
#include "operators.hpp"

// Sets of 8, 64 and 256 rules. Captures have one-letter names, and each rule makes a `Fused`.
namespace fusile::bench {

using namespace fusile::pattern;

#define FUSILE_BENCH_ALIAS(NAME, ...) \
  template <class... Operands>        \
  using NAME = Op<op::NAME, Operands...>;
FUSILE_BENCH_OPERATORS(FUSILE_BENCH_ALIAS)
#undef FUSILE_BENCH_ALIAS

using A = Any<"a">;
using B = Any<"b">;
using C = Any<"c">;
using D = Any<"d">;
using E = Any<"e">;
using F = Any<"f">;
using G = Any<"g">;
using H = Any<"h">;
using Normed = BatchNorm<Conv<A, Const<"b">>, Const<"c">, Const<"d">, Const<"e">, Const<"f">>;

// The eight fusions that every backend has.

struct ConvNormRelu : Rule<"conv_norm_relu"> {
  using match = Relu<Normed>;
  using replace = Fused<A, B, C, D, E, F>;
};
struct ConvNorm : Rule<"conv_norm"> {
  using match = Normed;
  using replace = Fused<A, B, C, D, E, F>;
};
struct AddRelu : Rule<"add_relu"> {
  using match = Relu<Add<A, B>>;
  using replace = Fused<A, B>;
};
struct ErfGelu : Rule<"gelu"> {
  using match = Mul<Mul<A, Add<Erf<Div<A, Const<"b">>>, Const<"c">>>, Const<"d">>;
  using replace = Fused<A, B, C, D>;
};
struct Silu : Rule<"silu"> {
  using match = Mul<A, Sigmoid<A>>;
  using replace = Fused<A>;
};
struct MatMulBias : Rule<"matmul_bias"> {
  using match = Add<MatMul<A, Const<"b">>, Const<"c">>;
  using replace = Fused<A, B, C>;
};
struct MulAdd : Rule<"mul_add"> {
  using match = Add<Mul<A, B>, C>;
  using replace = Fused<A, B, C>;
};
struct MaskedScores : Rule<"masked_scores"> {
  using match = Softmax<Add<Div<MatMul<A, B>, Const<"c">>, D>>;
  using replace = Fused<A, B, C, D>;
};

// The rest are what a backend's kernel library looks like: a producer, an arithmetic step and an
// epilogue, in nearly every combination. All are rooted at operators that the graph is full of.

template <class Match, class... Inputs>
struct Piece {
  using match = Match;
  using replace = Fused<Inputs...>;
  template <class Outer, class... More>
  using Within = Piece<Outer, Inputs..., More...>;
};

using Producers =
    std::tuple<Piece<MatMul<A, B>, A, B>, Piece<Normed, A, B, C, D, E, F>, Piece<ReduceMean<A>, A>,
               Piece<Conv<A, B>, A, B>, Piece<Gemm<A, B>, A, B>, Piece<Transpose<A>, A>,
               Piece<LayerNorm<A, B, C>, A, B, C>, Piece<Softmax<A>, A>>;

template <class P, class M = typename P::match>
using Steps = std::tuple<typename P::template Within<Add<M, Const<"g">>, G>,
                         typename P::template Within<Div<M, Const<"g">>, G>,
                         typename P::template Within<Mul<M, G>, G>,
                         typename P::template Within<Add<M, G>, G>>;

template <class P, class M = typename P::match>
using Epilogues =
    std::tuple<typename P::template Within<Add<M, H>, H>, typename P::template Within<Relu<M>>,
               typename P::template Within<Mul<M, H>, H>, typename P::template Within<Sqrt<M>>,
               typename P::template Within<Reshape<M, Const<"h">>, H>,
               typename P::template Within<Sigmoid<M>>, typename P::template Within<Gelu<M>>,
               typename P::template Within<Erf<M>>>;

template <std::size_t Index>
consteval auto numbered() {
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): as a literal has them.
  const char name[]{'k', '0' + (Index / 100), '0' + (Index / 10 % 10), '0' + (Index % 10), 0};
  return FixedString(name);
}

template <std::size_t Index>
struct Kernel : Rule<numbered<Index>()> {
  using Stepped =
      std::tuple_element_t<Index / 64, Steps<std::tuple_element_t<Index / 8 % 8, Producers>>>;
  using Whole = std::tuple_element_t<Index % 8, Epilogues<Stepped>>;
  using match = typename Whole::match;
  using replace = typename Whole::replace;
};

template <std::size_t... Indices>
auto with_kernels(std::index_sequence<Indices...>)
    -> PatternSet<Kernel<Indices>..., ConvNormRelu, ConvNorm, AddRelu, ErfGelu, Silu, MatMulBias,
                  MulAdd, MaskedScores>;

#ifdef __clang_analyzer__
// More rules of the same kind would only make the linter slow.
constexpr std::size_t kernel_count(std::size_t /*size*/) { return 0; }
#else
constexpr std::size_t kernel_count(std::size_t size) { return size - 8; }
#endif

template <std::size_t Size>
struct Rules : decltype(with_kernels(std::make_index_sequence<kernel_count(Size)>())){};

}  // namespace fusile::bench
