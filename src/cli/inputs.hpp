#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "../driver/model.hpp"
#include "arguments.hpp"
#include "fusile/onnx/load.hpp"
#include "settings.hpp"

namespace fusile::cli {

using driver::compilation_for;
using driver::LoadedModel;
using driver::title_of;

/// Opens a model and refuses an unsupported one, before any input's file can be blamed.
onnx::Model open_model(const std::string& path, const OpSet& ops);

/// What `--dim`, `--shape`, `--inputs` and `--input` say.
Bindings read_bindings(const Arguments& arguments, const onnx::Model& model);

/// What `--inputs` and `--input` give a program.
std::vector<NamedTensor> read_inputs(const Arguments& arguments, const Program& program);

/// Throws, naming the flags to give, if an input's shape is still symbolic.
void require_bound_inputs(const Graph& graph);

/// Throws, naming it, if an input is not among `given`.
void require_all_inputs(const Graph& graph, std::span<const NamedTensor> given);

LoadedModel load_model(const Arguments& arguments, const Settings& settings);

/// Makes up the inputs, the same on every run, if none are given. Otherwise all must be.
void complete_inputs(LoadedModel& model);

/// The inputs that `complete_inputs` would make up for the program's model.
std::vector<NamedTensor> seeded_inputs(const Program& program, const Bindings& sizes = {});

}  // namespace fusile::cli
