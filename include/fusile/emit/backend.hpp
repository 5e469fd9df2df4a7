#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <tuple>
#include <type_traits>

#include "fusile/emit/calls.hpp"
#include "fusile/ops/all.hpp"
#include "fusile/support/members.hpp"

// What a backend is, and which operators it has.
namespace fusile {

/// Gets each kernel's loops once, with expressions, and then a launch for each task.
template <class B>
concept CodeGenerator =
    requires(B& backend, const KernelCode& code, const Expr& number, const CodeBody& body,
             const CodedTransfer& transfer, const KernelLaunch& launch) {
      backend.kernel(code, body);
      backend.loop(number, number, body);
      backend.transfer(transfer);
      backend.launch(launch);
    };

/// A `CodeGenerator`, or else one that gets every tile, with numbers.
template <class B>
concept Backend = CodeGenerator<B> ||
                  requires(B& backend, const Transfer& transfer) { backend.transfer(transfer); };

namespace detail {

template <Backend B>
using StepCallFor = std::conditional_t<CodeGenerator<B>, CodedStepCall, StepCall>;

template <class B>
concept TakesAnyStep = requires(B& backend, const StepCallFor<B>& call) { backend.step(call); };

/// One `step(Op, call)`.
template <Backend B>
struct StepOverload {
  OpKey key;
  void (*call)(B&, const StepCallFor<B>&) = nullptr;
};

template <Backend B>
struct StepOverloads {
  static constexpr std::size_t most = 512;

  std::array<StepOverload<B>, most> found{};
  std::size_t count = 0;

  template <class Op>
  constexpr void add() {
    if constexpr (requires(B& backend, const StepCallFor<B>& call) { backend.step(Op{}, call); }) {
      found[count++] = {schema_of<Op>.key,
                        [](B& backend, const StepCallFor<B>& call) { backend.step(Op{}, call); }};
    }
  }

  template <template <class...> class List, class... Ops>
  constexpr void add_family(std::type_identity<List<Ops...>> /*family*/) {
    (add<Ops>(), ...);
  }

  template <class... Families>
  constexpr void add_families(kit::OpList<Families...> /*families*/) {
    (add_family(std::type_identity<Families>()), ...);
  }
};

namespace backend_members {
FUSILE_OPTIONAL_MEMBER(own_operators, "a std::tuple of operator types");
}  // namespace backend_members

template <Backend B>
inline constexpr StepOverloads<B> step_overloads = [] {
  StepOverloads<B> overloads;
  constexpr bool has_own = requires { typename B::own_operators; };
  if constexpr (backend_members::own_operators_check::of<B, has_own>())
    overloads.add_family(std::type_identity<typename B::own_operators>());
  overloads.add_families(kit::AllFamilies());
  return overloads;
}();

template <Backend B>
const StepOverload<B>* overload_for(const OpSchema& op) {
  constexpr const StepOverloads<B>& overloads = step_overloads<B>;
  for (const StepOverload<B>& overload : std::span(overloads.found).first(overloads.count)) {
    if (overload.key == op.key) return &overload;
  }
  return nullptr;
}

/// @pre the backend has a step for it
template <Backend B>
void call_step(B& backend, const StepCallFor<B>& call) {
  if (const StepOverload<B>* overload = overload_for<B>(*call.step.op)) {
    overload->call(backend, call);
  } else if constexpr (TakesAnyStep<B>) {
    backend.step(call);
  }
}

}  // namespace detail

/// For a chip's `operators`: those for which the backend has `step(Op, call)`. It is asked about
/// the built-in operators, and about those in its `using own_operators = std::tuple<...>`.
template <Backend B>
inline constexpr auto operators_of = [] {
  constexpr const detail::StepOverloads<B>& overloads = detail::step_overloads<B>;
  static_assert(overloads.count > 0,
                "fusile: the backend has no step(op::X, call), and an empty list would mean all");
  std::array<SupportedOperator, overloads.count> operators;
  for (std::size_t index = 0; index < operators.size(); ++index)
    operators[index] = {overloads.found[index].key.name, DTypeSet::all(),
                        overloads.found[index].key.domain};
  return operators;
}();

}  // namespace fusile
