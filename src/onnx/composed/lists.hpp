#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "fusile/graph/graph.hpp"

namespace fusile::detail::composed {

/// A sequence whose elements are known values of one graph.
struct List {
  std::vector<ValueId> items;
  /// For one that a Loop carries, its position among the body's inputs. What earlier steps have
  /// appended then comes before `items`, and is not at hand.
  std::optional<std::size_t> carried;
};

/// Each list stands in its graph as an empty constant, so that names find it as they find a tensor.
class Lists {
 public:
  ValueId add(Graph& graph, List list) {
    // Each insertion copies its list.
    constexpr std::size_t most_items = 1 << 24;
    items_ += list.items.size();
    if (items_ > most_items)
      fail(ErrorKind::unsupported, "its sequences hold more than ", most_items, " elements in all");
    const Constant marker = Tensor(DType::boolean, {0});
    lists_.emplace(marker.identity(), std::pair(marker, std::move(list)));
    return graph.add_constant(marker);
  }

  /// Null for a tensor.
  [[nodiscard]] const List* find(const Graph& graph, ValueId value) const {
    const Constant* marker = value == ValueId::none ? nullptr : graph.constant(value);
    const auto found = marker == nullptr ? lists_.end() : lists_.find(marker->identity());
    return found == lists_.end() ? nullptr : &found->second.second;
  }

 private:
  std::map<const void*, std::pair<Constant, List>> lists_;
  std::size_t items_ = 0;
};

}  // namespace fusile::detail::composed
