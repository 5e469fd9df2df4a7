#include "operators.hpp"

#include <cctype>
#include <map>

#include "fusile/graph/dump.hpp"
#include "fusile/graph/op_set.hpp"
#include "fusile/pattern/detail/defaults.hpp"

namespace fusile::test {
namespace {

class Parser {
 public:
  Parser(std::string_view text, Shape shape) : rest_(text), shape_(std::move(shape)) {
    ops_.add<toy::Add, toy::Mul, toy::Sub, toy::MulAdd, toy::Relu, toy::Sigmoid, toy::MatMul,
             toy::Neg, toy::Conv, toy::Softmax, toy::Sum, toy::Multi, toy::Reshape, toy::Expand,
             toy::Transpose>();
  }

  Graph run() {
    do {
      if (const std::string name = assigned_name(); name.empty()) {
        builder_.output("out", value());
      } else {
        names_[name] = builder_.named(name, value());
      }
    } while (take(';'));
    if (!rest_.empty()) detail::fail(ErrorKind::bad_argument, "cannot parse ", rest_);
    return builder_.finish();
  }

 private:
  bool take(char letter) {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
    const bool found = rest_.starts_with(letter);
    if (found) rest_.remove_prefix(1);
    return found;
  }

  std::string word() {
    take(' ');
    const std::string text(rest_.substr(0, rest_.find_first_of(" ,;()[]=")));
    rest_.remove_prefix(text.size());
    return text;
  }

  std::string assigned_name() {
    const std::string_view before = rest_;
    std::string name = word();
    if (take('=')) return name;
    rest_ = before;
    return {};
  }

  static bool is_number(const std::string& text) {
    return std::isdigit(text.back()) != 0 && std::isalpha(text.front()) == 0;
  }

  Shape list() {
    Shape numbers;
    do {
      const std::string text = word();
      numbers.push_back(is_number(text) ? Dim(std::stoll(text)) : Dim::symbol(text));
    } while (take(','));
    take(']');
    return numbers;
  }

  Attribute attribute_value() {
    if (take('[')) return to_extents(list());
    const std::string text = word();
    if (!is_number(text)) return text;
    return text.find('.') == std::string::npos ? Attribute(std::stoll(text)) : std::stod(text);
  }

  ValueId node(std::string name) {
    std::size_t results = 1;
    if (std::isdigit(name.back()) != 0) {
      results = name.back() - '0';
      name.pop_back();
    }
    std::vector<ValueId> operands;
    Attributes attributes;
    do {
      if (const std::string key = assigned_name(); key.empty()) {
        operands.push_back(value());
      } else {
        attributes.set(key, attribute_value());
      }
    } while (take(','));
    take(')');
    return builder_.add(*ops_.find("", name), operands, attributes, results).front();
  }

  ValueId value() {
    if (take('[')) return builder_.integers(list());
    const std::string name = word();
    if (take('(')) return node(name);
    if (is_number(name)) return builder_.scalar(std::stod(name));
    if (const std::size_t dot = name.find('.'); dot != std::string::npos) {
      const Graph& graph = builder_.graph();
      return graph.result(graph.producer(names_.at(name.substr(0, dot))), name.back() - '0');
    }
    if (!names_.contains(name)) {
      names_[name] = std::isupper(name.front()) != 0 ? builder_.named(name, builder_.weights({3}))
                                                     : builder_.input(name, shape_);
    }
    return names_[name];
  }

  std::string_view rest_;
  Shape shape_;
  OpSet ops_;
  GraphBuilder builder_;
  std::map<std::string, ValueId> names_;
};

std::string expression(const Graph& graph, ValueId value) {
  const NodeId node = graph.producer(value);
  if (node == NodeId::none) {
    if (graph.dims(value) != nullptr) return detail::join_text(*graph.dims(value));
    if (graph.is_input(value) || graph.type(value).shape == Shape{3}) {
      if (!graph.name(value).empty()) return std::string(graph.name(value));
    }
    const std::vector<float> values = graph.constant(value)->evaluate().values<float>();
    return graph.type(value).rank() == 0 ? detail::join_text(values[0]) : detail::join_text(values);
  }
  std::string text;
  for (const ValueId operand : graph.operands(node)) {
    text += (text.empty() ? "" : ", ") + expression(graph, operand);
  }
  for (const auto& [name, attribute] : graph.attributes(node)) {
    if (detail::matching::is_default(graph, node, name, attribute)) continue;
    text += detail::join_text(", ", name, '=', attribute);
  }
  text = detail::join_text(graph.op(node).key.name, '(', text, ')');
  return graph.result_count(node) == 1 ? text
                                       : detail::join_text(text, '.', graph.result_index(value));
}

}  // namespace

Graph parse(std::string_view text, const Shape& input_shape) {
  return Parser(text, input_shape).run();
}

std::string expressions(const Graph& graph) {
  verify(graph);
  std::string text;
  for (std::size_t index = 0; index < graph.output_count(); ++index) {
    text += (index == 0 ? "" : "; ") + expression(graph, graph.output(index));
  }
  return text;
}

NodeId node_named(const Graph& graph, std::string_view name) {
  for (const NodeId node : graph.sorted_nodes()) {
    if (graph.name(node) == name) return node;
  }
  detail::fail(ErrorKind::bad_argument, "no node is named ", name);
}

}  // namespace fusile::test
