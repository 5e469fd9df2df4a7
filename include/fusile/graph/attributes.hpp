#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "fusile/graph/op_schema.hpp"
#include "fusile/graph/tensor.hpp"

namespace fusile {

class Graph;

/// One attribute's value.
class Attribute {
 public:
  /// In the order of `AttributeKind`.
  using Value = std::variant<std::int64_t, double, std::string, Extents, std::vector<double>,
                             Tensor, std::shared_ptr<const Graph>>;

  Attribute(std::integral auto value) : value_(static_cast<std::int64_t>(value)) {}
  Attribute(std::floating_point auto value) : value_(static_cast<double>(value)) {}
  Attribute(const char* text) : value_(std::string(text)) {}
  Attribute(std::string text) : value_(std::move(text)) {}
  Attribute(std::initializer_list<std::int64_t> values) : value_(Extents(values)) {}
  Attribute(Extents values) : value_(std::move(values)) {}
  Attribute(std::vector<double> values) : value_(std::move(values)) {}
  Attribute(Tensor tensor) : value_(std::move(tensor)) {}
  Attribute(std::shared_ptr<const Graph> graph) : value_(std::move(graph)) {}

  [[nodiscard]] AttributeKind kind() const { return static_cast<AttributeKind>(value_.index()); }
  [[nodiscard]] const Value& value() const { return value_; }

  /// Reals are compared by their bits, as a tensor's elements are: 0 and -0 give different results.
  friend bool operator==(const Attribute& a, const Attribute& b) {
    const std::span<const std::byte> bits = a.bits_of_reals();
    if (bits.empty() || a.kind() != b.kind()) return a.value_ == b.value_;
    const std::span<const std::byte> others = b.bits_of_reals();
    return std::equal(bits.begin(), bits.end(), others.begin(), others.end());
  }

 private:
  [[nodiscard]] std::span<const std::byte> bits_of_reals() const {
    if (const auto* one = std::get_if<double>(&value_)) return std::as_bytes(std::span(one, 1));
    const auto* list = std::get_if<std::vector<double>>(&value_);
    return std::as_bytes(list != nullptr ? std::span(*list) : std::span<const double>());
  }

  Value value_;
};

/// A node's attributes, sorted by name. A getter throws if the name is absent or of another kind.
class Attributes {
 public:
  using Entry = std::pair<std::string, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries) {
    for (const auto& [name, value] : entries) set(name, value);
  }

  /// As `set` of each entry in turn, but quick however many there are.
  static Attributes from(std::vector<Entry> entries) {
    std::vector<std::pair<std::string_view, Entry*>> order;
    order.reserve(entries.size());
    for (Entry& entry : entries) order.emplace_back(entry.first, &entry);
    std::sort(order.begin(), order.end());
    Attributes sorted;
    for (const auto& [name, entry] : order) sorted.set(name, std::move(entry->second));
    return sorted;
  }

  [[gnu::noinline]] void set(std::string_view name, Attribute value) {
    const auto place = entries_.begin() + place_of(name);
    if (place != entries_.end() && place->first == name) {
      place->second = std::move(value);
    } else {
      entries_.insert(place, Entry(name, std::move(value)));
    }
  }

  void erase(std::string_view name) {
    std::erase_if(entries_, [&](const Entry& entry) { return entry.first == name; });
  }

  [[nodiscard]] const Attribute* find(std::string_view name) const {
    // Among a node's few, comparing lengths first beats halving.
    constexpr std::size_t few = 16;
    if (entries_.size() > few) {
      const auto place = entries_.begin() + place_of(name);
      return place != entries_.end() && place->first == name ? &place->second : nullptr;
    }
    for (const Entry& entry : entries_) {
      if (entry.first == name) return &entry.second;
    }
    return nullptr;
  }

  [[nodiscard]] bool contains(std::string_view name) const { return find(name) != nullptr; }

  [[nodiscard]] std::int64_t integer(std::string_view name) const {
    return get<AttributeKind::integer>(name);
  }
  [[nodiscard]] double real(std::string_view name) const { return get<AttributeKind::real>(name); }
  [[nodiscard]] const std::string& text(std::string_view name) const {
    return get<AttributeKind::text>(name);
  }
  [[nodiscard]] const Extents& integers(std::string_view name) const {
    return get<AttributeKind::integers>(name);
  }
  [[nodiscard]] const std::vector<double>& reals(std::string_view name) const {
    return get<AttributeKind::reals>(name);
  }
  [[nodiscard]] const Tensor& tensor(std::string_view name) const {
    return get<AttributeKind::tensor>(name);
  }
  [[nodiscard]] const Graph& graph(std::string_view name) const {
    return *get<AttributeKind::graph>(name);
  }

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] auto begin() const { return entries_.begin(); }
  [[nodiscard]] auto end() const { return entries_.end(); }

  friend bool operator==(const Attributes&, const Attributes&) = default;

 private:
  /// Where `name` is, or belongs.
  [[nodiscard, gnu::noinline]] std::ptrdiff_t place_of(std::string_view name) const {
    const auto precedes = [&](const Entry& entry) { return entry.first < name; };
    return std::partition_point(entries_.begin(), entries_.end(), precedes) - entries_.begin();
  }

  template <AttributeKind Kind, std::size_t Index = static_cast<std::size_t>(Kind)>
  [[nodiscard]] const std::variant_alternative_t<Index, Attribute::Value>& get(
      std::string_view name) const {
    const Attribute* found = find(name);
    if (found == nullptr || found->kind() != Kind) {
      detail::fail(ErrorKind::bad_graph, "attribute ", name, " must be given, as ", Kind);
    }
    return std::get<Index>(found->value());
  }

  std::vector<Entry> entries_;
};

}  // namespace fusile
