#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "../backend/turn.hpp"
#include "../support/json.hpp"
#include "../support/recently_used.hpp"
#include "fusile/compile/generic_session.hpp"
#include "model.hpp"

namespace fusile::driver {

/// Runs a model at whatever shapes come, by the cheapest means that the model allows: one plan, a
/// shape-generic program, or else a compilation for each shape. Threads take turns.
class ModelSession {
 public:
  /// `sizes` may fix some or all of the shapes.
  ModelSession(Settings settings, const onnx::Model& model, Bindings sizes = {});
  ModelSession(Settings settings, const Program& program);

  /// The inputs are needed only during the call.
  std::vector<NamedTensor> run(NamedTensors inputs);

  /// Gives the room for an output, by its position and extents.
  using Allocate = std::function<void*(std::size_t, const Extents&)>;
  /// Writes straight into that room, wherever the shapes are known before the run.
  void run_into(NamedTensors inputs, const Allocate& allocate);

  /// As `ports_of`. Both lists are empty for a model that is compiled for each shape.
  [[nodiscard]] const detail::Json::Object& ports() const { return ports_; }
  [[nodiscard]] CacheOutcome cache() const { return cache_; }

 private:
  [[nodiscard]] std::optional<LoadedModel> load_for_all_shapes() const;
  [[nodiscard]] Session start(const CachedProgram& compiled);
  /// Null if no one session will do, as on `reference`.
  Session* session_for(NamedTensors inputs);
  Session& exact_session(NamedTensors inputs);
  [[nodiscard]] std::string exact_key(NamedTensors inputs) const;
  std::vector<NamedTensor> run_on(Session* session, NamedTensors inputs);

  Settings settings_;
  std::optional<onnx::Model> model_;
  Bindings sizes_;
  detail::Json::Object ports_;
  CacheOutcome cache_ = CacheOutcome::off;
  detail::Turns turns_;

  std::optional<Session> fixed_;
  std::optional<GenericSession> generic_;
  Session* latest_ = nullptr;  ///< What `generic_` last prepared.

  detail::RecentlyUsed<Session> exact_{ShapeRanges().remembered};
  /// Inputs whose initializers are compiled in, so that a call that gives one needs its own plan.
  std::unordered_set<std::string> overridable_;
  std::unordered_set<std::string> deciding_;  ///< Those whose values have been compiled in.
};

}  // namespace fusile::driver
