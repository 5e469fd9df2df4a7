#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <vector>

#include "fusile/graph/concepts.hpp"
#include "fusile/pattern/detail/program.hpp"
#include "fusile/pattern/detail/stack.hpp"

namespace fusile::detail::matching {

/// The rest of the match. Handing it to each term lets a late failure reopen an early choice.
class Next {
 public:
  template <class Function>
    requires(!std::is_same_v<Function, Next>)
  Next(const Function& function)
      : function_(&function),
        call_([](const void* erased) { return (*static_cast<const Function*>(erased))(); }) {}

  bool operator()() const { return call_(function_); }

 private:
  const void* function_;
  bool (*call_)(const void*);
};

/// A capture's value, or the start of a repetition's round.
template <MatchableGraph G>
struct Binding {
  Index slot = nothing;
  Index round_of = nothing;
  /// A dimension's place in `dims`, or the first operand of a `Rest`.
  std::uint32_t index = 0;
  typename G::Value value = no<typename G::Value>();
  typename G::Node node = no<typename G::Node>();  ///< Whose operands a `Rest` takes.
  const Attribute* attribute = nullptr;

  [[gnu::always_inline]] void set(Index own, typename G::Value to_value,
                                  const Attribute* to_attribute) {
    slot = own;
    value = to_value;
    attribute = to_attribute;
  }
};

/// A match in the making. Backtracking undoes what has been added here.
template <MatchableGraph G>
struct Bindings {
  using Node = typename G::Node;
  using Value = typename G::Value;

  struct Output {
    Value value;
    Index term;  ///< 0 for a root.
  };

  const G* graph = nullptr;
  const Term* terms = nullptr;
  const Capture* captures = nullptr;
  Node root = no<Node>();
  /// One for each capture, whose `slot` is `nothing` while it is unbound. A range is in the log.
  std::vector<Binding<G>> slots = std::vector<Binding<G>>(64);
  /// The rounds of repetitions, and the bindings that backtracking has to undo.
  Stack<Binding<G>> log{256};
  Stack<Dim> dims;
  Stack<Node> members{256};
  Stack<Output> found_outputs;
  /// Of a complete match: the roots, then the side outputs in the order in which they are written.
  Stack<Value> outputs;
  /// What the guard has returned, if that is more than `true`.
  const void* finding = nullptr;

  [[gnu::always_inline]] void begin(const Description& pattern, Node at) {
    terms = pattern.terms;
    captures = pattern.captures;
    root = at;
    const std::size_t count = pattern.program->capture_count;
    if (count > 64 && count > slots.size()) slots.resize(count);
    for (Binding<G>*next = slots.data(), *end = next + count; next != end; ++next)
      next->slot = nothing;
    log.clear();
    dims.clear();
    members.clear();
    found_outputs.clear();
  }

  void bind(const Binding<G>& binding) {
    log.push(binding);
    if (binding.slot != nothing) slots[binding.slot] = binding;
  }

  /// From here on, the repetition's captures are bound anew.
  [[gnu::noinline]] void start_round(Index repetition, bool backwards) {
    log.push({.round_of = repetition, .index = backwards ? 1U : 0U});
  }

  /// Shortens the log to `size`.
  [[gnu::noinline]] void unbind(std::size_t size) {
    while (log.size() > size) {
      if (const Index slot = log.pop().slot; slot != nothing) slots[slot].slot = nothing;
    }
  }

  /// The capture's binding in the round that is current at `end` in the log.
  [[nodiscard]] const Binding<G>* find(Index slot, std::size_t end) const {
    const Index repetition = captures[slot].repetition;
    if (repetition == nothing) return slots[slot].slot == nothing ? nullptr : &slots[slot];
    while (end-- > 0) {
      if (log[end].slot == slot) return &log[end];
      if (log[end].round_of == repetition) break;
    }
    return nullptr;
  }
  [[nodiscard]] const Binding<G>* find(Index slot) const { return find(slot, log.size()); }

  /// Calls `visit(binding)` for each element of a range, with null for a round that lacks it.
  void for_each(Index slot, const auto& visit) const {
    const Index repetition = captures[slot].repetition;
    if (terms[repetition].kind == Kind::rest) {
      for (const Binding<G>& rest : log) {
        if (rest.slot != slot) continue;
        for (std::size_t at = rest.index; at < graph->operand_count(rest.node); ++at) {
          const Binding<G> operand{.slot = slot, .value = graph->operand(rest.node, at)};
          visit(&operand);
        }
      }
      return;
    }
    for (std::size_t step = 0; step < log.size(); ++step) {
      const std::size_t start = is_backwards(repetition) ? log.size() - 1 - step : step;
      if (log[start].round_of != repetition) continue;
      std::size_t end = start + 1;
      while (end < log.size() && log[end].round_of != repetition) ++end;
      visit(find(slot, end));
    }
  }

 private:
  /// Rounds record the direction in which they were found.
  [[nodiscard]] bool is_backwards(Index repetition) const {
    for (const Binding<G>& binding : log) {
      if (binding.round_of == repetition) return binding.index != 0;
    }
    return false;
  }
};

}  // namespace fusile::detail::matching
