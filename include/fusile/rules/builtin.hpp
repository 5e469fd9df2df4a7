#pragma once

#include "fusile/graph/graph.hpp"
#include "fusile/pattern/pattern_set.hpp"

// The built-in rules, compiled once. Each family's header has their types.
namespace fusile::rules {

[[nodiscard]] pattern::PatternList<Graph> simplification_rules();
[[nodiscard]] pattern::PatternList<Graph> spelling_rules();
[[nodiscard]] pattern::PatternList<Graph> attention_rules();
[[nodiscard]] pattern::PatternList<Graph> normalization_rules();
[[nodiscard]] pattern::PatternList<Graph> elementwise_rules();
[[nodiscard]] pattern::PatternList<Graph> layer_rules();
[[nodiscard]] pattern::PatternList<Graph> quantized_rules();
[[nodiscard]] pattern::PatternList<Graph> packed_rules();
[[nodiscard]] pattern::PatternList<Graph> training_rules();

}  // namespace fusile::rules

namespace fusile {

/// All the families above but the last. They hold for a training step too: its weights are graph
/// inputs, and only constants are ever folded.
[[nodiscard]] pattern::PatternList<Graph> builtin_rules();
/// Those, and the rules for backward passes and optimisers.
[[nodiscard]] pattern::PatternList<Graph> builtin_training_rules();
/// The rules that fit a graph to a chip, whose types legalize/rules.hpp has. Planning puts them
/// beneath any list that it is given.
[[nodiscard]] pattern::PatternList<Graph> builtin_legal_rules();

}  // namespace fusile
