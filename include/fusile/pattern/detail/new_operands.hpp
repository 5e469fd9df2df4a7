#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "fusile/pattern/detail/dimensions.hpp"
#include "fusile/pattern/detail/entry.hpp"

// Turns what a term of `replace` stands for into an operand or an attribute.
namespace fusile::detail::matching {

template <MatchableGraph G>
Values<G> values_of(const Bindings<G>& match, Index slot) {
  Values<G> values;
  match.for_each(slot, [&](const Binding<G>* bound) {
    values.push_back(bound == nullptr ? no<typename G::Value>() : bound->value);
  });
  return values;
}

/// For `IntsOf`.
template <MatchableGraph G>
std::optional<Shape> integers_of(const Bindings<G>& match, Index index) {
  const Term& term = match.terms[index];
  Shape integers;
  for (Index item = first_child(index); item < term.end; item = match.terms[item].end) {
    const std::optional<Dim> dim = evaluate_dim(match, item);
    if (!dim) return std::nullopt;
    integers.push_back(*dim);
  }
  return integers;
}

/// The operands of a new node, or a rule's results, as they are gathered.
template <EditableGraph G>
class NewOperands {
 public:
  using Value = typename G::Value;

  NewOperands(Site<G>& site, Values<G>& values) : site_(&site), values_(&values) {}

  template <class T>
  void take(const T& given) {
    if constexpr (std::is_same_v<T, Value> ||
                  (std::convertible_to<T, Value> && !std::is_arithmetic_v<T>)) {
      take_value(given);
    } else if constexpr (std::is_arithmetic_v<T>) {
      numbers_.emplace_back(values_->size(), static_cast<double>(given));
      take_value(no<Value>());
    } else if constexpr (std::is_same_v<T, Shape> || std::is_same_v<T, Extents>) {
      take_value(constants().integers({given.begin(), given.end()}));
    } else if constexpr (std::convertible_to<T, Constant>) {
      take_value(constants().constant(given));
    } else {
      static_assert(
          requires { given.begin(); },
          "fusile: an operand must be a value, a number, a Shape, a Tensor, a Constant "
          "or a range of those");
      for (const auto& element : given) take(element);
    }
  }

  [[nodiscard]] auto taker() {
    return [this](const auto& given) {
      this->take(given);
      return true;
    };
  }

  /// Numbers take the element type of the first other operand, or else of `output`.
  bool finish(Value output) {
    if (!numbers_.empty()) state_numbers(output);
    return true;
  }

 private:
  [[gnu::noinline]] void take_value(Value value) { values_->push_back(value); }

  struct NoConstants {
    [[noreturn]] static Value constant(const auto&... /*anything*/) {
      fail(ErrorKind::bad_rule, "the graph's adapter has no add_constant");
    }
    static Value integers(const Shape& /*values*/) { return constant(); }
    static Value scalar(double /*value*/, DType /*dtype*/) { return constant(); }
  };

  decltype(auto) constants() {
    if constexpr (requires(G& graph, Constant constant) { graph.add_constant(constant); }) {
      return site_->builder();
    } else {
      return NoConstants();
    }
  }

  [[gnu::noinline]] void state_numbers([[maybe_unused]] Value output) {
    DType dtype = DType::float32;
    if constexpr (TypedGraph<G>) {
      // A condition is no guide to the type of what it selects.
      const auto* model =
          std::find_if(values_->data(), values_->data() + values_->size(), [&](Value value) {
            return value != no<Value>() && site_->graph().type(value).dtype != DType::boolean;
          });
      dtype =
          site_->graph().type(model == values_->data() + values_->size() ? output : *model).dtype;
    }
    for (const auto& [place, number] : numbers_)
      (*values_)[place] = constants().scalar(number, dtype);
  }

  Site<G>* site_;
  Values<G>* values_;
  SmallVector<std::pair<std::size_t, double>, 2> numbers_;
};

/// Sets one attribute. Returns false if what it is given does not fit the attribute's kind.
struct AttributeSetter {
  const AttributeSpec* spec;
  Attributes* attributes;

  [[gnu::noinline]] bool operator()(const Attribute& given) const {
    if (given.kind() != spec->kind) return (*this)(Numbers(given));
    attributes->set(spec->name, given);
    return true;
  }
  [[gnu::noinline]] bool operator()(const Numbers& given) const {
    std::optional<Attribute> attribute = as_attribute(given, spec->kind);
    if (attribute) attributes->set(spec->name, std::move(*attribute));
    return attribute.has_value();
  }
  bool operator()(const Attribute* given) const { return given == nullptr || (*this)(*given); }
  bool operator()(const Dim& given) const { return (*this)(Numbers(std::span(&given, 1))); }
  bool operator()(const Shape& given) const {
    return (*this)(Numbers(std::span(given.data(), given.size())));
  }
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_same_v<T, Extents> || std::is_same_v<T, Tensor> ||
             std::is_same_v<T, std::vector<double>>
  bool operator()(const T& given) const {
    return (*this)(Attribute(given));
  }
  template <std::convertible_to<std::string_view> T>
  bool operator()(const T& given) const {
    return (*this)(Attribute(std::string(given)));
  }
  template <class G>
  bool operator()(const pattern::Captured<G>& given) const {
    return given.value() == no<typename G::Value>() ||
           (*this)(numbers_of(given.graph(), given.value()));
  }
};

/// Those of the node that makes the capture which `schema` has too.
template <GraphWithAttributes G>
void copy_attributes(const G& graph, const Binding<G>* bound, const OpSchema& schema,
                     Attributes& attributes) {
  const auto node = bound == nullptr ? no<typename G::Node>() : graph.producer(bound->value);
  if (node == no<typename G::Node>()) return;
  for (const auto& [name, attribute] : graph.attributes(node)) {
    if (schema.find_attribute(name) != nullptr) attributes.set(name, attribute);
  }
}

}  // namespace fusile::detail::matching
