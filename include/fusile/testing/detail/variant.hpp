#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "fusile/testing/detail/guesses.hpp"
#include "fusile/testing/detail/trace.hpp"
#include "fusile/testing/detail/values.hpp"

namespace fusile::detail::checking {

/// Copies a graph with one thing changed: an attribute, a constant, an extent, a rank or an element
/// type. A rule whose guard only an example passes is thus tried around that example too.
class Variant {
 public:
  /// Throws an `Error` if the change that it draws does not suit the graph.
  static Graph of(const Graph& graph, Random& random) {
    Variant variant(graph, random);
    if (variant.leaves_.empty()) stuck();
    switch (random.integer(0, 9)) {
      case 0:
      case 1:
      case 2: variant.change_attribute(); break;
      case 3:
      case 4: variant.change_constant(); break;
      case 5:
      case 6:
      case 7: variant.change_extent(); break;
      case 8: variant.change_rank(); break;
      default: variant.change_dtype();
    }
    return variant.build();
  }

 private:
  /// An input or a constant.
  struct Source {
    ValueId value;
    TensorType type;
    Tensor elements;  ///< Of a constant. They repeat to fill `type`.
    bool decides_shape = false;
  };

  Variant(const Graph& graph, Random& random)
      : graph_(&graph), random_(&random), nodes_(graph.sorted_nodes()) {
    for (const ValueId input : graph.inputs()) leaves_.push_back({input, graph.type(input), {}});
    for (const NodeId node : nodes_) {
      for (std::size_t at = 0; at < graph.operand_count(node); ++at) {
        const ValueId value = graph.operand(node, at);
        if (value == ValueId::none) continue;
        if (graph.is_constant(value) && find(value) == nullptr) {
          leaves_.push_back({value, graph.type(value), graph.constant(value)->evaluate()});
        }
        if (Source* leaf = find(value)) {
          leaf->decides_shape = leaf->decides_shape || graph.op(node).operand(at).decides_shape;
        }
      }
    }
  }

  Source* find(ValueId value) {
    const auto is_it = [&](const Source& leaf) { return leaf.value == value; };
    const auto found = std::find_if(leaves_.begin(), leaves_.end(), is_it);
    return found == leaves_.end() ? nullptr : &*found;
  }

  Source& any_leaf(const auto& suits) {
    std::vector<Source*> fitting;
    for (Source& leaf : leaves_) {
      if (suits(leaf)) fitting.push_back(&leaf);
    }
    if (fitting.empty()) stuck();
    return *random_->pick(fitting);
  }

  void nudge(auto& integers) {
    if (integers.empty()) stuck();
    std::int64_t& x = integers[random_->bits() % integers.size()];
    x = random_->chance(0.5) ? random_->integer(-2, 4)
                             : std::clamp<std::int64_t>(x, -1000, 1000) + random_->integer(-1, 1);
  }

  void change_attribute() {
    std::vector<std::pair<NodeId, const AttributeSpec*>> all;
    for (const NodeId node : nodes_) {
      for (const AttributeSpec& spec : graph_->op(node).attributes) all.emplace_back(node, &spec);
    }
    if (all.empty()) stuck();
    const auto [node, spec] = random_->pick(all);
    changed_node_ = node;
    attributes_ = graph_->attributes(node);
    const ValueId first = graph_->operand(node, 0);
    if (spec->kind == AttributeKind::real) {
      attributes_.set(spec->name, HardValues(*random_, no_landmarks_, false).moderate());
    } else if (spec->kind == AttributeKind::integers && attributes_.contains(spec->name) &&
               random_->chance(0.5)) {
      Extents integers = attributes_.integers(spec->name);
      nudge(integers);
      attributes_.set(spec->name, integers);
    } else if (const auto guess = Guesses(*random_).attribute(
                   *spec,
                   first == ValueId::none ? Extents() : concrete(graph_->type(first).shape))) {
      attributes_.set(spec->name, *guess);
    } else {
      attributes_.erase(spec->name);
    }
    if (attributes_ == graph_->attributes(node)) stuck();
  }

  void change_constant() {
    Source& leaf = any_leaf([](const Source& one) {
      return one.elements.dtype() != DType::none && one.elements.size() != 0 &&
             !(one.decides_shape && is_float(one.type.dtype));
    });
    const Extents extents = leaf.elements.extents();
    HardValues hard(*random_, no_landmarks_, false);
    if (is_float(leaf.type.dtype)) {
      std::vector<double> reals = leaf.elements.values<double>();
      if (random_->chance(0.3)) {
        std::fill(reals.begin(), reals.end(), hard.moderate());
      } else {
        for (double& x : reals) x = reals.size() == 1 || random_->chance(0.5) ? hard.moderate() : x;
      }
      leaf.elements = Tensor(leaf.type.dtype, extents, reals);
    } else if (leaf.decides_shape || random_->chance(0.5)) {
      std::vector<std::int64_t> integers = leaf.elements.values<std::int64_t>();
      nudge(integers);
      leaf.elements = Tensor(leaf.type.dtype, extents, integers);
    } else {
      leaf.elements = hard.tensor(leaf.type.dtype, extents);
    }
  }

  /// Of one axis, or of all that have it, since most operators want some extents to agree.
  void change_extent() {
    Shape& shape = any_leaf([](const Source& one) {
                     return !one.decides_shape && one.type.rank() != 0;
                   }).type.shape;
    Dim& chosen = shape[random_->bits() % shape.size()];
    const Dim from = chosen;
    const std::int64_t to =
        random_->chance(0.7) ? random_->pick(std::array{1, 1, 2, 3, 4, 5, 6, 7, 8})
                             : random_->pick(std::array{9, 12, 16, 17, 32, 33, 64, 65, 130, 257});
    if (from == to) stuck();
    chosen = to;
    if (random_->chance(0.4)) return;
    for (Source& leaf : leaves_) {
      if (!leaf.decides_shape) {
        std::replace(leaf.type.shape.begin(), leaf.type.shape.end(), from, Dim(to));
      } else if (leaf.elements.dtype() == DType::int64 && from.is_static()) {
        std::vector<std::int64_t> integers = leaf.elements.values<std::int64_t>();
        std::replace(integers.begin(), integers.end(), from.value(), to);
        leaf.elements = Tensor(DType::int64, leaf.elements.extents(), integers);
      }
    }
  }

  void change_rank() {
    const Source& chosen = any_leaf([](const Source& one) { return !one.decides_shape; });
    const Shape from = chosen.type.shape;
    Shape to = from;
    const auto place = random_->integer(0, std::ssize(to));
    if (place < std::ssize(to) && random_->chance(0.4)) {
      to.erase(to.begin() + place);
    } else {
      to.insert(to.begin() + (random_->chance(0.5) ? 0 : place), random_->integer(1, 3));
    }
    const bool everywhere = random_->chance(0.5);
    for (Source& leaf : leaves_) {
      if (&leaf == &chosen || (everywhere && !leaf.decides_shape && leaf.type.shape == from)) {
        leaf.type.shape = to;
      }
    }
  }

  void change_dtype() {
    const DType from = any_leaf([](const Source& one) { return !one.decides_shape; }).type.dtype;
    const bool to_float = random_->chance(is_float(from) ? 0.6 : 0.2);
    const auto to = static_cast<DType>(
        random_->integer(static_cast<int>(to_float ? DType::float32 : DType::int8),
                         static_cast<int>(to_float ? DType::bfloat16 : DType::uint64)));
    if (from == to) stuck();
    for (Source& leaf : leaves_) {
      if (!leaf.decides_shape && leaf.type.dtype == from) leaf.type.dtype = to;
    }
  }

  template <class T>
  static Tensor refilled(const Source& leaf) {
    const std::vector<T> old = leaf.elements.values<T>();
    const Extents extents = to_extents(leaf.type.shape);
    std::vector<T> elements(element_count(extents));
    for (std::size_t at = 0; at < elements.size() && !old.empty(); ++at) {
      elements[at] = old[at % old.size()];
    }
    return {leaf.type.dtype, extents, elements};
  }

  /// Variants of variants must stay quick to run.
  void require_small(const TensorType& type, ValueId original) const {
    const std::int64_t size = element_count(concrete(type.shape));
    const std::int64_t was = element_count(concrete(graph_->type(original).shape));
    if (size > std::max(was, Constant::small_size / 2)) stuck();
    if (size == 0 && was != 0) stuck();
  }

  Graph build() {
    Graph made;
    std::vector<ValueId> copies(graph_->value_limit(), ValueId::none);
    for (const Source& leaf : leaves_) {
      require_small(leaf.type, leaf.value);
      copies[index_of(leaf.value)] =
          graph_->is_input(leaf.value)
              ? made.add_input(graph_->name(leaf.value), leaf.type)
              : made.add_constant(is_float(leaf.elements.dtype()) ? refilled<double>(leaf)
                                                                  : refilled<std::int64_t>(leaf));
    }
    const auto copy_of = [&](ValueId value) {
      if (value == ValueId::none) return value;
      if (const Dims* dims = graph_->dims(value)) return made.add_dims(graph_->type(value), *dims);
      return copies[index_of(value)];
    };
    for (const NodeId node : nodes_) {
      std::vector<ValueId> operands;
      for (const ValueId operand : graph_->operands(node)) operands.push_back(copy_of(operand));
      const NodeId copy =
          made.add_node(graph_->op(node), operands,
                        node == changed_node_ ? attributes_ : graph_->attributes(node),
                        graph_->result_count(node), graph_->name(node));
      for (std::size_t at = 0; at < made.result_count(copy); ++at) {
        require_small(made.type(made.result(copy, at)), graph_->result(node, at));
        copies[index_of(graph_->result(node, at))] = made.result(copy, at);
      }
    }
    for (std::size_t at = 0; at < graph_->output_count(); ++at) {
      made.add_output(graph_->output_name(at), copy_of(graph_->output(at)));
    }
    return made;
  }

  const Graph* graph_;
  Random* random_;
  std::vector<NodeId> nodes_;
  std::vector<Source> leaves_;
  std::vector<double> no_landmarks_;
  NodeId changed_node_ = NodeId::none;
  Attributes attributes_;
};

}  // namespace fusile::detail::checking
