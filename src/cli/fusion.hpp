#pragma once

#include <optional>
#include <string_view>

#include "arguments.hpp"
#include "fusile/rules/rewrite.hpp"

// The first stages of compiling, for the verbs that stop there and allow unbound dimensions.
namespace fusile::cli {

/// The built-in patterns, with those off that the flags turn off.
pattern::PatternList<Graph> chosen_patterns(const Arguments& arguments);

RewriteSettings chosen_settings(const Arguments& arguments);

/// Scopes and strides need static shapes. This is `graph`, with the same ids, at usual sizes for
/// whatever is unbound; or nothing if none of those suit it.
std::optional<Graph> at_usual_sizes(const Graph& graph);

}  // namespace fusile::cli
