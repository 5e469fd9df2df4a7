#pragma once

#include <string>
#include <type_traits>
#include <unordered_map>
#include <vector>

#include "fusile/emit/backend.hpp"
#include "fusile/emit/detail/block_writer.hpp"
#include "fusile/hardware/hardware.hpp"
#include "fusile/program/flow.hpp"

namespace fusile {
namespace detail {

namespace backend_members {
FUSILE_OPTIONAL_MEMBER(begin_task, "a function of a const Task&");
FUSILE_OPTIONAL_MEMBER(end_task, "a function of a const Task&");
FUSILE_OPTIONAL_MEMBER(begin_block, "a function of an integer, in a backend without `loop`");
FUSILE_OPTIONAL_MEMBER(run_whole, "a function of a const StepCall&");
FUSILE_OPTIONAL_MEMBER(wait, "a function of a const Wait&");
FUSILE_OPTIONAL_MEMBER(define, "a function of two const Expr&, in a CodeGenerator");
FUSILE_OPTIONAL_MEMBER(loop,
                       "a function of two const Expr& and a const CodeBody&, beside "
                       "`kernel`, `launch` and a `transfer` of a const CodedTransfer&");
}  // namespace backend_members

/// It takes a program with a flow: all its regions, and then the statements that join them.
template <class B>
concept FlowBackend = requires(B& backend, const Flow::Region& region, const CodeBody& body,
                               const Flow::Statement& statement) {
  backend.region(std::size_t{}, region, body);
  backend.statement(statement);
};

template <Hardware Chip, Backend B>
class Emitter {
 public:
  Emitter(const Program& program, B& backend) : target_(program.target()), backend_(backend) {
    if (target_.name != chip.name || (target_.l2_size > 0 && !has_l2) ||
        (target_.atomic_add && !chip.atomic_add) ||
        (target_.double_buffering && !chip.double_buffering)) {
      fail(ErrorKind::bad_argument, "the program was not compiled for ", chip.name,
           " as its traits describe it, but for ", printable(target_.name));
    }
    // Before any call, so that nothing is left half written.
    for (const Program& part : FlowBackend<B> ? regions_of(program) : std::vector{program}) {
      for (const Task& task : part.tasks())
        blaming([&] { return printable(task.name); }, [&] { check(task); });
    }
  }

  void run(const Program& program) {
    if constexpr (FlowBackend<B>) {
      if (program.flow() != nullptr) return run_flow(*program.flow());
    }
    std::vector<const std::string*> code_names;
    if constexpr (generates) code_names = write_kernels(program);
    for (std::size_t index = 0; const Task& task : program.tasks()) {
      if constexpr (begins_tasks) backend_.begin_task(task);
      if (runs_on_cores(task.kernel->kind)) {
        run_on_cores(task, generates ? code_names[index] : nullptr);
      } else if constexpr (runs_whole) {
        backend_.run_whole(whole_step(task, target_));
      }
      if constexpr (ends_tasks) backend_.end_task(task);
      ++index;
    }
  }

 private:
  static constexpr const Target& chip = target_of<Chip>;
  static constexpr bool has_l2 = chip.l2_size > 0;
  static constexpr bool generates = backend_members::loop_check::of<B, CodeGenerator<B>>();

#define FUSILE_HAS(member, provided, ...)                                                          \
  backend_members::member##_check::of<                                                             \
      B,                                                                                           \
      (provided) && requires(B& backend, const Task& task, const Wait& wait, const StepCall& call, \
                             const Expr& number) { backend.member(__VA_ARGS__); }>()
  static constexpr bool begins_tasks = FUSILE_HAS(begin_task, true, task);
  static constexpr bool ends_tasks = FUSILE_HAS(end_task, true, task);
  static constexpr bool begins_blocks = FUSILE_HAS(begin_block, !generates, std::int64_t{});
  static constexpr bool runs_whole = FUSILE_HAS(run_whole, true, call);
  static constexpr BlockCalls block_calls{
      .waits = FUSILE_HAS(wait, true, wait) && chip.double_buffering,
      .defines = FUSILE_HAS(define, generates, number, number)};
#undef FUSILE_HAS

  static_assert(!chip.cached, "fusile: a cached chip moves no tiles, so it has nothing to emit");
  static_assert(
      !(has_l2 || chip.atomic_add) ||
          requires(B& backend, const Transfer& transfer) { backend.transfer(transfer); },
      "fusile: on a chip with L2 or atomic_add, a CodeGenerator also needs transfer(const "
      "Transfer&), for what moves between tasks");

  static void check(const Task& task) {
    if (!runs_on_cores(task.kernel->kind)) {
      if (runs_whole) return;
      fail(ErrorKind::unsupported,
           task.fallback_reason.empty() ? "it is in the chip's library" : task.fallback_reason,
           ", and the backend has no run_whole");
    }
    for (const Instruction& instruction : task.kernel->program.body) {
      const auto* step = std::get_if<Step>(&instruction);
      if (step != nullptr && !TakesAnyStep<B> && overload_for<B>(*step->op) == nullptr)
        fail(ErrorKind::unsupported, "the backend has no step for ", step->op->key.name);
    }
  }

  void run_flow(const Flow& flow) {
    for (std::size_t number = 0; const Flow::Region& region : flow.regions) {
      backend_.region(number++, region, CodeBody([&] {
                        if (region.program) run(*region.program);
                      }));
    }
    for (const Flow::Statement& statement : flow.statements) backend_.statement(statement);
  }

  /// The name of each task's code.
  std::vector<const std::string*> write_kernels(const Program& program) {
    std::vector<const std::string*> names;
    for (const Task& task : program.tasks()) {
      names.push_back(nullptr);
      if (!runs_on_cores(task.kernel->kind)) continue;
      const auto [known, is_new] =
          names_.try_emplace(code_key(task), join_text(task.kernel->signature, '_', names_.size()));
      names.back() = &known->second;
      if (!is_new) continue;
      backend_.kernel(KernelCode{known->second, task}, CodeBody([&] {
                        BlockWriter<B, block_calls>(task, target_, backend_)
                            .run(Expr::variable("block", 0, task.block_count() - 1));
                      }));
    }
    return names;
  }

  void run_on_cores(const Task& task, [[maybe_unused]] const std::string* code_name) {
    [[maybe_unused]] const auto sink = [&](const auto& transfer) { backend_.transfer(transfer); };
    if constexpr (has_l2) mirror_l2(task, target_, true, sink);
    if constexpr (chip.atomic_add) clear_zeroed_arguments(task, target_, sink);
    if constexpr (generates) {
      backend_.launch(KernelLaunch{*code_name, task, launch_places(task, target_)});
    } else {
      BlockWriter<B, block_calls> writer(task, target_, backend_);
      for (std::int64_t block = 0; block < task.block_count(); ++block) {
        if constexpr (begins_blocks) backend_.begin_block(block);
        writer.run(block);
      }
    }
    if constexpr (has_l2) mirror_l2(task, target_, false, sink);
  }

  const Target& target_;
  B& backend_;
  std::unordered_map<std::string, std::string> names_;  ///< Of the kernels' code, by `code_key`.
};

}  // namespace detail

/// Turns a program that was compiled for `Chip` into calls of `backend`. It supplies the loops, the
/// addresses, the descriptors and the waits. What the backend cannot take is an error, before any
/// call is made.
template <Hardware Chip, class B>
  requires Backend<std::remove_reference_t<B>>
void emit(const Program& program, B&& backend) {
  detail::Emitter<Chip, std::remove_reference_t<B>>(program, backend).run(program);
}

}  // namespace fusile
