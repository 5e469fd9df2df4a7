#pragma once

#include <span>
#include <string>
#include <vector>

#include "arguments.hpp"
#include "fusile/onnx/load.hpp"

namespace fusile::cli {

/// Opens a model and refuses an unsupported one, before any input's file can be blamed.
onnx::Model open_model(const std::string& path);

/// What `--dim`, `--shape`, `--inputs` and `--input` say.
Bindings read_bindings(const Arguments& arguments, const onnx::Model& model);

/// Throws, naming the flags to give, if an input's shape is still symbolic.
void require_bound_inputs(const Graph& graph);

/// Throws, naming it, if an input is not among `given`.
void require_all_inputs(const Graph& graph, std::span<const NamedTensor> given);

/// `given`, which must be all the graph's inputs; or if there are none, the same made-up ones on
/// every run.
std::vector<NamedTensor> given_or_seeded(const Graph& graph, std::vector<NamedTensor> given);

}  // namespace fusile::cli
