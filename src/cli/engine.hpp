#pragma once

#include <span>
#include <variant>
#include <vector>

#include "console.hpp"
#include "fusile/compile/cache.hpp"
#include "fusile/compile/generic_session.hpp"
#include "inputs.hpp"
#include "settings.hpp"

namespace fusile::cli {

/// A model or a program, made ready to run.
class Engine {
 public:
  /// For the model's shapes or, with `--range`, for all and first for those.
  /// Unless it `runs`, a simulated chip gets its plan and none of its memory. What is `saved`
  /// is one program for all the shapes.
  Engine(const Settings& settings, const LoadedModel& model, bool runs, bool saved = false,
         const DimValues& sizes = {});
  /// `opened_ms` went on reading the program.
  Engine(const Settings& settings, const Program& program, double opened_ms, bool runs);

  std::vector<NamedTensor> run(std::span<const NamedTensor> inputs);

  /// What to add to a wrong result: where a plug-in's backend goes wrong, if it does.
  [[nodiscard]] std::string first_mistake(std::span<const NamedTensor> inputs) const;

  /// Of the first shapes, until others run. Null if nothing is planned, or nothing is to run.
  [[nodiscard]] const Session* session() const;
  [[nodiscard]] const Program* program() const {
    return session() != nullptr ? &session()->program() : std::get_if<Program>(&backend_);
  }
  /// Null when `session` is.
  [[nodiscard]] const AnyRunner* runner() const {
    return session() != nullptr ? &session()->runner() : nullptr;
  }
  /// Null on any other target than `reference`.
  [[nodiscard]] const Graph* graph() const { return std::get_if<Graph>(&backend_); }

  [[nodiscard]] double plan_ms() const { return plan_ms_; }
  [[nodiscard]] double ready_ms() const { return ready_ms_; }
  [[nodiscard]] CacheOutcome cache() const { return cache_; }

 private:
  void take(const CachedProgram& compiled, const Settings& settings, bool runs);

  std::variant<Graph, Program, Session, GenericSession> backend_;
  BackendFactory own_backend_;
  const Session* first_shapes_ = nullptr;
  CacheOutcome cache_ = CacheOutcome::off;
  double plan_ms_ = 0;
  double ready_ms_ = 0;
};

/// What `compile`, `run` and `bench` start from.
struct Job {
  Engine engine;
  std::vector<NamedTensor> inputs;
  bool seeded = false;
  Bindings sizes;  ///< For seeded inputs, where the program takes many shapes.
};

/// Refuses flags that contradict the program, and warns of those that come too late for it.
void check_program_flags(const Arguments& arguments, const Settings& settings,
                         const Program& program);

/// Opens the model or program that the arguments name. With `runs`, it has all its inputs: those
/// given, or else seeded ones.
Job open_job(const Arguments& arguments, const Settings& settings, bool runs);

}  // namespace fusile::cli
