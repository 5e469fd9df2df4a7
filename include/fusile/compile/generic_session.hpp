#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fusile/compile/generic.hpp"
#include "fusile/runtime/session.hpp"

namespace fusile {

/// Runs a shape-generic program at whatever shapes its inputs have. It keeps a `Session` for as
/// many shapes as the program remembers; they share their threads and their packed weights.
///
/// Threads that run it at once take turns. To run side by side, make more sessions of the program,
/// with one `ExecutorOptions::weights`.
class GenericSession {
 public:
  explicit GenericSession(GenericProgram program, cpu::ExecutorOptions options = {});
  GenericSession(GenericSession&&) noexcept;
  GenericSession& operator=(GenericSession&&) noexcept;
  ~GenericSession();

  /// The outputs, in order. A variable that `inputs` leaves out keeps its value from the last
  /// `run`, whatever the shapes were then.
  std::vector<NamedTensor> run(NamedTensors inputs);

  /// Makes those shapes ready ahead of their first run. The session, which has variables of its
  /// own, lasts until other shapes are asked for.
  Session& prepare(const Bindings& bindings);

  [[nodiscard]] const GenericProgram& program() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace fusile
