// patterns.hpp
#pragma once
#include <fusile/fusile.hpp>

using namespace fusile::pattern;
using namespace fusile::literals;

// max(x, x * slope)  ->  leaky_relu(x, alpha = slope)
struct FindLeakyRelu : Rule<"leaky_relu"> {
  using match = Max<Any<"x", Floating>, Mul<Any<"x">, Const<"slope", Rank<0>>>>;
  using replace = LeakyRelu<Any<"x">, Attr<"alpha", Any<"slope">>>;

  static bool when(const auto& m) {
    const std::optional<double> slope = m["slope"_c].scalar();
    return slope && *slope > 0 && *slope <= 1;
  }
};

struct MyPatterns : PatternSet<FindLeakyRelu> {};
