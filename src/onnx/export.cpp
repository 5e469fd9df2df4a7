#include "export.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "../support/unique_names.hpp"
#include "notes.hpp"
#include "survey.hpp"

namespace fusile::detail {
namespace {

using Names = std::vector<std::string>;

/// The nodes of a graph or of a function, as they are written.
struct Block {
  const LoweredGraph& lowered;
  UniqueNames& value_names;  ///< A nested graph must not reuse the names around it.
  std::size_t call = LoweredGraph::top;
  Encoder out;
  std::size_t node_count = 0;
  std::unordered_map<ValueId, std::string> names;
  std::unordered_map<const void*, std::string> constant_names;
  UniqueNames node_names;
  std::set<std::string> domains{""};

  [[nodiscard]] bool is_function() const { return call != LoweredGraph::top; }

  /// A function's names say nothing of the graph, so that like calls can share one body.
  const std::string& name(ValueId value) {
    const auto [entry, is_new] = names.try_emplace(value);
    if (is_new) {
      const std::string_view own = is_function() ? "" : lowered.graph.name(value);
      entry->second = value_names.take(own.empty() ? join_text('t', names.size() - 1)  //
                                                   : std::string(own));
    }
    return entry->second;
  }

  void add_node(std::string_view domain, std::string_view op, std::string_view node_name,
                const Names& inputs, const Names& outputs, const Encoder& more = {}) {
    namespace f = field::node;
    Encoder node;
    for (const std::string& input : inputs) node.text(f::input, input);
    for (const std::string& output : outputs) node.text(f::output, output);
    if (!is_function()) {
      node.text(f::name, node_names.take(std::string(node_name.empty() ? op : node_name)));
    }
    node.text(f::op_type, op).append(more);
    if (!domain.empty()) node.text(f::domain, *domains.emplace(domain).first);
    out.message(is_function() ? field::function::node : field::graph::node, node);
    ++node_count;
  }
};

Encoder start_attribute(std::string_view name, AttributeMessage::Type type) {
  return Encoder()
      .text(field::attribute::name, name)
      .integer(field::attribute::type, static_cast<int>(type));
}

/// Any but a graph.
Encoder encode_attribute(const Attributes& attributes, std::string_view name) {
  namespace f = field::attribute;
  using Type = AttributeMessage::Type;
  switch (attributes.find(name)->kind()) {
    case AttributeKind::integer:
      return start_attribute(name, Type::integer).integer(f::i, attributes.integer(name));
    case AttributeKind::real:
      return start_attribute(name, Type::real).real(f::f, attributes.real(name));
    case AttributeKind::text:
      return start_attribute(name, Type::text).text(f::s, attributes.text(name));
    case AttributeKind::integers: {
      Encoder out = start_attribute(name, Type::integers);
      for (const std::int64_t value : attributes.integers(name)) out.integer(f::ints, value);
      return out;
    }
    case AttributeKind::reals: {
      Encoder out = start_attribute(name, Type::reals);
      for (const double value : attributes.reals(name)) out.real(f::floats, value);
      return out;
    }
    default:
      return start_attribute(name, Type::tensor)
          .text(f::t, whole_tensor("", attributes.tensor(name)));
  }
}

/// A `ValueInfoProto`. Inputs and outputs keep the names that their file gave their dimensions.
Encoder describe_value(const Attributes& facts, const NoteReader& notes, Noted kind,
                       const TensorType& type, std::string_view name) {
  Encoder shape;
  for (std::size_t axis = 0; axis < type.rank(); ++axis) {
    const Dim& dim = type.shape[axis];
    const std::string key = join_text("output_dim.", axis, '.', name);
    Encoder out;
    if (kind == Noted::output && facts.contains(key)) {
      out.text(field::shape::dim_param, facts.text(key));
    } else if (dim.is_static()) {
      out.integer(field::shape::dim_value, dim.value());
    } else if (const auto symbol = dim.symbol_name(); symbol && !symbol->starts_with('?')) {
      const std::string alias = join_text("dim_name.", *symbol);
      out.text(field::shape::dim_param, facts.contains(alias) ? facts.text(alias) : *symbol);
    }
    shape.message(field::shape::dim, out);
  }
  Encoder tensor;
  tensor.integer(field::tensor_type::elem_type, onnx_code(type.dtype))
      .message(field::tensor_type::shape, shape);
  Encoder info;
  info.text(field::value_info::name, name)
      .message(field::value_info::type, Encoder().message(field::type::tensor_type, tensor))
      .append(notes.of(kind, name));
  if (const std::string key = join_text("doc_string.", name);
      kind != Noted::value && facts.contains(key)) {
    info.text(field::value_info::doc_string, facts.text(key));
  }
  return info;
}

class Exporter {
 public:
  Exporter(const Attributes& metadata, int opset, WeightWriter& weights)
      : metadata_(metadata), notes_(metadata), opset_(opset), weights_(weights) {
    result_.opsets[""] = opset;
  }

  ExportedGraph run(const LoweredGraph& lowered) {
    const Graph& graph = lowered.graph;
    UniqueNames value_names;
    Block block{lowered, value_names};
    outermost_ = &block;
    for (const ValueId input : graph.inputs()) {
      if (graph.name(input).empty()) fail(ErrorKind::bad_graph, "an input has no name");
      add_input(block, input);
    }
    Names outputs;
    std::unordered_map<std::string_view, ValueId> owners;
    for (const ValueId input : graph.inputs()) owners.emplace(graph.name(input), input);
    for (std::size_t index = 0; index < graph.output_count(); ++index) {
      const std::string& name = outputs.emplace_back(graph.output_name(index));
      const auto owner = owners.emplace(graph.output_name(index), graph.output(index)).first;
      if (name.empty() || owner->second != graph.output(index)) {
        fail(ErrorKind::bad_graph, "output ", index, " needs a name of its own");
      }
      value_names.reserve(name);
    }
    add_nodes_and_outputs(block, outputs);
    result_.graph = std::move(block.out);
    result_.nodes = block.node_count;
    return std::move(result_);
  }

 private:
  void add_input(Block& block, ValueId input) {
    const Graph& graph = block.lowered.graph;
    const std::string& name = block.name(input);
    block.out.message(field::graph::input,
                      describe_value(metadata_, notes_, Noted::input, graph.type(input), name));
    if (const Constant* fallback = graph.fallback(input)) add_initializer(block, name, *fallback);
  }

  void add_initializer(Block& block, std::string_view name, const Constant& constant) {
    block.out.text(field::graph::initializer,
                   weights_.encode(name, constant).append(notes_.of(Noted::initializer, name)));
  }

  void add_nodes_and_outputs(Block& block, const Names& outputs) {
    const Graph& graph = block.lowered.graph;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const ValueId value = graph.output(index);
      if (graph.producer(value) != NodeId::none) block.names.try_emplace(value, outputs[index]);
    }
    add_steps(block, graph.sorted_nodes());
    std::unordered_set<std::string_view> written;
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      const ValueId value = graph.output(index);
      const std::string& name = outputs[index];
      const std::string source = read(block, value);
      if (written.insert(name).second && source != name) {
        block.add_node("", "Identity", "", {source}, {name});
      }
      block.out.message(field::graph::output,
                        describe_value(metadata_, notes_, Noted::output, graph.type(value), name));
    }
  }

  /// Whether a constant is part of what a function does, rather than a weight that it is passed.
  [[nodiscard]] bool belongs_in_function(const Graph& graph, ValueId value) const {
    const Constant* constant = graph.constant(value);
    // Before opset 9, Constant made only floats.
    if (constant == nullptr || opset_ < 9) return false;
    return constant->size() <= (is_float(constant->dtype()) ? 1 : 16);
  }

  /// The name of an operand. A constant is written when it is first read.
  std::string read(Block& block, ValueId value) {
    if (value == ValueId::none) return {};
    const Constant* constant = block.lowered.graph.constant(value);
    if (constant == nullptr || block.names.contains(value)) return block.name(value);
    const auto [entry, is_new] = block.constant_names.try_emplace(constant->identity());
    if (!is_new) return entry->second;
    const std::string& name = entry->second = block.name(value);
    // Shapes and axes stay in a body, where its inference finds them.
    const bool is_weight =
        constant->size() > (is_float(constant->dtype()) ? 16 : Constant::small_size);
    if (is_weight && !block.is_function() && !outermost_->lowered.bodies.empty())
      return block.names[value] = entry->second = shared_weight(name, *constant);
    if (block.is_function()) {
      const Encoder attribute = encode_attribute({{"value", constant->evaluate()}}, "value");
      block.add_node("", "Constant", "", {}, {name},
                     Encoder().message(field::node::attribute, attribute));
    } else {
      add_initializer(block, name, *constant);
    }
    return name;
  }

  /// Writes the weight into the outermost graph, unless that has an equal one. Branches fold their
  /// weights each for itself, so only the elements tell.
  std::string shared_weight(const std::string& name, const Constant& constant) {
    const Tensor tensor = constant.evaluate();
    auto& alike = shared_weights_[std::hash<std::string_view>()(as_text(tensor.bytes()))];
    for (const auto& [known_name, known] : alike) {
      if (known.identity() == constant.identity() || known.evaluate() == tensor) return known_name;
    }
    add_initializer(*outermost_, name, tensor);
    return alike.emplace_back(name, constant).first;
  }

  /// The name of a result.
  const std::string& define(Block& block, ValueId value) {
    const std::string& name = block.name(value);
    if (!block.is_function() && !notes_.of(Noted::value, name).empty()) {
      const TensorType& type = block.lowered.graph.type(value);
      block.out.message(field::graph::value_info,
                        describe_value(metadata_, notes_, Noted::value, type, name));
    }
    return name;
  }

  void add_steps(Block& block, std::span<const NodeId> nodes) {
    for (const LoweredGraph::Step& step : block.lowered.steps(block.call, nodes)) {
      if (step.call == block.call) {
        add_node(block, step.nodes.front());
      } else {
        add_call(block, step);
      }
    }
  }

  void add_node(Block& block, NodeId node) {
    const Graph& graph = block.lowered.graph;
    const NodeForm& form = block.lowered.form(node);
    const OpKey& key = graph.op(node).key;
    Names inputs;
    Names outputs;
    for (const ValueId operand : form.operands) inputs.push_back(read(block, operand));
    for (std::size_t index = 0; index < form.result_count; ++index) {
      outputs.push_back(define(block, graph.result(node, index)));
    }
    const bool is_loop = key.domain.empty() && key.name == "Loop";
    Names captures;
    if (is_loop || (key.domain.empty() && key.name == "If")) {
      const std::size_t own = is_loop ? 2 + form.attributes.integer("carried") : 1;
      inputs.resize(std::max(inputs.size(), own));
      captures.assign(inputs.begin() + static_cast<std::ptrdiff_t>(own), inputs.end());
      inputs.resize(own);
    }
    // Notes in a function would keep like calls from sharing it.
    const auto notes = [&](Noted kind, std::string_view attribute = {}) {
      return block.is_function()
                 ? std::string_view()
                 : notes_.of(kind, node_subject(key.name, graph.name(node), attribute));
    };
    Encoder attributes;
    for (const auto& [name, value] : form.attributes) {
      if (is_loop && name == "carried") continue;
      Encoder encoded = value.kind() == AttributeKind::graph
                            ? encode_body(block, name, form.attributes.graph(name), captures,
                                          notes(Noted::body, name))
                            : encode_attribute(form.attributes, name);
      attributes.message(field::node::attribute, encoded.append(notes(Noted::attribute, name)));
    }
    if (const std::string fact = join_text("opset.", key.domain); !key.domain.empty()) {
      result_.opsets.emplace(key.domain,
                             metadata_.contains(fact) ? metadata_.integer(fact) : key.version);
    }
    block.add_node(key.domain, form.op, graph.name(node), inputs, outputs,
                   attributes.append(notes(Noted::node)));
  }

  /// The graph's last inputs are its `captures`, which it reads by their names outside.
  Encoder encode_body(Block& outer, std::string_view attribute, const Graph& body,
                      const Names& captures, std::string_view notes) {
    Block block{*outer.lowered.bodies.at(&body), outer.value_names};
    const Graph& graph = block.lowered.graph;
    const std::size_t parameters = graph.inputs().size() - captures.size();
    for (std::size_t index = 0; index < graph.inputs().size(); ++index) {
      if (index < parameters) {
        add_input(block, graph.inputs()[index]);
      } else {
        block.names[graph.inputs()[index]] = captures[index - parameters];
      }
    }
    Names outputs;
    for (std::size_t index = 0; index < graph.output_count(); ++index) {
      const std::string& name = graph.output_name(index);
      outputs.push_back(block.value_names.take(name.empty() ? "result" : name));
    }
    add_nodes_and_outputs(block, outputs);
    outer.domains.merge(block.domains);
    return start_attribute(attribute, AttributeMessage::Type::graph)
        .message(field::attribute::g, block.out.text(field::graph::name, attribute).append(notes));
  }

  void add_call(Block& caller, const LoweredGraph::Step& step) {
    const LoweredGraph& lowered = caller.lowered;
    const Graph& graph = lowered.graph;
    UniqueNames value_names;
    Block body{lowered, value_names, step.call};
    Names inputs;
    Names outputs;
    for (const NodeId node : step.nodes) {
      for (const ValueId operand : lowered.form(node).operands) {
        if (operand == ValueId::none || lowered.lies_in(graph.producer(operand), step.call) ||
            belongs_in_function(graph, operand) || body.names.contains(operand)) {
          continue;
        }
        body.names[operand] = value_names.take(join_text('x', inputs.size()));
        body.out.text(field::function::input, body.names[operand]);
        inputs.push_back(read(caller, operand));
      }
      for (std::size_t index = 0; index < graph.result_count(node); ++index) {
        const ValueId result = graph.result(node, index);
        bool leaves = false;
        for (const Use use : graph.uses(result)) leaves |= !lowered.lies_in(use.node, step.call);
        if (!leaves) continue;
        body.names[result] = value_names.take(join_text('y', outputs.size()));
        body.out.text(field::function::output, body.names[result]);
        outputs.push_back(define(caller, result));
      }
    }
    add_steps(body, step.nodes);
    const LoweredGraph::Call& call = lowered.calls[step.call];
    caller.add_node(own_domain, define_function(call.function, body), call.name, inputs, outputs);
  }

  /// Returns the function's name.
  const std::string& define_function(const std::string& wanted, Block& body) {
    namespace f = field::function;
    result_.opsets.emplace(own_domain, 1);
    const auto [entry, is_new] = functions_.try_emplace(wanted + '\n' + body.out.bytes());
    if (is_new) {
      entry->second = function_names_.take(wanted);
      body.out.text(f::name, entry->second).text(f::domain, own_domain);
      for (const std::string& domain : body.domains) {
        body.out.message(f::opset_import, encode_opset(domain, result_.opsets.at(domain)));
      }
      result_.functions.push_back(std::move(body.out));
    }
    return entry->second;
  }

  const Attributes& metadata_;
  NoteReader notes_;
  int opset_;
  WeightWriter& weights_;
  ExportedGraph result_;
  Block* outermost_ = nullptr;
  /// By a hash of their elements, with their names.
  std::unordered_map<std::size_t, std::vector<std::pair<std::string, Constant>>> shared_weights_;
  UniqueNames function_names_;
  std::unordered_map<std::string, std::string> functions_;  ///< Their names, by their bodies.
};

}  // namespace

ExportedGraph export_graph(const LoweredGraph& lowered, int opset, WeightWriter& weights) {
  return Exporter(lowered.graph.metadata(), opset, weights).run(lowered);
}

}  // namespace fusile::detail
