#include "import.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "fusile/graph/fold.hpp"
#include "fusile/ops/detail/interpreter.hpp"
#include "names.hpp"
#include "opsets.hpp"

namespace fusile::detail {
namespace {

/// A node's attributes, with references to those of the enclosing function resolved.
using Arguments = std::map<std::string_view, const AttributeMessage*>;

/// Where nodes go, and what their names mean: a graph, or one call of a function.
struct NameScope {
  Graph& graph;
  ValuesByName values;
  int opset = 0;
  const Arguments* arguments = nullptr;
  std::string prefix;
  bool repeats = false;  ///< It lies in the body of a loop.

  [[nodiscard]] NameScope nested(Graph& target) const {
    return {target, {}, opset, arguments, prefix, repeats};
  }

  [[nodiscard]] ValueId find(std::string_view name) const {
    if (name.empty()) return ValueId::none;
    const auto found = values.find(name);
    if (found == values.end()) {
      fail(ErrorKind::bad_graph, "value ", printable(name), " is read, but nothing defines it");
    }
    return found->second;
  }

  [[nodiscard]] ValueId require(std::string_view name) const {
    const ValueId value = find(name);
    if (value == ValueId::none) fail(ErrorKind::bad_graph, "an output has no value");
    return value;
  }

  void define(std::string_view name, ValueId value) {
    if (name.empty()) return;
    if (!values.emplace(name, value).second) {
      fail(ErrorKind::bad_graph, "value ", printable(name), " is defined twice");
    }
    if (value != ValueId::none && graph.name(value).empty()) {
      graph.rename(value, join_text(prefix, name));
    }
  }
};

/// Integer arithmetic on shapes, and the few floats that scales are worked out from.
bool is_shape_sized(const TensorType& type) {
  constexpr std::int64_t most_floats = 8;
  if (!is_static(type.shape)) return false;
  const std::int64_t count = element_count(type.shape).value();
  return is_float(type.dtype) ? type.rank() <= 1 && count <= most_floats
                              : type.rank() <= 2 && count <= Constant::small_size;
}

class Importer {
 public:
  Importer(const ModelMessage& model, const Callees& callees, TensorReader& tensors,
           NoteWriter& notes)
      : model_(model),
        callees_(callees),
        tensors_(tensors),
        notes_(notes),
        names_(model.graph.nodes.size()) {
    // The first node to have a name keeps it, whatever is made up for the others.
    for (const NodeMessage& node : model.graph.nodes) {
      keeps_name_.push_back(!node.name.empty() && names_.reserve(std::string(node.name)));
    }
  }

  void run(Graph& graph, ValuesByName inputs) {
    outermost_ = &graph;
    NameScope scope{graph, std::move(inputs),
                    static_cast<int>(version_of(model_.opsets, "").value_or(0))};
    add_outputs(model_.graph, scope, import_graph(model_.graph, scope));
  }

 private:
  /// Functions, and bodies whose shapes take rounds to settle, are read more than once.
  void count_expansion(std::size_t bytes) {
    const std::size_t most = 8_MiB + (256 * model_.encoded_size);
    expanded_size_ += bytes;
    if (expanded_size_ <= most) return;
    fail(ErrorKind::bad_file, "functions and nested graphs expand to more than ",
         size_text(static_cast<Bytes>(most)), " of nodes");
  }

  /// Returns the outputs. `scope` has the inputs already.
  std::vector<ValueId> import_graph(const GraphMessage& graph, NameScope& scope) {
    std::unordered_set<std::string_view> inputs;
    for (const ValueMessage& input : graph.inputs) inputs.insert(input.name);
    scope.values.reserve(scope.values.size() + graph.initializers.size() + graph.nodes.size());
    for (const TensorMessage& tensor : graph.initializers) {
      if (inputs.contains(tensor.name) && scope.values.contains(tensor.name)) continue;
      scope.define(tensor.name, scope.graph.add_constant(tensors_.read_weight(tensor)));
    }
    notes_.add(graph);
    import_nodes(graph.nodes, scope);
    std::vector<ValueId> outputs;
    outputs.reserve(graph.outputs.size());
    for (const ValueMessage& output : graph.outputs) {
      const DType made = scope.graph.type(outputs.emplace_back(scope.require(output.name))).dtype;
      if (output.element_type == 0 || dtype_of_code(output.element_type) == made) continue;
      fail(ErrorKind::bad_graph, "output ", printable(output.name), " is declared as ",
           element_type_name(output.element_type), ", but is computed as ", made);
    }
    return outputs;
  }

  static void add_outputs(const GraphMessage& graph, NameScope& scope,
                          const std::vector<ValueId>& outputs) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      scope.graph.add_output(graph.outputs[index].name, outputs[index]);
    }
  }

  void import_nodes(const std::vector<NodeMessage>& nodes, NameScope& scope) {
    for (const NodeMessage* node : in_dependency_order(nodes)) {
      const std::string name =
          &nodes == &model_.graph.nodes && keeps_name_[node - nodes.data()]
              ? std::string(node->name)
          : node->name.empty()
              ? names_.take(join_text(scope.prefix, node->op, '_', node - nodes.data()))
              : names_.take(join_text(scope.prefix, node->name));
      blaming([&] { return printable(name); },
              [&] {
                const std::vector<ValueId> results = import_node(*node, name, scope);
                for (std::size_t index = 0; index < node->outputs.size(); ++index) {
                  if (node->outputs[index].empty()) continue;
                  if (index >= results.size()) {
                    fail(ErrorKind::bad_graph, "it has ", node->outputs.size(), " outputs, but ",
                         printable(node->op), " gives ", results.size());
                  }
                  scope.define(node->outputs[index], results[index]);
                }
              });
    }
  }

  std::vector<ValueId> import_node(const NodeMessage& node, const std::string& name,
                                   NameScope& scope) {
    count_expansion(node.encoded_size);
    notes_.add(node, successor_of(node.op), name);
    Arguments arguments;
    for (const AttributeMessage& attribute : node.attributes) {
      const AttributeMessage* value = &attribute;
      if (!attribute.reference.empty()) {
        if (scope.arguments == nullptr) {
          fail(ErrorKind::bad_graph, "attribute ", printable(attribute.name),
               " refers to a function's attribute outside any function");
        }
        const auto found = scope.arguments->find(attribute.reference);
        if (found == scope.arguments->end()) continue;
        value = found->second;
        count_expansion(value->encoded_size);
      }
      arguments[attribute.name] = value;
    }
    NodeForm form{node.op, {}, {}, node.outputs.size()};
    for (const std::string_view input : node.inputs) form.operands.push_back(scope.find(input));
    if (const FunctionMessage* function = callees_.function(node)) {
      return inline_call(*function, form.operands, std::move(arguments), name, scope);
    }
    if (node.domain.empty()) {
      if (node.op == "Constant") return {scope.graph.add_constant(constant_of(arguments))};
      if (node.op == "If") return import_if(node, std::move(form), name, scope);
      if (node.op == "Loop") return import_loop(node, std::move(form), name, scope);
    }
    if (callees_.composition(node) != nullptr) {
      return compose(node, std::move(form.operands), arguments, name, scope);
    }
    while (form.result_count > 1 && node.outputs[form.result_count - 1].empty() &&
           node.op != "Split") {
      --form.result_count;
    }
    for (const auto& [key, value] : arguments) form.attributes.set(key, attribute_of(key, *value));
    if (!node.domain.empty()) return add(scope.graph, node.domain, std::move(form), name);
    bool name_is_free = true;
    return add_upgraded(scope.graph, std::move(form), scope.opset, [&](NodeForm part) {
      const bool heir = part.op == successor_of(node.op) && std::exchange(name_is_free, false);
      const std::string part_name = heir ? name : names_.take(join_text(name, '/', part.op));
      return add(scope.graph, "", std::move(part), part_name);
    });
  }

  std::vector<ValueId> compose(const NodeMessage& node, std::vector<ValueId> operands,
                               const Arguments& arguments, const std::string& name,
                               const NameScope& scope) {
    composed::Source source{node.op, scope.opset,       std::move(operands), {},
                            {},      ++composed_nodes_, scope.repeats};
    for (const std::string_view output : node.outputs) source.wanted.push_back(!output.empty());
    for (const auto& [key, value] : arguments) {
      if (value->type == AttributeMessage::Type::texts) {
        std::string list;
        for (const std::string_view text : value->texts) list += join_text(text, ',');
        source.attributes.set(key, list);
      } else if (!value->graph) {
        source.attributes.set(key, attribute_of(key, *value));
      }
    }
    composed::Reader reader;
    reader.add = [&](Graph& graph, std::string_view op, const std::vector<ValueId>& given,
                     Attributes attributes, std::size_t count) {
      const std::size_t dot = op.find('.');
      const std::string_view domain = dot == std::string_view::npos ? "" : op.substr(0, dot);
      op.remove_prefix(dot + 1);
      return add(graph, domain, {op, given, std::move(attributes), count},
                 names_.take(join_text(name, '/', op)));
    };
    reader.add_input = [&](Graph& body, const TensorType& type) {
      return add_body_input(body, join_text(name, "/input_", body.inputs().size()), type);
    };
    reader.inline_graph = [&](Graph& graph, std::string_view attribute,
                              const std::vector<ValueId>& given,
                              const std::function<ValueId(ValueId)>& capture) {
      const GraphMessage& body = body_of(node, attribute, given.size());
      NameScope inner = scope.nested(graph);
      inner.repeats = inner.repeats || &graph != &scope.graph;
      for (std::size_t index = 0; index < given.size(); ++index)
        inner.define(body.inputs[index].name, given[index]);
      const auto own = defined_by(body);
      for (const std::string_view captured : captured_names(node)) {
        if (!own.contains(captured)) inner.values.emplace(captured, capture(scope.find(captured)));
      }
      return import_graph(body, inner);
    };
    return composed::Composer(scope.graph, std::move(source), std::move(reader))
        .run(callees_.composition(node));
  }

  std::vector<ValueId> add(Graph& graph, std::string_view domain, NodeForm form,
                           const std::string& name) {
    const OpInfo* op = callees_.op(domain, form.op);
    if (op == nullptr) fail(ErrorKind::unsupported, "unsupported: operator ", form.op);
    const NodeId node =
        graph.add_node(*op, form.operands, std::move(form.attributes), form.result_count, name);
    std::vector<ValueId> results;
    bool small = true;
    for (std::size_t index = 0; index < form.result_count; ++index) {
      const TensorType& type = graph.type(results.emplace_back(graph.result(node, index)));
      if (type.rank() > most_axes) {
        fail(ErrorKind::unsupported, "its result has more than ", most_axes, " axes");
      }
      small = small && is_shape_sized(type);
    }
    if (small && op->op_class != OpClass::control && fold(graph, node)) {
      // Folding has added one value for each result.
      std::size_t next = graph.value_limit() - results.size();
      for (ValueId& result : results) result = static_cast<ValueId>(next++);
    }
    return results;
  }

  bool fold(Graph& graph, NodeId node) const {
    try {
      return try_fold(graph, node);
    } catch (const Error&) {
      // A body may never run, so its fault counts only if it does.
      if (&graph == outermost_) throw;
      return false;
    }
  }

  Attribute attribute_of(std::string_view name, const AttributeMessage& attribute) {
    using Type = AttributeMessage::Type;
    switch (attribute.type) {
      case Type::real: return attribute.real;
      case Type::integer: return attribute.integer;
      case Type::text: return std::string(attribute.text);
      case Type::reals: return attribute.reals;
      case Type::integers: return Extents(attribute.integers.begin(), attribute.integers.end());
      case Type::tensor:
        if (attribute.tensor) return tensors_.read(*attribute.tensor);
        [[fallthrough]];
      case Type::undefined:
        fail(ErrorKind::bad_graph, "attribute ", printable(name), " has no value");
      default:
        fail(ErrorKind::unsupported, "attribute ", printable(name), " is of an unsupported kind");
    }
  }

  Constant constant_of(const Arguments& arguments) {
    if (arguments.size() != 1) fail(ErrorKind::bad_graph, "Constant must have exactly one value");
    const auto& [name, value] = *arguments.begin();
    if (name == "value_float") return Tensor{DType::float32, {}, std::vector{value->real}};
    if (name == "value_floats")
      return Tensor{DType::float32, {std::ssize(value->reals)}, value->reals};
    if (name == "value_int") return Tensor{DType::int64, {}, std::vector{value->integer}};
    if (name == "value_ints")
      return Tensor{DType::int64, {std::ssize(value->integers)}, value->integers};
    if (!value->tensor) fail(ErrorKind::bad_graph, "Constant's value must be a tensor");
    return tensors_.read_weight(*value->tensor);
  }

  std::vector<ValueId> inline_call(const FunctionMessage& function,
                                   const std::vector<ValueId>& operands, Arguments arguments,
                                   const std::string& name, const NameScope& caller) {
    if (operands.size() > function.inputs.size()) {
      fail(ErrorKind::bad_graph, "function ", printable(function.name), " takes ",
           function.inputs.size(), " inputs, not ", operands.size());
    }
    count_expansion(function.inputs.size() + function.outputs.size() + function.defaults.size() +
                    function.opsets.size());
    for (const AttributeMessage& fallback : function.defaults) {
      arguments.emplace(fallback.name, &fallback);
    }
    auto opset = version_of(function.opsets, "");
    if (!opset) opset = version_of(model_.opsets, "");
    // Only the end of a long chain of calls is worth its memory in each node's name.
    constexpr std::size_t longest_prefix = 256;
    const std::string prefix = name.size() < longest_prefix ? name + '/' : std::string();
    NameScope scope{caller.graph, {},     static_cast<int>(opset.value_or(0)),
                    &arguments,   prefix, caller.repeats};
    for (std::size_t index = 0; index < function.inputs.size(); ++index) {
      scope.values[function.inputs[index]] =
          index < operands.size() ? operands[index] : ValueId::none;
    }
    import_nodes(function.nodes, scope);
    std::vector<ValueId> results;
    results.reserve(function.outputs.size());
    for (const std::string_view output : function.outputs) results.push_back(scope.find(output));
    return results;
  }

  static const GraphMessage& body_of(const NodeMessage& node, std::string_view name,
                                     std::size_t inputs = 0) {
    for (const AttributeMessage& attribute : node.attributes) {
      if (attribute.name != name || !attribute.graph) continue;
      if (attribute.graph->inputs.size() == inputs) return *attribute.graph;
      fail(ErrorKind::bad_graph, "its graph must have ", inputs, " inputs, not ",
           attribute.graph->inputs.size());
    }
    fail(ErrorKind::bad_graph, node.op, " lacks its graph ", name);
  }

  /// Each symbolic extent becomes a symbol of its own, which the value that is passed will bind.
  ValueId add_body_input(Graph& body, std::string_view name, TensorType type) {
    for (Dim& dim : type.shape) {
      const auto symbol = dim.symbol_name();
      if (dim.is_static() || (symbol && !symbol->starts_with('?'))) continue;
      dim = Dim::symbol(join_text("nested.", nested_symbols_++));
    }
    return body.add_input(name, type);
  }

  /// Imports `body` as a closed graph. It takes `parameters`, then the captures of `node` but for
  /// constants, which it shares instead.
  std::shared_ptr<const Graph> close_over(const GraphMessage& body, const NodeMessage& node,
                                          const std::vector<TensorType>& parameters,
                                          const NameScope& outer) {
    count_expansion(node.encoded_size);
    const auto closed = std::make_shared<Graph>();
    NameScope scope = outer.nested(*closed);
    scope.repeats = scope.repeats || node.op == "Loop";
    for (std::size_t index = 0; index < parameters.size(); ++index) {
      const std::string_view name = body.inputs[index].name;
      scope.define(name, add_body_input(*closed, name, parameters[index]));
    }
    const auto own = defined_by(body);
    for (const std::string_view name : captured_names(node)) {
      ValueId value = outer.find(name);
      if (value != ValueId::none) {
        const Constant* constant = outer.graph.constant(value);
        value = constant != nullptr ? closed->add_constant(*constant, name)
                                    : add_body_input(*closed, name, outer.graph.type(value));
      }
      if (!own.contains(name)) scope.values[name] = value;
    }
    add_outputs(body, scope, import_graph(body, scope));
    return closed;
  }

  /// One branch may define a name that the other captures.
  static std::unordered_set<std::string_view> defined_by(const GraphMessage& body) {
    std::unordered_set<std::string_view> names;
    for (const NodeMessage& node : body.nodes)
      names.insert(node.outputs.begin(), node.outputs.end());
    for (const TensorMessage& tensor : body.initializers) names.insert(tensor.name);
    return names;
  }

  static void pass_captures(const NodeMessage& node, NodeForm& form, const NameScope& scope) {
    for (const std::string_view name : captured_names(node)) {
      const ValueId value = scope.find(name);
      if (value != ValueId::none && scope.graph.constant(value) == nullptr) {
        form.operands.push_back(value);
      }
    }
  }

  std::vector<ValueId> import_if(const NodeMessage& node, NodeForm form, const std::string& name,
                                 NameScope& scope) {
    if (form.operands.size() != 1 || form.operand(0) == ValueId::none) {
      fail(ErrorKind::bad_graph, "If takes one operand");
    }
    const Constant* condition = scope.graph.constant(form.operand(0));
    if (condition != nullptr && condition->size() == 1) {
      // Exporters test shapes this way, and the other branch need not even suit them.
      const bool taken = condition->evaluate().values<double>().front() != 0;
      const GraphMessage& branch = body_of(node, taken ? "then_branch" : "else_branch");
      NameScope inner = scope.nested(scope.graph);
      const auto own = defined_by(branch);
      for (const std::string_view captured : captured_names(node)) {
        if (!own.contains(captured)) inner.values[captured] = scope.find(captured);
      }
      return import_graph(branch, inner);
    }
    for (const std::string_view branch : {"then_branch", "else_branch"}) {
      form.attributes.set(branch, close_over(body_of(node, branch), node, {}, scope));
    }
    pass_captures(node, form, scope);
    return add(scope.graph, "", std::move(form), name);
  }

  /// Makes symbolic each extent of the carried `parameters` that `body` changes. False if none.
  static bool widen_carried(const Graph& body, std::vector<TensorType>& parameters) {
    bool widened = false;
    for (std::size_t index = 2; index < std::min(parameters.size(), body.output_count() + 1);
         ++index) {
      const Shape& before = body.type(body.inputs()[index]).shape;
      const Shape& after = body.type(body.output(index - 1)).shape;
      if (before.size() != after.size()) {
        fail(ErrorKind::unsupported, "a Loop whose carried value changes rank is not supported");
      }
      for (std::size_t axis = 0; axis < before.size(); ++axis) {
        Dim& dim = parameters[index].shape[axis];
        if (before[axis] == after[axis] || dim.is_unknown()) continue;
        dim = Dim::unknown();
        widened = true;
      }
    }
    return widened;
  }

  std::vector<ValueId> import_loop(const NodeMessage& node, NodeForm form, const std::string& name,
                                   NameScope& scope) {
    form.operands.resize(std::max<std::size_t>(form.operands.size(), 2), ValueId::none);
    const GraphMessage& message = body_of(node, "body", form.operands.size());
    std::vector<TensorType> parameters{{DType::int64, {}}, {DType::boolean, {}}};
    for (std::size_t index = 0; index < form.operands.size(); ++index) {
      if (index < 2) {
        // Some exporters declare these two as vectors of one element.
        const bool declared = message.inputs[index].shape.has_value();
        if (declared && message.inputs[index].shape->size() == 1) parameters[index].shape = {1};
      } else if (form.operands[index] == ValueId::none) {
        fail(ErrorKind::bad_graph, "Loop lacks carried value ", index - 2);
      } else {
        parameters.push_back(scope.graph.type(form.operands[index]));
      }
    }
    std::shared_ptr<const Graph> body = close_over(message, node, parameters, scope);
    while (widen_carried(*body, parameters)) body = close_over(message, node, parameters, scope);
    form.attributes = {{"body", body}, {"carried", parameters.size() - 2}};
    pass_captures(node, form, scope);
    return add(scope.graph, "", std::move(form), name);
  }

  const ModelMessage& model_;
  const Callees& callees_;
  TensorReader& tensors_;
  NoteWriter& notes_;
  const Graph* outermost_ = nullptr;
  UniqueNames names_;
  std::vector<bool> keeps_name_;  ///< For each node of the main graph.
  std::size_t nested_symbols_ = 0;
  std::int64_t composed_nodes_ = 0;
  std::size_t expanded_size_ = 0;
  WorkLimit limit_;  ///< One for all of the model's Ifs and Loops.
};

}  // namespace

void import_model(const ModelMessage& model, const Callees& callees, TensorReader& tensors,
                  Graph& graph, ValuesByName inputs, NoteWriter& notes) {
  Importer(model, callees, tensors, notes).run(graph, std::move(inputs));
}

}  // namespace fusile::detail
