#include "import.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <unordered_set>
#include <utility>

#include "../support/unique_names.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/graph/fold.hpp"
#include "fusile/ops/detail/interpreter.hpp"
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
      if (!output.container.empty() && scope.find(output.name) == ValueId::none) {
        fail(ErrorKind::unsupported, "an optional value that is empty cannot leave its graph");
      }
      const DType made = scope.graph.type(outputs.emplace_back(scope.require(output.name))).dtype;
      if (output.element_type == 0 || dtype_of_code(output.element_type) == made) continue;
      fail(ErrorKind::bad_graph, "output ", printable(output.name), " is declared as ",
           element_type_name(output.element_type), ", but is computed as ", made);
    }
    return outputs;
  }

  void add_outputs(const GraphMessage& graph, NameScope& scope,
                   const std::vector<ValueId>& outputs) {
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      scope.graph.add_output(graph.outputs[index].name, as_tensor(outputs[index], scope));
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
      // An optional value is its element, or else an absent operand.
      const bool passes_on = node.op == "Identity" && !node.inputs.empty() &&
                             !node.inputs[0].empty() &&
                             (form.operand(0) == ValueId::none || is_list(form.operand(0), scope));
      if (node.op == "Optional" || passes_on) return {form.operand(0)};
      if (node.op == "If") return import_if(node, std::move(form), name, scope);
      if (node.op == "Loop") return import_loop(node, std::move(form), name, scope);
    }
    if (const auto composition = callees_.composition(node)) {
      return compose(composition, node, std::move(form.operands), arguments, name, scope);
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

  std::vector<ValueId> compose(composed::Composer::Composition composition, const NodeMessage& node,
                               std::vector<ValueId> operands, const Arguments& arguments,
                               const std::string& name, const NameScope& scope) {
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
    composed::Reader reader{.lists = &lists_};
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
      std::vector<ValueId> results =
          inline_graph(body_of(node, attribute, given.size()), node, given, scope, graph,
                       [&](ValueId value) { return capture(as_tensor(value, scope)); });
      for (ValueId& result : results) result = as_tensor(result, scope.nested(graph));
      return results;
    };
    return composed::Composer(scope.graph, std::move(source), std::move(reader)).run(composition);
  }

  [[nodiscard]] bool is_list(ValueId value, const NameScope& scope) const {
    return lists_.find(scope.graph, value) != nullptr;
  }

  /// Only tensors pass between graphs, so a list becomes a stack.
  ValueId as_tensor(ValueId value, const NameScope& scope) {
    if (!is_list(value, scope)) return value;
    return compose(composed::stacked_sequence, {}, {value}, {}, names_.take("sequence"), scope)
        .front();
  }

  /// What the graphs of `node` see of `scope`.
  NameScope captures_of(const NodeMessage& node, const NameScope& scope) {
    NameScope seen = scope.nested(scope.graph);
    for (const std::string_view name : captured_names(node)) {
      seen.values[name] = as_tensor(scope.find(name), scope);
    }
    return seen;
  }

  /// Adds the nodes of `body` to `target`, and returns its outputs.
  std::vector<ValueId> inline_graph(
      const GraphMessage& body, const NodeMessage& node, const std::vector<ValueId>& arguments,
      const NameScope& scope, Graph& target,
      const std::function<ValueId(ValueId)>& capture = std::identity()) {
    NameScope inner = scope.nested(target);
    inner.repeats = inner.repeats || &target != &scope.graph;
    for (std::size_t index = 0; index < arguments.size(); ++index) {
      inner.define(body.inputs[index].name, arguments[index]);
    }
    const auto own = defined_by(body);
    for (const std::string_view captured : captured_names(node)) {
      if (!own.contains(captured)) inner.values.emplace(captured, capture(scope.find(captured)));
    }
    return import_graph(body, inner);
  }

  std::vector<ValueId> add(Graph& graph, std::string_view domain, NodeForm form,
                           const std::string& name) {
    const OpInfo* op = callees_.op(domain, form.op);
    if (op == nullptr) fail(ErrorKind::unsupported, "unsupported: operator ", form.op);
    for (const ValueId operand : form.operands) {
      if (lists_.find(graph, operand) != nullptr)
        fail(ErrorKind::bad_graph, form.op, " takes no sequence");
    }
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
  /// constants, which it shares instead. The inputs at the positions `collected` are sequences that
  /// each step of a Loop appends to; the elements become its last outputs.
  std::shared_ptr<const Graph> close_over(const GraphMessage& body, const NodeMessage& node,
                                          const std::vector<TensorType>& parameters,
                                          const NameScope& outer,
                                          const std::vector<std::size_t>& collected = {}) {
    count_expansion(node.encoded_size);
    const auto closed = std::make_shared<Graph>();
    NameScope scope = outer.nested(*closed);
    scope.repeats = scope.repeats || node.op == "Loop";
    const auto collects = [&](std::size_t index) {
      return std::binary_search(collected.begin(), collected.end(), index);
    };
    for (std::size_t index = 0; index < body.inputs.size(); ++index) {
      const std::string_view name = body.inputs[index].name;
      scope.define(name, collects(index)
                             ? lists_.add(*closed, {.carried = index})
                             : add_body_input(*closed, name, parameters[closed->inputs().size()]));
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
    const std::vector<ValueId> outputs = import_graph(body, scope);
    for (std::size_t index = 0; index < outputs.size(); ++index) {
      if (!collects(index + 1))
        closed->add_output(body.outputs[index].name, as_tensor(outputs[index], scope));
    }
    for (const std::size_t index : collected) {
      const composed::List* list = lists_.find(*closed, outputs[index - 1]);
      if (list == nullptr || list->carried != index || list->items.size() != 1) {
        fail(ErrorKind::unsupported,
             "each step must append one element to a sequence that starts empty");
      }
      closed->add_output(body.outputs[index - 1].name, list->items.front());
    }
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
      return inline_graph(body_of(node, taken ? "then_branch" : "else_branch"), node, {}, scope,
                          scope.graph);
    }
    const NameScope seen = captures_of(node, scope);
    for (const std::string_view branch : {"then_branch", "else_branch"}) {
      form.attributes.set(branch, close_over(body_of(node, branch), node, {}, seen));
    }
    pass_captures(node, form, seen);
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

  /// A short Loop that works on lists is read step by step, so that their elements may differ in
  /// shape. Nothing if its steps are not known.
  std::optional<std::vector<ValueId>> unroll_over_lists(const NodeMessage& node,
                                                        const GraphMessage& body,
                                                        std::vector<ValueId> values,
                                                        const NameScope& scope) {
    constexpr double most_steps = 256;
    std::vector<ValueId> read = values;
    for (const std::string_view name : captured_names(node)) read.push_back(scope.find(name));
    if (std::none_of(read.begin(), read.end(),
                     [&](ValueId value) { return is_list(value, scope); }))
      return std::nullopt;
    const auto number = [&](ValueId value) -> std::optional<double> {
      const Constant* known = value == ValueId::none ? nullptr : scope.graph.constant(value);
      if (known == nullptr || known->size() != 1) return std::nullopt;
      return known->evaluate().values<double>().front();
    };
    const double count = number(values[0]).value_or(0);
    if (count < 1 || count > most_steps) return std::nullopt;
    NodeBuilder constants(scope.graph);
    if (values[1] == ValueId::none) values[1] = constants.scalar(1, DType::boolean);
    std::vector<composed::List> stacks(body.outputs.size() + 1 - values.size());
    for (int step = 0; step < count; ++step) {
      if (number(values[1]) != 1) return std::nullopt;
      values[0] = constants.scalar(step, DType::int64);
      const std::vector<ValueId> made = inline_graph(body, node, values, scope, scope.graph);
      std::copy_n(made.begin(), values.size() - 1, values.begin() + 1);
      for (std::size_t i = 0; i < stacks.size(); ++i)
        stacks[i].items.push_back(made[values.size() - 1 + i]);
    }
    values.erase(values.begin(), values.begin() + 2);
    for (const composed::List& stack : stacks)
      values.push_back(as_tensor(lists_.add(scope.graph, stack), scope));
    return values;
  }

  std::vector<ValueId> import_loop(const NodeMessage& node, NodeForm form, const std::string& name,
                                   NameScope& scope) {
    form.operands.resize(std::max<std::size_t>(form.operands.size(), 2), ValueId::none);
    const GraphMessage& message = body_of(node, "body", form.operands.size());
    if (message.outputs.size() + 1 < form.operands.size()) {
      fail(ErrorKind::bad_graph, "its body gives fewer values than it carries");
    }
    if (auto results = unroll_over_lists(node, message, form.operands, scope))
      return *std::move(results);
    std::vector<TensorType> parameters{{DType::int64, {}}, {DType::boolean, {}}};
    std::vector<std::size_t> collected;
    const std::vector<ValueId> given =
        std::exchange(form.operands, {form.operands[0], form.operands[1]});
    for (std::size_t index = 0; index < given.size(); ++index) {
      const composed::List* list = lists_.find(scope.graph, given[index]);
      if (index < 2) {
        // Some exporters declare these two as vectors of one element.
        const auto& declared = message.inputs[index].shape;
        if (declared && declared->size() == 1) parameters[index].shape = {1};
      } else if (given[index] == ValueId::none) {
        fail(node.inputs[index].empty() ? ErrorKind::bad_graph : ErrorKind::unsupported,
             "Loop lacks carried value ", index - 2);
      } else if (list != nullptr && list->items.empty() && !list->carried) {
        collected.push_back(index);
      } else {
        parameters.push_back(
            scope.graph.type(form.operands.emplace_back(as_tensor(given[index], scope))));
      }
    }
    const NameScope seen = captures_of(node, scope);
    std::shared_ptr<const Graph> body = close_over(message, node, parameters, seen, collected);
    while (widen_carried(*body, parameters))
      body = close_over(message, node, parameters, seen, collected);
    form.attributes = {{"body", body}, {"carried", parameters.size() - 2}};
    if (!collected.empty()) form.result_count = message.outputs.size() - 1;
    pass_captures(node, form, seen);
    std::vector<ValueId> results = add(scope.graph, "", std::move(form), name);
    // The collected stacks go back among the carried values.
    auto stack = results.end() - std::ssize(collected);
    for (const std::size_t index : collected) {
      std::rotate(results.begin() + static_cast<std::ptrdiff_t>(index) - 2, stack, stack + 1);
      ++stack;
    }
    return results;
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
  composed::Lists lists_;
  std::size_t expanded_size_ = 0;
  WorkLimit limit_;  ///< One for all of the model's Ifs and Loops.
};

}  // namespace

void import_model(const ModelMessage& model, const Callees& callees, TensorReader& tensors,
                  Graph& graph, ValuesByName inputs, NoteWriter& notes) {
  Importer(model, callees, tensors, notes).run(graph, std::move(inputs));
}

}  // namespace fusile::detail
