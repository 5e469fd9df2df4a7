#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "arguments.hpp"
#include "fusile/onnx/load.hpp"
#include "settings.hpp"

namespace fusile::cli {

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

/// A model's graph with its symbols bound, as far as `bindings` goes. With `--range`, none are.
struct LoadedModel {
  Graph graph;
  Bindings bindings;
  double milliseconds = 0;  ///< Spent on the model's file, not on the inputs.
};

/// A dimension that has a range and no size takes the top of the range, if it has one.
LoadedModel load_model(const Arguments& arguments, const Settings& settings);

/// The settings' own, with the model's shapes and inputs. Its symbols are bound already.
Compilation compilation_for(const Settings& settings, const LoadedModel& model);

/// For a page about the model in that file.
std::string title_of(const std::filesystem::path& model);

/// Makes up the inputs, the same on every run, if none are given. Otherwise all must be.
void complete_inputs(LoadedModel& model);

/// The inputs that `complete_inputs` would make up for the program's model.
std::vector<NamedTensor> seeded_inputs(const Program& program, const Bindings& sizes = {});

}  // namespace fusile::cli
