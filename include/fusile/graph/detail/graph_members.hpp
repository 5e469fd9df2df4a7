#pragma once

// The longer member functions of `Graph`. Include "fusile/graph/graph.hpp" instead.
#include <unordered_map>

#include "fusile/graph/graph.hpp"  // NOLINT(misc-header-include-cycle)

// NOLINTBEGIN(misc-definitions-in-headers): they are inline but in the one file that defines them.
namespace fusile {

FUSILE_ENGINE_INLINE Graph::Graph() = default;
FUSILE_ENGINE_INLINE Graph::Graph(const Graph&) = default;
FUSILE_ENGINE_INLINE Graph::Graph(Graph&&) noexcept = default;
FUSILE_ENGINE_INLINE Graph& Graph::operator=(const Graph&) = default;
FUSILE_ENGINE_INLINE Graph& Graph::operator=(Graph&&) noexcept = default;
FUSILE_ENGINE_INLINE Graph::~Graph() = default;

FUSILE_ENGINE_INLINE ValueId Graph::add_input(std::string_view name, const TensorType& type) {
  if (!input_name_hashes_.insert(std::hash<std::string_view>()(name)).second) {
    for (const ValueId input : inputs_) {
      if (this->name(input) == name)
        detail::fail(ErrorKind::bad_graph, "two inputs are named ", detail::printable(name));
    }
  }
  const std::uint32_t type_id = add_type(type);
  return inputs_.emplace_back(
      add_value(NodeId::none, type_id, {Kind::input, nowhere, add_name(name)}));
}

FUSILE_ENGINE_INLINE ValueId Graph::add_input(std::string_view name, const TensorType& type,
                                              Constant fallback) {
  const ValueId input = add_input(name, type);
  sources_.back().payload = keep(constants_, std::move(fallback));
  return input;
}

FUSILE_ENGINE_INLINE ValueId Graph::add_constant(Constant constant, std::string_view name) {
  const std::uint32_t type = add_type(constant.type());
  return add_value(NodeId::none, type,
                   {Kind::constant, keep(constants_, std::move(constant)), add_name(name)});
}

FUSILE_ENGINE_INLINE ValueId Graph::add_dims(const TensorType& type, Dims dims) {
  return add_value(NodeId::none, add_type(type), {Kind::dims, keep(dims_, std::move(dims)), 0});
}

FUSILE_ENGINE_INLINE NodeId Graph::add_node(const OpInfo& op, std::span<const ValueId> operands,
                                            Attributes attributes, std::size_t result_count,
                                            std::string_view name) {
  while (!operands.empty() && operands.back() == ValueId::none)
    operands = operands.first(operands.size() - 1);
  const auto node = static_cast<NodeId>(nodes_.size());
  SmallVector<std::uint32_t, 2> types;
  const auto blamed = [&] {
    return name.empty() ? detail::join_text(op.key.name, '#', index_of(node))
                        : detail::printable(name);
  };
  detail::blaming(blamed, [&] {
    if (result_count > 0xffff) detail::fail(ErrorKind::unsupported, "more than 65535 results");
    const auto known = facts(operands);
    for (const TensorType& type :
         detail::infer_node(op, {known.data(), known.size()}, attributes, result_count)) {
      // Often the result is like the first operand, which saves checking and hashing its type.
      const bool familiar = !known.empty() && known[0].type != nullptr && *known[0].type == type;
      types.push_back(familiar ? at(operands[0]).type : add_type(type));
    }
  });

  // `operands` may point into this graph.
  std::vector<ValueId> copy;
  if (operands_.size() + operands.size() > operands_.capacity()) {
    copy.assign(operands.begin(), operands.end());
    operands = copy;
  }
  nodes_.push_back({intern(op), static_cast<std::uint16_t>(result_count),
                    static_cast<std::uint32_t>(operands.size()),
                    static_cast<std::uint32_t>(operands_.size()),
                    static_cast<std::uint32_t>(values_.size())});
  const std::uint32_t name_id = add_name(name);
  details_.push_back({add_attributes(std::move(attributes)), name_id,
                      name_id == 0 ? detail::Lineage::none : lineage_.single(name_id)});
  for (std::uint32_t index = 0; index < operands.size(); ++index)
    add_use({node, index}, operands[index]);
  for (const std::uint32_t type : types) add_value(node, type, {Kind::result, nowhere, 0});
  ++live_nodes_;
  return node;
}

FUSILE_ENGINE_INLINE void Graph::add_output(std::string_view name, ValueId value) {
  require(value);
  const Use use{NodeId::none, static_cast<std::uint32_t>(outputs_.size())};
  outputs_.push_back({std::string(name), add_use(use, value)});
}

FUSILE_ENGINE_INLINE std::vector<NodeId> Graph::sorted_nodes() const {
  std::vector<NodeId> order;
  order.reserve(live_nodes_);
  if (in_order_) {
    for (std::size_t id = 0; id < nodes_.size(); ++id) {
      if (nodes_[id].op != OpId::none) order.push_back(static_cast<NodeId>(id));
    }
    return order;
  }
  enum class Mark : std::uint8_t { unseen, open, done };
  std::vector<Mark> marks(nodes_.size(), Mark::unseen);
  std::vector<Use> path;
  const auto enter = [&](NodeId node) {
    if (node == NodeId::none || !contains(node) || marks[index_of(node)] == Mark::done) return;
    if (marks[index_of(node)] == Mark::open) {
      detail::fail_with(Error(ErrorKind::bad_graph, "it depends on its own result", label(node)));
    }
    marks[index_of(node)] = Mark::open;
    path.push_back({node, 0});
  };
  for (std::size_t root = 0; root < nodes_.size(); ++root) {
    const auto first = static_cast<NodeId>(root);
    if (!contains(first) || marks[root] == Mark::done) continue;
    // Most nodes read only earlier ones.
    const auto read = operands(first);
    if (std::all_of(read.begin(), read.end(), [&](ValueId value) {
          return value == ValueId::none || producer(value) == NodeId::none ||
                 producer(value) < first;
        })) {
      marks[root] = Mark::done;
      order.push_back(first);
      continue;
    }
    enter(first);
    while (!path.empty()) {
      const NodeId node = path.back().node;
      if (path.back().index == at(node).operand_count) {
        marks[index_of(node)] = Mark::done;
        order.push_back(node);
        path.pop_back();
      } else if (const ValueId value = operand(node, path.back().index++); value != ValueId::none) {
        enter(producer(value));
      }
    }
  }
  return order;
}

FUSILE_ENGINE_INLINE OpId Graph::intern(const OpInfo& op) {
  // The address is only a shortcut: two libraries may each hold a copy of one operator.
  for (std::size_t id = 0; id < ops_.size(); ++id) {
    if (ops_[id] == &op) return static_cast<OpId>(id);
  }
  for (std::size_t id = 0; id < ops_.size(); ++id) {
    if (ops_[id]->key == op.key) return static_cast<OpId>(id);
  }
  ops_.push_back(&op);
  return static_cast<OpId>(ops_.size() - 1);
}

FUSILE_ENGINE_INLINE std::vector<std::string> Graph::origins(NodeId node) const {
  std::vector<std::string> found;
  std::vector<std::uint32_t> members = lineage_.members(details_[index_of(node)].lineage);
  std::sort(members.begin(), members.end());
  found.reserve(members.size());
  for (const std::uint32_t name : members) found.push_back(names_[name]);
  return found;
}

FUSILE_ENGINE_INLINE SmallVector<OperandFacts, 6> Graph::facts(
    std::span<const ValueId> operands) const {
  SmallVector<OperandFacts, 6> known(operands.size());
  OperandFacts* next = known.data();
  for (const ValueId value : operands) {
    OperandFacts& operand = *next++;
    if (value == ValueId::none) continue;
    require(value);
    operand.type = &type(value);
    if (producer(value) == NodeId::none) operand = {operand.type, constant(value), dims(value)};
  }
  return known;
}

FUSILE_ENGINE_INLINE void Graph::inherit(NodeId node, NodeId replaced) {
  NodeDetails& heir = details_[index_of(node)];
  const NodeDetails& old = details_[index_of(replaced)];
  heir.lineage = lineage_.merged(heir.lineage, old.lineage);
  if (heir.name == 0) heir.name = old.name;
}

FUSILE_ENGINE_INLINE void Graph::redirect(Use use, ValueId value) {
  const std::uint32_t slot =
      use.is_graph_output() ? outputs_[use.index].slot : at(use.node).first_operand + use.index;
  relink(slot, value);
}

FUSILE_ENGINE_INLINE void Graph::replace_all_uses(ValueId from, ValueId to) {
  if (from == to) return;
  while (at(from).first_use != nowhere) relink(at(from).first_use, to);
  if (source(to).name == 0) set_name(to, source(from).name);
}

FUSILE_ENGINE_INLINE void Graph::erase(NodeId node) {
  for (std::size_t index = 0; index < result_count(node); ++index) {
    if (use_count(result(node, index)) != 0) {
      detail::fail_with(
          Error(ErrorKind::bad_argument, "it cannot be erased while it is read", label(node)));
    }
  }
  if (!contains(node)) return;
  NodeRecord& record = nodes_[index_of(node)];
  for (std::uint32_t index = 0; index < record.operand_count; ++index) {
    unlink(record.first_operand + index);
  }
  record.op = OpId::none;
  --live_nodes_;
}

FUSILE_ENGINE_INLINE void Graph::freeze_input(ValueId input, Constant constant) {
  values_[index_of(input)].type = add_type(constant.type());
  unsettle_readers(input);
  ValueSource& frozen = sources_[index_of(input)];
  frozen.kind = Kind::constant;
  frozen.payload = keep(constants_, std::move(constant));
  for (auto place = inputs_.end(); place != inputs_.begin();) {
    if (*--place != input) continue;
    inputs_.erase(place);
    break;
  }
}

FUSILE_ENGINE_INLINE void Graph::substitute(const DimValues& values) {
  const std::unordered_map<std::string_view, std::int64_t> by_name(values.begin(), values.end());
  const auto value_of = [&](const std::string& symbol) {
    const auto found = by_name.find(symbol);
    return found == by_name.end() ? nullptr : &found->second;
  };
  for (NodeDetails& details : details_) details.stale = true;
  for (std::size_t id = 0; id < values_.size(); ++id) {
    // Results wait for `reinfer`, whose errors name the node that the numbers do not suit.
    if (sources_[id].kind == Kind::result) continue;
    if (TensorType type = types_[values_[id].type]; !is_static(type.shape)) {
      for (Dim& dim : type.shape) dim = detail::substitute_by(dim, value_of);
      values_[id].type = add_type(type);
    }
    if (sources_[id].kind != Kind::dims) continue;
    Dims dims = *dims_[sources_[id].payload];
    std::vector<std::int64_t> numbers;
    for (Dim& dim : dims) {
      dim = detail::substitute_by(dim, value_of);
      if (dim.is_static()) numbers.push_back(dim.value());
    }
    if (numbers.size() == dims.size()) {
      const TensorType& type = types_[values_[id].type];
      sources_[id].kind = Kind::constant;
      sources_[id].payload =
          keep(constants_, Constant(Tensor(type.dtype, to_extents(type.shape), numbers)));
    } else {
      sources_[id].payload = keep(dims_, std::move(dims));
    }
  }
}

FUSILE_ENGINE_INLINE void Graph::reinfer(NodeId node) {
  detail::blaming([&] { return label(node); },
                  [&] {
                    Attributes completed = attributes(node);
                    const auto known = facts(operands(node));
                    const TensorTypes types = detail::infer_node(
                        op(node), {known.data(), known.size()}, completed, result_count(node));
                    for (std::size_t index = 0; index < types.size(); ++index) {
                      const ValueId value = result(node, index);
                      const std::uint32_t type_id = add_type(types[index]);
                      if (std::exchange(values_[index_of(value)].type, type_id) != type_id)
                        unsettle_readers(value);
                    }
                    details_[index_of(node)].stale = false;
                    if (completed != attributes(node)) {
                      details_[index_of(node)].attributes = add_attributes(std::move(completed));
                    }
                  });
}

FUSILE_ENGINE_INLINE std::uint32_t Graph::add_attributes(Attributes attributes) {
  if (attributes.empty()) return 0;
  // Models repeat a few layers, so the latest few sets hold most of what there is to share.
  constexpr std::size_t latest = 8;
  for (std::size_t id = attributes_.size() - 1; id > 0 && attributes_.size() - id <= latest; --id) {
    if (*attributes_[id] == attributes) return static_cast<std::uint32_t>(id);
  }
  return keep(attributes_, std::move(attributes));
}

FUSILE_ENGINE_INLINE std::uint32_t Graph::add_name(std::string_view name) {
  if (name.empty()) return 0;
  names_.emplace_back(std::string(name));  // NOLINT(*-use-emplace): `name` may view `names_`.
  return static_cast<std::uint32_t>(names_.size() - 1);
}

FUSILE_ENGINE_INLINE void Graph::set_name(ValueId value, std::uint32_t name) {
  if (is_input(value)) input_name_hashes_.insert(std::hash<std::string_view>()(names_[name]));
  sources_[index_of(value)].name = name;
}

FUSILE_ENGINE_INLINE std::uint32_t Graph::add_type(const TensorType& type) {
  if (type.dtype == DType::none) detail::fail(ErrorKind::bad_graph, "a value has no element type");
  Bytes size = size_of(type.dtype);
  for (std::size_t axis = 0; axis < type.rank(); ++axis) {
    const Dim& dim = type.shape[axis];
    if (dim.is_unknown()) {
      TensorType named = type;
      named.shape[axis] = Dim::symbol(detail::join_text('?', unknown_dims_++));
      return add_type(named);
    }
    if (!dim.is_static()) continue;
    if (dim.value() < 0)
      detail::fail(ErrorKind::bad_graph, "shape ", type.shape, " has a negative extent");
    size = detail::checked_mul(size, std::max<std::int64_t>(dim.value(), 1));
  }
  return types_.intern(type);
}

FUSILE_ENGINE_INLINE ValueId Graph::add_value(NodeId producer, std::uint32_t type,
                                              ValueSource source) {
  values_.push_back({producer, 0, type, nowhere});
  sources_.push_back(source);
  return static_cast<ValueId>(values_.size() - 1);
}

FUSILE_ENGINE_INLINE std::uint32_t Graph::add_use(Use use, ValueId value) {
  const auto slot = static_cast<std::uint32_t>(operands_.size());
  operands_.push_back(ValueId::none);
  links_.push_back({use, nowhere, nowhere});
  link(slot, value);
  return slot;
}

FUSILE_ENGINE_INLINE void Graph::link(std::uint32_t slot, ValueId value) {
  operands_[slot] = value;
  if (value == ValueId::none) return;
  ValueRecord& record = values_[index_of(value)];
  links_[slot].previous = nowhere;
  links_[slot].next = record.first_use;
  if (record.first_use != nowhere) links_[record.first_use].previous = slot;
  record.first_use = slot;
  ++record.use_count;
}

FUSILE_ENGINE_INLINE void Graph::unlink(std::uint32_t slot) {
  if (operands_[slot] == ValueId::none) return;
  ValueRecord& record = values_[index_of(operands_[slot])];
  const Link& old = links_[slot];
  (old.previous == nowhere ? record.first_use : links_[old.previous].next) = old.next;
  if (old.next != nowhere) links_[old.next].previous = old.previous;
  --record.use_count;
}

FUSILE_ENGINE_INLINE void Graph::relink(std::uint32_t slot, ValueId value) {
  const ValueId old = operands_[slot];
  const bool alike = old != ValueId::none && value != ValueId::none &&
                     producer(value) != NodeId::none && at(old).type == at(value).type;
  if (const NodeId reader = links_[slot].use.node; !alike && reader != NodeId::none) {
    details_[index_of(reader)].stale = true;
  }
  unlink(slot);
  link(slot, value);
  // A graph output's reader, `NodeId::none`, comes after every node.
  if (value != ValueId::none && producer(value) != NodeId::none &&
      producer(value) >= links_[slot].use.node) {
    in_order_ = false;
  }
}

FUSILE_ENGINE_INLINE void Graph::unsettle_readers(ValueId value) {
  for (const Use use : uses(value)) {
    if (!use.is_graph_output()) details_[index_of(use.node)].stale = true;
  }
}

FUSILE_ENGINE_INLINE void Graph::require(ValueId value) const {
  if (index_of(value) >= values_.size() ||
      (producer(value) != NodeId::none && !contains(producer(value)))) {
    detail::fail(ErrorKind::bad_argument, "value ", index_of(value), " is not in this graph");
  }
}

}  // namespace fusile
// NOLINTEND(misc-definitions-in-headers)
