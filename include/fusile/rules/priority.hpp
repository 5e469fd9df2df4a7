#pragma once

#include "fusile/pattern/kinds.hpp"

// The bases of the built-in rules, in the order in which they run. A plain `Rule` has priority 0,
// so it sees a tidy graph in which nothing is fused yet.
namespace fusile::rules {

template <FixedString Name, int Priority>
struct Prioritized : pattern::Rule<Name> {
  static constexpr int priority = Priority;
};

/// Only takes away, and so uncovers other matches.
template <FixedString Name>
using Tidying = Prioritized<Name, 100>;

/// Brings a formula into the form that an idiom knows.
template <FixedString Name>
using Spelling = Prioritized<Name, -8>;

/// Attention, a norm or an activation, before smaller rules take its nodes.
template <FixedString Name>
using Idiom = Prioritized<Name, -10>;

/// Moves something into a layer's weights, bias or attributes.
template <FixedString Name>
using Folding = Prioritized<Name, -20>;

/// Joins operators that are otherwise finished.
template <FixedString Name>
using Merging = Prioritized<Name, -30>;

/// Worth doing only where nothing bigger applies.
template <FixedString Name>
using Leftover = Prioritized<Name, -40>;

}  // namespace fusile::rules
