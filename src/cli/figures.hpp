#pragma once

#include "engine.hpp"

namespace fusile::cli {

/// The plan's figures, as `compile` and `run` report them.
Json::Object figures_of(const Engine& engine);

/// Prints why kernels of a simulated chip left its cores, if any did.
void print_fallbacks(const Engine& engine);

}  // namespace fusile::cli
