#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "fusile/pattern/detail/outline.hpp"

// Merges the variants of a set's rules into one decision tree.
namespace fusile::detail::matching {

/// A state of the tree, reached by one answer to its parent's question.
struct Branch {
  Place place;
  bool sole_reader = false;
  Index answer = 0;  ///< 1 + the operator's place in the tree's list.
  Index depth = 0;   ///< How many nodes have been found on arrival.
  Index best = 0;    ///< The first rule, by priority, that can be reached from here.
  // Lists, in which 0 is the end.
  Index first_question = 0;
  Index next_question = 0;  ///< Kept only by the first answer to each question.
  Index next_answer = 0;
  Index first_leaf = 0;
};

struct Leaf {
  Index rule = 0;  ///< Its place in the set by priority.
  Index next = 0;
  Index root = 0;  ///< The answer that its root gives, or 0 if it asks no question.
  const Variant* variant = nullptr;
};

template <std::size_t Branches, std::size_t Leaves>
struct Tree {
  std::array<Branch, Branches + 1> branches{};
  std::array<Leaf, Leaves + 1> leaves{};
  std::array<std::uint64_t, Branches + 1> operators{};
  Index branch_count = 1;
  Index leaf_count = 1;
  Index operator_count = 0;
};

class TreeBuilder {
 public:
  template <std::size_t Branches, std::size_t Leaves>
  constexpr explicit TreeBuilder(Tree<Branches, Leaves>& tree)
      : branches_(tree.branches.data()),
        leaves_(tree.leaves.data()),
        operators_(tree.operators.data()),
        branch_count_(&tree.branch_count),
        leaf_count_(&tree.leaf_count),
        operator_count_(&tree.operator_count) {}

  /// @pre rules are added in order of priority
  constexpr void add(Index rule, const Outline& outline) {
    const Variant* variant = outline.variants.data();
    for (const Variant* end = variant + outline.count; variant != end; ++variant) {
      Index at = 0;
      Index root = 0;
      const Question* questions = variant->questions.data();
      for (std::size_t asked = 0; asked < variant->question_count; ++asked) {
        at = descend(at, questions[asked], rule);
        if (asked == 0) root = branches_[at].answer;
      }
      Index* link = &branches_[at].first_leaf;
      while (*link != 0) link = &leaves_[*link].next;
      *link = (*leaf_count_)++;
      leaves_[*link] = {rule, 0, root, variant};
    }
  }

 private:
  constexpr Index answer_for(std::uint64_t fingerprint) {
    Index place = 0;
    while (place < *operator_count_ && operators_[place] != fingerprint) ++place;
    if (place == *operator_count_) operators_[(*operator_count_)++] = fingerprint;
    return static_cast<Index>(place + 1);
  }

  constexpr Index descend(Index parent, const Question& question, Index rule) {
    Index* link = &branches_[parent].first_question;
    for (; *link != 0; link = &branches_[*link].next_question) {
      const Branch& asked = branches_[*link];
      if (asked.place.node == question.place.node && asked.sole_reader == question.sole_reader &&
          asked.place.operand == question.place.operand) {
        break;
      }
    }
    for (; *link != 0; link = &branches_[*link].next_answer) {
      if (operators_[branches_[*link].answer - 1] == question.fingerprint) return *link;
    }
    *link = (*branch_count_)++;
    branches_[*link] = {question.place, question.sole_reader, answer_for(question.fingerprint),
                        static_cast<Index>(branches_[parent].depth + 1), rule};
    return *link;
  }

  Branch* branches_;
  Leaf* leaves_;
  std::uint64_t* operators_;
  Index* branch_count_;
  Index* leaf_count_;
  Index* operator_count_;
};

struct TreeSize {
  std::size_t branches = 0;
  std::size_t leaves = 0;
};

constexpr TreeSize bound_tree(const Outline* const* outlines, std::size_t count) {
  TreeSize size;
  for (std::size_t index = 0; index < count; ++index) {
    const Variant* variants = outlines[index]->variants.data();
    size.leaves += outlines[index]->count;
    for (std::size_t at = 0; at < outlines[index]->count; ++at) {
      size.branches += variants[at].question_count;
    }
  }
  return size;
}

template <std::size_t Branches, std::size_t Leaves>
constexpr auto merge_tree(const Outline* const* outlines, const Index* order, std::size_t count) {
  static_assert(Branches < nothing, "fusile: a set is too large for one tree; split it");
  Tree<Branches, Leaves> tree;
  TreeBuilder builder(tree);
  for (std::size_t rule = 0; rule < count; ++rule) {
    builder.add(static_cast<Index>(rule), *outlines[order[rule]]);
  }
  return tree;
}

}  // namespace fusile::detail::matching
