#pragma once

#include <string_view>
#include <unordered_map>

#include "fusile/graph/graph.hpp"
#include "notes.hpp"
#include "survey.hpp"
#include "tensors.hpp"

namespace fusile::detail {

using ValuesByName = std::unordered_map<std::string_view, ValueId>;

/// Adds the model's initializers, nodes and outputs to `graph`, which has its `inputs` already.
void import_model(const ModelMessage& model, const Callees& callees, TensorReader& tensors,
                  Graph& graph, ValuesByName inputs, NoteWriter& notes);

}  // namespace fusile::detail
