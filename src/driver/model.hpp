#pragma once

#include <filesystem>
#include <string>

#include "fusile/compile/sweep.hpp"
#include "fusile/onnx/load.hpp"
#include "settings.hpp"

namespace fusile::driver {

/// A model's graph with its symbols bound, as far as `bindings` goes. With ranges, none are.
struct LoadedModel {
  Graph graph;
  Bindings bindings;
  double milliseconds = 0;  ///< Spent on the model's file, not on the inputs.
};

/// One that owns a copy of `bytes`.
onnx::MemoryFile copied_file(std::string name, std::span<const std::byte> bytes);

/// A dimension that has a range and no size takes the top of the range, if it has one.
LoadedModel load(const onnx::Model& model, Bindings bindings, const Settings& settings);

/// With open whatever shapes `sizes` does not fix. The ranges then apply to those.
LoadedModel load_open(const onnx::Model& model, const Bindings& sizes, const Settings& settings);

/// The settings' own, with the model's shapes and inputs. Its symbols are bound already.
Compilation compilation_for(const Settings& settings, const LoadedModel& model);

/// For a page about the model in that file.
std::string title_of(const std::filesystem::path& model);

/// Whether the settings or the graph leave a shape open.
bool takes_many_shapes(const Settings& settings, const LoadedModel& model);

/// Plans for the model's shapes, through the cache.
CachedProgram compile_exact(const Settings& settings, const LoadedModel& model);

/// Prepares for all shapes in the settings' ranges.
GenericProgram prepare_ranges(const Settings& settings, const LoadedModel& model);

/// One program for all of those, through the cache.
CachedProgram compile_ranges(const Settings& settings, const LoadedModel& model);

/// Throws if no point has a plan.
Sweep sweep(const Settings& settings, const LoadedModel& model,
            std::span<const Variation> variations);
std::string sweep_page(const Settings& settings, const Sweep& found, std::string_view title);

/// Refuses a request that contradicts the program, and warns of one that comes too late for it.
void check_program_request(const Request& request, const Settings& settings, const Program& program,
                           std::string_view name, bool gives_sizes);

}  // namespace fusile::driver
