#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "fusile/graph/builder.hpp"
#include "fusile/graph/op_set.hpp"
#include "fusile/testing/detail/leaves.hpp"

namespace fusile::detail::checking {

/// Builds the chains of views that a `Rearranged` term stands for.
class Rearranger {
 public:
  Rearranger(const Term* terms, const OpSet& operators, GraphBuilder& builder, Leaves& leaves,
             Random& random)
      : terms_(terms),
        operators_(&operators),
        builder_(&builder),
        leaves_(&leaves),
        random_(&random) {}

  Extents side_extents(Index side) {
    Extents extents;
    for (Index axis = first_child(side); axis < terms_[side].end; axis = terms_[axis].end) {
      extents.push_back(leaves_->size_of_name(axis));
    }
    return extents;
  }

  /// Gives the names on one side of an effect sizes that make `extents`.
  void fit_names(Index side, const Extents& extents) {
    Index axis = first_child(side);
    for (std::int64_t rest : extents) {
      if (axis == terms_[side].end) stuck();
      for (Index name = first_child(axis); name < terms_[axis].end; ++name) {
        std::int64_t& size = leaves_->sizes[terms_[name].slot];
        if (size == 0) size = name + 1 == terms_[axis].end ? rest : 2 - (rest % 2);
        if (size == 0 || rest % size != 0) stuck();
        rest /= size;
      }
      axis = terms_[axis].end;
    }
  }

  /// Splits `value` into one axis for each name of the side `left`, permutes, broadcasts and
  /// merges.
  ValueId rearranged(ValueId value, Index left) {
    const Index right = terms_[left].end;
    std::vector<Index> names;
    Extents split;
    Extents repeated;
    Extents permutation;
    for (Index name = left; name < terms_[right].end; ++name) {
      if (terms_[name].kind != Kind::dim_name) continue;
      const auto place = std::find(names.begin(), names.end(), terms_[name].slot) - names.begin();
      if (place == static_cast<std::int64_t>(names.size())) {
        names.push_back(terms_[name].slot);
        split.push_back(name < right ? leaves_->size_of_name(name) : 1);
      }
      if (name < right) continue;
      permutation.push_back(place);
      repeated.push_back(leaves_->size_of_name(name));
    }
    value = add("Transpose", {resized("Reshape", value, split)}, {{"perm", permutation}});
    return resized("Reshape", resized("Expand", value, repeated), side_extents(right));
  }

  /// For an empty effect, which allows any.
  ValueId scrambled(ValueId value) {
    Guesses guess(*random_);
    for (auto steps = random_->integer(1, 4); steps > 0; --steps) {
      const Extents extents = concrete(builder_->type(value).shape);
      const Extents order = guess.shuffled(static_cast<std::int64_t>(extents.size()));
      value = random_->chance(0.5) ? add("Transpose", {value}, {{"perm", order}})
                                   : resized("Reshape", value, guess.reshaped(extents));
    }
    return value;
  }

 private:
  ValueId add(std::string_view name, const std::vector<ValueId>& operands,
              Attributes attributes = {}) {
    const OpInfo* op = operators_->find("", name);
    if (op == nullptr) stuck();
    return builder_->add(*op, operands, std::move(attributes)).front();
  }

  ValueId resized(std::string_view name, ValueId value, const Extents& extents) {
    if (concrete(builder_->type(value).shape) == extents) return value;
    return add(name, {value, builder_->integers(to_shape(extents))});
  }

  const Term* terms_;
  const OpSet* operators_;
  GraphBuilder* builder_;
  Leaves* leaves_;
  Random* random_;
};

}  // namespace fusile::detail::checking
