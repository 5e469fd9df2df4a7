#include "fusile/runtime/session.hpp"

#include <utility>

#include "../backend/flow_runner.hpp"
#include "../backend/threads.hpp"

namespace fusile {

const RunnerInfo& runner_for(const Target& target) {
  return *(target.runner != nullptr ? target.runner : runner_of<Simulator>);
}

Session::Session(const Program& program, RunOptions options)
    : Session(program, nullptr, std::move(options)) {}

Session::Session(const Program& program, const RunnerInfo* runner, RunOptions options) {
  if (runner == nullptr) runner = &runner_for(program.target());
  if (options.pool == nullptr)
    options.threads = detail::threads_for(program.target(), options.threads);
  if (program.flow() == nullptr) {
    runner_ = runner->make(program, options);
    return;
  }
  runner->share(program.target(), options);
  runner_ = std::make_unique<detail::FlowRunner>(
      program, [runner, options = std::move(options)](const Program& region) {
        std::unique_ptr<AnyRunner> made = runner->make(region, options);
        // Shapes that have made way leave behind what was folded for them alone.
        if (options.weights != nullptr) options.weights->trim();
        return made;
      });
}

const cpu::Executor* Session::executor() const { return runner<cpu::Executor>(); }
const Simulator* Session::simulator() const { return runner<Simulator>(); }

}  // namespace fusile
