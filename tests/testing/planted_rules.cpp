#include "planted_rules.hpp"

#include "fusile/pattern/pattern.hpp"
#include "fusile/rules/vocabulary.hpp"

namespace fusile::test::planted {

using namespace fusile::pattern;
using A = Any<"a">;
using Real = Any<"a", Floating>;
using B = Any<"b">;
using C = Any<"c">;
template <DType Type>
using Of = Any<"a", Typed<Type>>;
template <DType Type, class X>
using CastTo = Cast<X, Attr<"to", Is<onnx_code(Type)>>>;

// Wrong only for large values, or near a constant.

struct DropFloor : Rule<"drop_floor"> {
  using match = Max<Real, Const<"", Rank<0>, Is<-1e7>>>;
  using replace = A;
};
struct LooseCeiling : Rule<"loose_ceiling"> {
  using match = Min<Real, Const<"", Rank<0>, Is<500>>>;
  using replace = Min<A, Scalar<502>>;
};
struct Notch : Rule<"notch"> {
  using match = Where<Equal<Real, Const<"", Rank<0>, Is<37.25>>>, Const<"", Rank<0>>, Real>;
  using replace = A;
};
struct NaiveSoftplus : Rule<"naive_softplus"> {
  using match = Softplus<Of<DType::float32>>;
  using replace = Log<Add<Exp<A>, Scalar<1>>>;
};
struct NaiveLogSoftmax : Rule<"naive_log_softmax"> {
  using match = LogSoftmax<Of<DType::float32>>;
  using replace = Log<Softmax<A>>;
};
struct ThroughHalves : Rule<"through_halves"> {
  using match = CastTo<DType::float32, CastTo<DType::float16, Of<DType::float32>>>;
  using replace = A;
};
struct ThroughSingles : Rule<"through_singles"> {
  using match = CastTo<DType::float64, CastTo<DType::float32, Of<DType::float64>>>;
  using replace = A;
};

// Wrong only at zero, or at a tie.

struct DropEpsilon : Rule<"drop_epsilon"> {
  using match = Div<Real, Add<Abs<Real>, Const<"", Rank<0>, Is<1e-20>>>>;
  using replace = Div<A, Abs<A>>;
};
struct TieOfSums : Rule<"tie_of_sums"> {
  using match = LessOrEqual<Add<Real, B>, C>;
  using replace = Less<Add<A, B>, C>;
};
struct RoundHalfUp : Rule<"round_half_up"> {
  using match = Round<Of<DType::float32>>;
  using replace = Floor<Add<A, Scalar<0.5>>>;
};
struct TieAtThreshold : Rule<"tie_at_threshold"> {
  using match = ThresholdedRelu<Of<DType::float32>, Attr<"alpha", Is<0.7>>>;
  using replace = Where<GreaterOrEqual<A, Scalar<0.7>>, A, Scalar<0>>;
};

// Wrong only for NaN or infinity.

struct SelectLarger : Rule<"select_larger"> {
  using match = Max<Real, B>;
  using replace = Where<Greater<A, B>, A, B>;
};
struct AddNoneOfItself : Rule<"add_none_of_itself"> {
  using match = Add<Real, Mul<Real, Const<"", Rank<0>, Is<0>>>>;
  using replace = A;
};
struct DifferenceIsZero : Rule<"difference_is_zero"> {
  using match = Equal<Sub<Real, B>, Const<"", Rank<0>, Is<0>>>;
  using replace = Equal<A, B>;
};

// Wrong only for large integers.

struct ThroughDoubles : Rule<"through_doubles"> {
  using match = CastTo<DType::int64, CastTo<DType::float64, Of<DType::int64>>>;
  using replace = A;
};
struct CompareByDifference : Rule<"compare_by_difference"> {
  using match = Less<Of<DType::int32>, B>;
  using replace = Greater<Sub<B, A>, Scalar<0>>;
};
struct MagnitudeIsPositive : Rule<"magnitude_is_positive"> {
  using match = Relu<Abs<Of<DType::int16>>>;
  using replace = Abs<A>;
};

// Wrong only for some attributes, constants or shapes.

struct NegativeSlope : Rule<"negative_slope"> {
  using match = Relu<LeakyRelu<Real, Attr<"alpha">>>;
  using replace = Relu<A>;
};
struct SmallBound : Rule<"small_bound"> {
  using match = Max<Min<Tanh<Real>, Const<"", Rank<0>, Is<2>>>, Const<"c", Rank<0>>>;
  using replace = Min<Max<Tanh<A>, C>, Scalar<2>>;
};
struct ShortRows : Rule<"short_rows"> {
  using match = ReduceSumSquare<Any<"a", Floating, Rank<1>>>;
  using Head = Slice<A, Ints<0>, Ints<32>>;
  using replace = ReduceSum<Mul<Head, Head>>;
};

struct Unsound
    : PatternSet<DropFloor, LooseCeiling, Notch, NaiveSoftplus, NaiveLogSoftmax, ThroughHalves,
                 ThroughSingles, DropEpsilon, TieOfSums, RoundHalfUp, TieAtThreshold, SelectLarger,
                 AddNoneOfItself, DifferenceIsZero, ThroughDoubles, CompareByDifference,
                 MagnitudeIsPositive, NegativeSlope, SmallBound, ShortRows> {};

// Sound.

struct RegroupSum : Rule<"regroup_sum"> {
  using match = Sub<Sub<A, B>, C>;
  using replace = Sub<A, Add<B, C>>;
};
struct RegroupProducts : Rule<"regroup_products"> {
  using match = MatMul<MatMul<Any<"a", Rank<2>>, Any<"b", Rank<2>>>, Any<"c", Rank<2>>>;
  using replace = MatMul<A, MatMul<B, C>>;
};
struct DifferenceOfSquares : Rule<"difference_of_squares"> {
  using match = Mul<Add<Real, B>, Sub<Real, B>>;
  using replace = Sub<Mul<A, A>, Mul<B, B>>;
};
struct ByReciprocal : Rule<"by_reciprocal"> {
  using match = Div<Real, B>;
  using replace = Mul<A, Reciprocal<B>>;
};
struct FloorOfTenth : Rule<"floor_of_tenth"> {
  using match = Floor<Div<Real, Const<"", Rank<0>, Is<10>>>>;
  using replace = Floor<Mul<A, Scalar<0.1>>>;
};
struct SpellSigmoid : Rule<"spell_sigmoid"> {
  using match = Sigmoid<Real>;
  using replace = Reciprocal<Add<Exp<Neg<A>>, Scalar<1>>>;
};
struct SpellHardSigmoid : Rule<"spell_hard_sigmoid"> {
  using match = HardSigmoid<Real, Attr<"alpha", Is<0.25>>>;
  using replace = Clip<Add<Mul<A, Scalar<0.25>>, Scalar<0.5>>, Scalar<0>, Scalar<1>>;
};
struct ReluOfNegation : Rule<"relu_of_negation"> {
  using match = Add<Relu<Real>, Relu<Neg<Real>>>;
  using replace = Abs<A>;
};
struct SwapComparison : Rule<"swap_comparison"> {
  using match = Less<A, B>;
  using replace = Greater<B, A>;
};
struct ThroughWiderIntegers : Rule<"through_wider_integers"> {
  using match = CastTo<DType::int16, CastTo<DType::int64, Of<DType::int16>>>;
  using replace = A;
};
struct MergeShifts : Rule<"merge_shifts"> {
  using match = Add<Add<Real, Const<"b", Rank<0>>>, Const<"c", Rank<0>>>;
  static ValueId rewrite(const auto& m, NodeBuilder& b) {
    const double sum = *m["b"_c].scalar() + *m["c"_c].scalar();
    return b.add<op::Add>({m["a"_c], b.scalar(sum, m["a"_c].dtype())});
  }
};

struct Sound : PatternSet<RegroupSum, RegroupProducts, DifferenceOfSquares, ByReciprocal,
                          FloorOfTenth, SpellSigmoid, SpellHardSigmoid, ReluOfNegation,
                          SwapComparison, ThroughWiderIntegers, MergeShifts> {};

}  // namespace fusile::test::planted

fusile::pattern::PatternList<fusile::Graph> fusile::test::subtly_unsound_rules() {
  return planted::Unsound{};
}

fusile::pattern::PatternList<fusile::Graph> fusile::test::sound_rules() { return planted::Sound{}; }
