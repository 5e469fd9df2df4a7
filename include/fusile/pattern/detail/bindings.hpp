#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "fusile/graph/concepts.hpp"
#include "fusile/pattern/detail/program.hpp"

namespace fusile::detail::matching {

/// A vector that is emptied and refilled often: it allocates once, and never destroys an item.
template <class T>
class Stack {
 public:
  explicit Stack(std::size_t capacity = 256) : items_(capacity), capacity_(capacity) {}

  [[gnu::always_inline]] void push(T item) {
    if (size_ == capacity_) [[unlikely]]
      grow();
    items_[size_++] = std::move(item);
  }
  const T& pop() { return items_[--size_]; }
  void truncate(std::size_t size) { size_ = size; }
  void clear() { size_ = 0; }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] const T& operator[](std::size_t index) const { return items_[index]; }
  [[nodiscard]] T& operator[](std::size_t index) { return items_[index]; }
  [[nodiscard]] const T* begin() const { return items_.data(); }
  [[nodiscard]] const T* end() const { return items_.data() + size_; }

  [[nodiscard]] bool contains(const T& item, std::size_t from = 0) const {
    for (; from < size_; ++from) {
      if (items_[from] == item) return true;
    }
    return false;
  }

 private:
  [[gnu::noinline]] void grow() { items_.resize(capacity_ *= 2); }

  std::vector<T> items_;
  std::size_t size_ = 0;
  std::size_t capacity_;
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
};

/// A match in the making. The search undoes what it adds here as it backtracks.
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
  Stack<Binding<G>> log;
  Stack<Dim> dims{64};
  Stack<Node> members;
  Stack<Output> found_outputs{64};
  /// Of a complete match: the roots, then the side outputs in the order in which they are written.
  Stack<Value> outputs{64};

  /// The capture's binding in the round that is current at `end` in the log.
  [[nodiscard]] const Binding<G>* find(Index slot, std::size_t end) const {
    const Index repetition = captures[slot].repetition;
    while (end-- > 0) {
      if (log[end].slot == slot) return &log[end];
      if (repetition != nothing && log[end].round_of == repetition) break;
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
