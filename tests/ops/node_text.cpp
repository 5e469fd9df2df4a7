#include "node_text.hpp"

#include <array>
#include <cctype>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/ops/builtin.hpp"

namespace fusile::test {
namespace {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(separator), text.size());
    if (end > 0) parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

std::string between(const std::string& word, char open, char close) {
  const std::size_t start = word.find(open) + 1;
  return word.substr(start, word.find(close) - start);
}

class WordReader {
 public:
  explicit WordReader(Random& random) : random_(&random) {
    for (char letter = 'a'; letter <= 'z'; ++letter) {
      letters_[letter] = random.integer(1, 3);
      letters_[std::toupper(letter)] = random.integer(5, 9);
    }
  }

  [[nodiscard]] Extents integers(std::string_view list) const {
    Extents values;
    for (const std::string& part : split(list, ',')) {
      values.push_back(std::isalpha(part[0]) != 0 ? letters_[part[0]] : std::stoll(part));
    }
    return values;
  }

  [[nodiscard]] Tensor tensor(const std::string& word) const {
    if (word == "_") return {};
    const DType dtype = dtype_named(word.substr(0, word.find_first_of("[{")));
    const bool shaped = word.find('[') != std::string::npos;
    Extents extents = shaped ? integers(between(word, '[', ']')) : Extents();
    if (word.find('{') == std::string::npos) return drawn(word, dtype, extents);
    const std::string list = between(word, '{', '}');
    if (!shaped) extents = {std::ssize(split(list, ','))};
    if (!is_float(dtype)) {
      const Extents values = integers(list);
      return {dtype, extents, std::vector(values.begin(), values.end())};
    }
    std::vector<double> values;
    for (const std::string& part : split(list, ',')) values.push_back(std::stod(part));
    return {dtype, extents, values};
  }

  [[nodiscard]] Attribute attribute(AttributeKind kind, const std::string& word) const {
    switch (kind) {
      case AttributeKind::integer: return integers(word)[0];
      case AttributeKind::real: return std::stod(word);
      case AttributeKind::integers: return integers(word);
      case AttributeKind::reals: return tensor("d{" + word + "}").values<double>();
      case AttributeKind::tensor: return tensor(word);
      default: return word;
    }
  }

 private:
  static DType dtype_named(const std::string& name) {
    const std::vector<std::string> names = split("f d h bf i8 i16 i32 i u8 u16 u32 u64 b", ' ');
    return static_cast<DType>(std::find(names.begin(), names.end(), name) - names.begin() + 1);
  }

  [[nodiscard]] Tensor drawn(const std::string& word, DType dtype, const Extents& extents) const {
    if (word.find('~') != std::string::npos) {
      const std::vector<std::string> range = split(word.substr(word.find('~') + 1), ':');
      return random_tensor(*random_, dtype, extents, std::stod(range[0]), std::stod(range[1]));
    }
    const double most = is_float(dtype) ? 2 : 100;
    return random_tensor(*random_, dtype, extents, dtype >= DType::uint8 ? 0 : -most, most);
  }

  Random* random_;
  std::array<std::int64_t, 128> letters_{};
};

/// Gives `use` the facts of `operands`, all as constants.
auto with_facts(const std::vector<Tensor>& operands, const auto& use) {
  std::vector<TensorType> types(operands.size());
  std::vector<Constant> constants(operands.begin(), operands.end());
  std::vector<OperandFacts> facts(operands.size());
  for (std::size_t index = 0; index < operands.size(); ++index) {
    types[index] = operands[index].type();
    if (types[index].dtype != DType::none) facts[index] = {&types[index], &constants[index]};
  }
  return use(facts);
}

}  // namespace

TextNode::TextNode(std::string_view text, Random& random) {
  const WordReader reader(random);
  const std::vector<std::string> words = split(text, ' ');
  op = builtin_ops().find("", words[0]);
  if (op == nullptr) op = builtin_ops().find("fusile", words[0]);
  if (op == nullptr) throw std::invalid_argument("no operator " + words[0]);
  std::vector<Tensor>* tensors = &operands;
  for (const std::string& word : std::span(words).subspan(1)) {
    if (word == "->") {
      tensors = &expected;
    } else if (word[0] == '*') {
      result_count = std::stoul(word.substr(1));
    } else if (const std::size_t equals = word.find('='); equals != std::string::npos) {
      const AttributeSpec* spec = op->find_attribute(word.substr(0, equals));
      if (spec == nullptr) throw std::invalid_argument("no attribute " + word);
      attributes.set(spec->name, reader.attribute(spec->kind, word.substr(equals + 1)));
    } else {
      tensors->push_back(reader.tensor(word));
    }
  }
  result_count = std::max(result_count, expected.size());
}

TensorTypes TextNode::infer() {
  return with_facts(operands, [&](std::span<const OperandFacts> facts) {
    return detail::infer_node(*op, facts, attributes, result_count);
  });
}

std::optional<IndexMap> TextNode::index_map() {
  const TensorTypes types = infer();
  if (op->index_map == nullptr) return std::nullopt;
  return with_facts(operands, [&](std::span<const OperandFacts> facts) {
    return op->index_map({facts, attributes, result_count}, {types.data(), types.size()});
  });
}

std::vector<Tensor> TextNode::evaluate() {
  const TensorTypes types = infer();
  return fusile::evaluate(*op, operands, attributes, {types.data(), types.size()});
}

Graph TextNode::graph() const {
  Graph graph;
  std::vector<ValueId> values;
  values.reserve(operands.size());
  for (const Tensor& tensor : operands) {
    values.push_back(tensor.dtype() == DType::none ? ValueId::none : graph.add_constant(tensor));
  }
  const NodeId node = graph.add_node(*op, values, attributes, result_count);
  for (std::size_t index = 0; index < result_count; ++index) {
    graph.add_output(std::to_string(index), graph.result(node, index));
  }
  return graph;
}

std::string difference(const Tensor& actual, const Tensor& expected) {
  const DType dtype = expected.dtype();
  const double share = !is_float(dtype) ? 0 : size_of(dtype) == 2 ? 4e-3 : 1e-5;
  return reference::compare(actual, expected, {.share_of_largest = share, .atol = share})
      .description;
}

}  // namespace fusile::test
