#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "fusile/graph/detail/lineage.hpp"
#include "fusile/graph/detail/node_checks.hpp"
#include "fusile/graph/detail/precompiled.hpp"
#include "fusile/graph/detail/roomy_vector.hpp"
#include "fusile/graph/detail/type_table.hpp"
#include "fusile/graph/ids.hpp"
#include "fusile/graph/op_info.hpp"

namespace fusile {
namespace detail {
class FoldBudget;
struct PlannedFor;
}  // namespace detail

/// A dataflow graph of operators on tensors, in which every value always has a checked type.
///
/// A value is a graph input, a constant, a list of symbolic `Dims`, or a node's result. One use
/// list holds all its readers, graph outputs included. A nested graph is closed: whatever it reads
/// from outside is an ordinary operand of its node.
///
/// Copies are independent, and share their weights. Adding a node invalidates spans and ranges, but
/// not ids or references to types and attributes.
class Graph {
 public:
  class Uses;
  using Node = NodeId;
  using Value = ValueId;

  Graph();
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(const Graph& other);
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  // Building.

  ValueId add_input(std::string_view name, const TensorType& type);
  /// An input that the caller may leave out.
  ValueId add_input(std::string_view name, const TensorType& type, Constant fallback);
  ValueId add_constant(Constant constant, std::string_view name = {});
  /// An integer scalar or vector whose elements are symbolic.
  ValueId add_dims(const TensorType& type, Dims dims);
  /// Checks the node, completes its attributes and infers its results. An absent optional operand
  /// is `ValueId::none`. A node with a name is its own origin.
  NodeId add_node(const OpInfo& op, std::span<const ValueId> operands, Attributes attributes = {},
                  std::size_t result_count = 1, std::string_view name = {});
  void add_output(std::string_view name, ValueId value);
  /// `add_node` as `EditableGraph` spells it. Order follows from the operands, so the last
  /// argument is not needed.
  template <ExecutableOperator Op>
  NodeId insert(std::span<const ValueId> operands, Attributes&& attributes,
                std::size_t result_count, NodeId /*replaced*/) {
    return add_node(op_info<Op>(), operands, std::move(attributes), result_count);
  }

  // The graph as a whole.

  [[nodiscard]] std::span<const ValueId> inputs() const { return inputs_; }
  [[nodiscard]] std::size_t output_count() const { return outputs_.size(); }
  [[nodiscard]] ValueId output(std::size_t index) const { return operands_[outputs_[index].slot]; }
  [[nodiscard]] const std::string& output_name(std::size_t index) const {
    return outputs_[index].name;
  }
  [[nodiscard]] std::size_t node_count() const { return live_nodes_; }
  /// Ids lie below these limits; erased nodes keep theirs.
  [[nodiscard]] std::size_t node_limit() const { return nodes_.size(); }
  [[nodiscard]] std::size_t value_limit() const { return values_.size(); }
  /// The nodes, producers first, and otherwise as they were added. Throws on a cycle.
  [[nodiscard]] std::vector<NodeId> sorted_nodes() const;

  /// The operators that the graph has held, indexed by `OpId`.
  [[nodiscard]] std::span<const OpInfo* const> operators() const { return ops_; }
  OpId intern(const OpInfo& op);

  /// Facts of the file that the graph came from, which a writer carries over.
  [[nodiscard]] const Attributes& metadata() const { return metadata_; }
  [[nodiscard]] Attributes& metadata() { return metadata_; }

  /// Null until the graph is fitted to a chip. Guards read it through legalize/planned_for.hpp.
  [[nodiscard]] const detail::PlannedFor* planned_for() const { return planned_for_.get(); }
  void plan_for(std::shared_ptr<const detail::PlannedFor> chip) { planned_for_ = std::move(chip); }

  // Nodes.

  /// False once the node is erased.
  [[nodiscard]] bool contains(NodeId node) const { return op_id(node) != OpId::none; }
  [[nodiscard]] OpId op_id(NodeId node) const { return at(node).op; }
  [[nodiscard]] const OpInfo& op(NodeId node) const { return *ops_[index_of(op_id(node))]; }
  template <Operator Op>
  [[nodiscard]] bool is(NodeId node) const {
    return node != NodeId::none && op(node).key == schema_of<Op>.key;
  }
  /// Without trailing absent operands.
  [[nodiscard]] std::span<const ValueId> operands(NodeId node) const {
    return {operands_.data() + at(node).first_operand, at(node).operand_count};
  }
  [[nodiscard]] std::size_t operand_count(NodeId node) const { return at(node).operand_count; }
  /// `ValueId::none` if the operand is absent.
  [[nodiscard]] ValueId operand(NodeId node, std::size_t index) const {
    return index < at(node).operand_count ? operands(node)[index] : ValueId::none;
  }
  [[nodiscard]] std::size_t result_count(NodeId node) const { return at(node).result_count; }
  [[nodiscard]] ValueId result(NodeId node, std::size_t index = 0) const {
    return static_cast<ValueId>(at(node).first_result + index);
  }
  [[nodiscard]] const Attributes& attributes(NodeId node) const {
    return *attributes_[details_[index_of(node)].attributes];
  }
  [[nodiscard]] std::string_view name(NodeId node) const {
    return names_[details_[index_of(node)].name];
  }
  /// For messages: the name, or else the operator and id.
  [[nodiscard]] std::string label(NodeId node) const {
    return name(node).empty() ? detail::join_text(op(node).key.name, '#', index_of(node))
                              : detail::printable(name(node));
  }
  /// The names of the original nodes that this one stands for, in the order they were added.
  [[nodiscard]] std::vector<std::string> origins(NodeId node) const;
  /// With the node's attributes and result count, these make its `Signature`.
  [[nodiscard]] SmallVector<OperandFacts, 6> facts(std::span<const ValueId> operands) const;

  // Values.

  [[nodiscard]] const TensorType& type(ValueId value) const { return types_[at(value).type]; }
  /// `NodeId::none` unless the value is a node's result.
  [[nodiscard]] NodeId producer(ValueId value) const { return at(value).producer; }
  [[nodiscard]] std::size_t result_index(ValueId value) const {
    return index_of(value) - at(producer(value)).first_result;
  }
  [[nodiscard]] bool is_input(ValueId value) const { return source(value).kind == Kind::input; }
  [[nodiscard]] bool is_constant(ValueId value) const {
    return source(value).kind == Kind::constant;
  }
  /// Null unless the value is a constant. An input's fallback is not one.
  [[nodiscard]] const Constant* constant(ValueId value) const {
    return payload(value, Kind::constant, constants_);
  }
  [[nodiscard]] const Constant* fallback(ValueId input) const {
    return payload(input, Kind::input, constants_);
  }
  [[nodiscard]] const Dims* dims(ValueId value) const { return payload(value, Kind::dims, dims_); }
  [[nodiscard]] std::string_view name(ValueId value) const { return names_[source(value).name]; }
  [[nodiscard]] std::size_t use_count(ValueId value) const { return at(value).use_count; }
  /// The latest first.
  [[nodiscard]] Uses uses(ValueId value) const;
  [[nodiscard]] bool has_one_use(ValueId value) const { return use_count(value) == 1; }
  /// Calls `visit(node)` for each use, with `NodeId::none` for a graph output.
  void for_each_reader(ValueId value, const auto& visit) const {
    for (std::uint32_t slot = at(value).first_use; slot != nowhere; slot = links_[slot].next) {
      visit(links_[slot].use.node);
    }
  }

  // Editing. None of these checks for cycles, or infers types again unless it says so.

  void rename(ValueId value, std::string_view name) { set_name(value, add_name(name)); }
  void rename(NodeId node, std::string_view name) {
    details_[index_of(node)].name = add_name(name);
  }
  /// Adds the origins of `replaced` to those of `node`, and gives `node` its name if it has none.
  void inherit(NodeId node, NodeId replaced);
  void redirect(Use use, ValueId value);
  /// `to` also takes the name of `from`, if it has none.
  void replace_all_uses(ValueId from, ValueId to);
  /// @pre nothing reads the node's results
  void erase(NodeId node);
  /// Turns an input into a constant, and takes it off the list of inputs.
  void freeze_input(ValueId input, Constant constant);
  /// Puts numbers for symbols in every type and list of dimensions.
  void substitute(const DimValues& values);
  /// Infers the node's results again, from what is now known of its operands.
  void reinfer(NodeId node);
  /// Whether more may be known of its operands than when its results were inferred.
  [[nodiscard]] bool is_stale(NodeId node) const { return details_[index_of(node)].stale; }

 private:
  friend class detail::FoldBudget;

  static constexpr std::uint32_t nowhere = 0xffffffff;
  enum class Kind : std::uint8_t { result, input, constant, dims };

  // What matching reads is kept apart from the rest, so that it stays in cache.
  struct NodeRecord {
    OpId op;
    std::uint16_t result_count;
    std::uint32_t operand_count;
    std::uint32_t first_operand;
    std::uint32_t first_result;
  };
  struct NodeDetails {
    std::uint32_t attributes;
    std::uint32_t name;
    std::uint32_t lineage;
    bool stale = false;
  };
  struct ValueRecord {
    NodeId producer;
    std::uint32_t use_count;
    std::uint32_t type;
    std::uint32_t first_use;
  };
  struct ValueSource {
    Kind kind;
    std::uint32_t payload;
    std::uint32_t name;
  };
  /// Parallel to `operands_`: a doubly linked list through the uses of each value.
  struct Link {
    Use use;
    std::uint32_t previous;
    std::uint32_t next;
  };
  struct Output {
    std::string name;
    std::uint32_t slot;
  };

  [[nodiscard]] const NodeRecord& at(NodeId node) const { return nodes_[index_of(node)]; }
  [[nodiscard]] const ValueRecord& at(ValueId value) const { return values_[index_of(value)]; }
  [[nodiscard]] const ValueSource& source(ValueId value) const { return sources_[index_of(value)]; }

  template <class T>
  [[nodiscard]] const T* payload(ValueId value, Kind kind,
                                 const std::vector<std::shared_ptr<const T>>& store) const {
    const ValueSource& found = source(value);
    return found.kind == kind && found.payload != nowhere ? store[found.payload].get() : nullptr;
  }

  template <class T>
  static std::uint32_t keep(std::vector<std::shared_ptr<const T>>& store, T item) {
    store.push_back(std::make_shared<const T>(std::move(item)));
    return static_cast<std::uint32_t>(store.size() - 1);
  }

  std::uint32_t add_attributes(Attributes attributes);
  std::uint32_t add_name(std::string_view name);
  void set_name(ValueId value, std::uint32_t name);
  std::uint32_t add_type(const TensorType& type);
  ValueId add_value(NodeId producer, std::uint32_t type, ValueSource source);
  std::uint32_t add_use(Use use, ValueId value);
  void link(std::uint32_t slot, ValueId value);
  void unlink(std::uint32_t slot);
  void relink(std::uint32_t slot, ValueId value);
  void unsettle_readers(ValueId value);
  void require(ValueId value) const;

  detail::RoomyVector<NodeRecord> nodes_;
  detail::RoomyVector<NodeDetails> details_;
  detail::RoomyVector<ValueRecord> values_;
  detail::RoomyVector<ValueSource> sources_;
  detail::RoomyVector<ValueId> operands_;
  detail::RoomyVector<Link> links_;
  std::vector<ValueId> inputs_;
  /// Of every name that an input has had, so that a new one need not be compared with them all.
  std::unordered_set<std::size_t> input_name_hashes_;
  std::vector<Output> outputs_;
  std::vector<const OpInfo*> ops_;
  std::vector<std::shared_ptr<const Attributes>> attributes_{std::make_shared<const Attributes>()};
  std::vector<std::shared_ptr<const Constant>> constants_;
  std::vector<std::shared_ptr<const Dims>> dims_;
  std::vector<std::string> names_{std::string()};
  detail::TypeTable types_;
  detail::Lineage lineage_;
  Attributes metadata_;
  std::shared_ptr<const detail::PlannedFor> planned_for_;
  double fold_balance_ = 0;
  std::size_t fold_counted_ = 0;
  std::size_t live_nodes_ = 0;
  std::size_t unknown_dims_ = 0;
  bool in_order_ = true;  ///< No node is known to read a later one.
};

class Graph::Uses {
 public:
  class Iterator {
   public:
    using value_type = Use;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    Iterator(const Link* links, std::uint32_t slot) : links_(links), slot_(slot) {}

    Use operator*() const { return links_[slot_].use; }
    Iterator& operator++() {
      slot_ = links_[slot_].next;
      return *this;
    }
    Iterator operator++(int) { return {links_, std::exchange(slot_, links_[slot_].next)}; }
    friend bool operator==(const Iterator& a, const Iterator& b) { return a.slot_ == b.slot_; }

   private:
    const Link* links_ = nullptr;
    std::uint32_t slot_ = nowhere;
  };

  explicit Uses(Iterator first) : first_(first) {}
  [[nodiscard]] Iterator begin() const { return first_; }
  [[nodiscard]] static Iterator end() { return {}; }

 private:
  Iterator first_;
};

inline Graph::Uses Graph::uses(ValueId value) const {
  return Uses({links_.data(), at(value).first_use});
}

}  // namespace fusile

#ifndef FUSILE_PRECOMPILED_ENGINE
#include "fusile/graph/detail/graph_members.hpp"  // IWYU pragma: export
#endif
