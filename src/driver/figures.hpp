#pragma once

#include <vector>

#include "../support/json.hpp"
#include "fusile/compile/sweep.hpp"

// Plans as plain data.
namespace fusile::driver {

using detail::Json;

/// Those of each region, in order.
std::vector<Task> tasks_of(const Program& program);
/// Those of them that are not on the cores.
std::vector<Task> fallbacks_of(const Program& program);

Json::Object plan_figures(const Program& program);
Json::Object task_figures(const Task& task);
Json::Array points_of(const Sweep& found);

/// The `inputs` and `outputs`, each with a name, a type and a shape. A symbolic extent is a text.
Json::Object ports_of(const Program& program);
Json::Object ports_of(const Graph& graph);

}  // namespace fusile::driver
