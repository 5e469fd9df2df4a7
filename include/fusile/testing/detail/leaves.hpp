#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "fusile/pattern/detail/analysis.hpp"
#include "fusile/pattern/detail/entry.hpp"
#include "fusile/testing/detail/guesses.hpp"
#include "fusile/testing/detail/trace.hpp"
#include "fusile/testing/detail/values.hpp"

namespace fusile::detail::checking {

using matching::first_child;
using matching::Index;
using matching::Kind;
using matching::nothing;
using matching::Term;

/// An input, a constant or an attribute, as far as the pattern describes it.
struct Wish {
  bool absent = false;
  bool constant = false;
  bool one_element = false;
  std::optional<double> fill;
  std::int64_t rank = -1;
  std::int64_t dtypes = -1;  ///< A bit for each that is allowed.
  Index shape = nothing;
  Index contents = nothing;  ///< A term that gives integers or text.
  std::vector<Index> slots;
};

/// A guess at a leaf.
struct Leaf {
  DType dtype = DType::none;
  Extents extents;
  std::optional<Tensor> elements;  ///< Of a constant.
};

/// Makes up leaves that fit a pattern's constraints, and remembers the dimensions that it names.
class Leaves {
 public:
  /// A number for each capture; 0 until it is decided.
  using Sizes = std::vector<std::int64_t>;

  Leaves(const matching::Description& pattern, Random& random)
      : sizes(pattern.program->capture_count),
        terms_(pattern.terms),
        random_(&random),
        guess_(random),
        usual_(random.chance(0.85) ? DType::float32
                                   : random.pick(std::array{DType::float64, DType::int32})),
        positive_(random.chance(0.4)) {}

  /// Adds what the term asks for, choosing among its alternatives.
  void read(Index index, Wish& wish) {
    const Term& term = terms_[index];
    switch (term.kind) {
      case Kind::one_of: return read(any_child(index), wish);
      case Kind::negation: return;
      case Kind::absent: wish.absent = true; return;
      case Kind::optional: wish.absent = random_->chance(0.5); break;
      case Kind::capture:
        if (term.slot != nothing) wish.slots.push_back(term.slot);
        break;
      case Kind::rank:
        wish.rank = random_->integer(term.low, std::min(term.high, term.low + 2));
        break;
      case Kind::dtype: wish.dtypes &= term.low; break;
      case Kind::shaped: wish.shape = index; return;
      case Kind::scalar: wish.one_element = true; [[fallthrough]];
      case Kind::near: wish.fill = term.head->number; [[fallthrough]];
      case Kind::constant: wish.constant = true; break;
      case Kind::ints:
      case Kind::ints_of:
      case Kind::axis:
      case Kind::text: wish.contents = index; return;
      default: break;
    }
    for (Index child = first_child(index); child < term.end; child = terms_[child].end) {
      read(child, wish);
    }
  }

  Index any_child(Index index) {
    const auto count = matching::count_terms(terms_, first_child(index), terms_[index].end);
    Index child = first_child(index);
    for (auto skip = random_->bits() % count; skip > 0; --skip) child = terms_[child].end;
    return child;
  }

  /// `others` are the node's operands that are known already, the first one first.
  Leaf guess(const Wish& wish, const OperandSpec& spec, const std::vector<Leaf>& others) {
    const Extents first = others.empty() ? Extents() : others.front().extents;
    if (wish.contents != nothing || (spec.decides_shape && random_->chance(0.9))) {
      Extents values = wish.contents == nothing ? guess_.integers(spec.name, first)
                                                : integers(wish.contents, first);
      if (wish.fill) std::fill(values.begin(), values.end(), static_cast<std::int64_t>(*wish.fill));
      const Extents extents{static_cast<std::int64_t>(values.size())};
      return {DType::int64, extents,
              Tensor(DType::int64, extents, std::vector(values.begin(), values.end()))};
    }
    Leaf leaf{dtype(wish, others), shape(wish, others)};
    if (wish.fill) {
      leaf.elements.emplace(leaf.dtype, leaf.extents,
                            std::vector(element_count(leaf.extents), *wish.fill));
    } else if (wish.constant || (!others.empty() && random_->chance(0.3))) {
      const bool positive = spec.name.ends_with("var") || spec.name.ends_with("_scale");
      leaf.elements = ordinary_tensor(*random_, leaf.dtype, leaf.extents, positive || positive_);
    }
    return leaf;
  }

  std::optional<Attribute> guess(const Wish& wish, const AttributeSpec& spec,
                                 const Extents& first) {
    if (wish.absent) return std::nullopt;
    if (wish.contents != nothing) {
      if (spec.kind == AttributeKind::text) return std::string(terms_[wish.contents].head->text);
      const Extents values = integers(wish.contents, first);
      return spec.kind == AttributeKind::integer && !values.empty() ? Attribute(values.front())
                                                                    : Attribute(values);
    }
    std::optional<Attribute> attribute = guess_.attribute(spec, first);
    if (!wish.fill) return attribute;
    if (spec.kind == AttributeKind::real) return static_cast<float>(*wish.fill);
    const auto fill = static_cast<std::int64_t>(*wish.fill);
    if (spec.kind == AttributeKind::integer) return fill;
    return Extents(guess_.integers(spec.name, first).size(), fill);
  }

  std::int64_t size_of_name(Index index) {
    const Term& term = terms_[index];
    if (term.kind == Kind::dim_number) return term.low;
    if (term.kind == Kind::dim_any) return guess_.extent();
    if (term.kind == Kind::dim_name) {
      if (sizes[term.slot] == 0) sizes[term.slot] = random_->integer(1, 3);
      return sizes[term.slot];
    }
    if (term.kind == Kind::dim_group) {
      std::int64_t product = 1;
      for (Index name = first_child(index); name < term.end; ++name) product *= size_of_name(name);
      return product;
    }
    const std::int64_t left = size_of_name(first_child(index));
    const std::int64_t right = size_of_name(terms_[index + 1].end);
    if (term.kind == Kind::dim_product) return left * right;
    if (term.kind == Kind::dim_quotient) return right == 0 ? 0 : left / right;
    return term.kind == Kind::dim_sum ? left + right : left - right;
  }

  Sizes sizes;

 private:
  DType dtype(const Wish& wish, const std::vector<Leaf>& others) {
    DType type = others.empty() || random_->chance(0.4) ? usual_ : random_->pick(others).dtype;
    if (random_->chance(others.empty() ? 0.1 : 0.2)) {
      type = random_->pick(std::array{DType::boolean, DType::boolean, DType::int8, DType::uint8,
                                      DType::int32, DType::int64, DType::float32});
    }
    for (int tries = 0; ((wish.dtypes >> static_cast<int>(type)) & 1) == 0 && tries < 99; ++tries) {
      type = tries == 0 ? DType::float32 : static_cast<DType>(random_->integer(1, 13));
    }
    return type;
  }

  Extents shape(const Wish& wish, const std::vector<Leaf>& others) {
    Extents extents =
        others.empty() ? guess_.fresh_shape() : guess_.shape_beside(random_->pick(others).extents);
    if (wish.one_element) {
      extents.assign(random_->chance(0.7) ? 0 : extents.size(), 1);
    }
    if (wish.rank >= 0 && static_cast<std::int64_t>(extents.size()) != wish.rank) {
      extents = wish.one_element ? Extents(wish.rank, 1) : guess_.fresh_shape(wish.rank);
    }
    return wish.shape == nothing ? extents : listed(wish.shape, extents);
  }

  Extents integers(Index index, const Extents& first) {
    const Term& term = terms_[index];
    if (term.kind == Kind::ints_of) return listed(index, guess_.reshaped(first));
    if (term.kind != Kind::axis) return {term.head->integers.begin(), term.head->integers.end()};
    const auto rank = static_cast<std::int64_t>(first.size());
    return Extents(1, term.low + (random_->chance(0.5) ? 0 : term.low < 0 ? rank : -rank));
  }

  /// What a list of dimensions says, with `model` filling in for whatever it leaves open.
  Extents listed(Index list, const Extents& model) {
    const std::size_t count = matching::count_terms(terms_, first_child(list), terms_[list].end);
    Extents extents;
    for (Index item = first_child(list); item < terms_[list].end; item = terms_[item].end) {
      const Term& term = terms_[item];
      if (term.kind == Kind::dim_ellipsis) {
        for (std::size_t more = count - 1; more < model.size(); ++more) {
          extents.push_back(model[extents.size()]);
        }
        continue;
      }
      const bool open = term.kind == Kind::dim_name && sizes[term.slot] == 0;
      if (open && extents.size() < model.size()) sizes[term.slot] = model[extents.size()];
      extents.push_back(std::max<std::int64_t>(size_of_name(item), 0));
    }
    return extents;
  }

  const Term* terms_;
  Random* random_;
  Guesses guess_;
  DType usual_;
  bool positive_;
};

}  // namespace fusile::detail::checking
