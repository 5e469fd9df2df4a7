// What every operator promises, checked on seeded samples of all of them.
#include <doctest/doctest.h>

#include <algorithm>
#include <functional>

#include "fusile/backend/reference/run.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/ops/builtin.hpp"
#include "fusile/testing/index_map_checker.hpp"
#include "node_text.hpp"

namespace fusile::test {
namespace {

void for_each_sample(int rounds, const std::function<void(TextNode&, Random&)>& check) {
  Random random(1);
  for (const std::string& text : sample_nodes()) {
    for (int round = 0; round < rounds; ++round) {
      CAPTURE(text);
      CAPTURE(round);
      TextNode node(text, random);
      check(node, random);
    }
  }
}

/// Makes one small change to a valid node: to an operand's shape, type or values, or an attribute.
void damage(TextNode& node, Random& random) {
  Tensor& operand = node.operands[random.bits() % node.operands.size()];
  const DType dtype = operand.dtype() == DType::none ? DType::int64 : operand.dtype();
  Extents extents = operand.extents();
  const std::int64_t kind = random.integer(0, node.op->attributes.empty() ? 5 : 8);
  if (kind == 0) extents.push_back(random.integer(1, 2));
  if (kind == 1 && !extents.empty()) extents.pop_back();
  if (kind == 2 && !extents.empty()) extents[random.bits() % extents.size()] = random.integer(0, 3);
  if (kind < 4) operand = random_tensor(random, dtype, extents, -9, 9);
  if (kind == 4)
    operand = random_tensor(random, static_cast<DType>(random.integer(1, 13)), extents);
  if (kind == 5) operand = Tensor();
  if (kind < 6) return;
  const AttributeSpec& spec = random.pick(node.op->attributes);
  Extents list(random.integer(0, 4));
  for (std::int64_t& element : list) element = random.integer(-1, 4);
  node.attributes.set(spec.name, spec.kind == AttributeKind::integers ? Attribute(list)
                                 : spec.kind == AttributeKind::text
                                     ? Attribute("?")
                                     : Attribute(random.integer(-5, 9)));
}

/// y[i] = x[i + 1] - x[i], with a map that says it reads `Reach` elements.
template <int Reach>
struct Difference {
  static constexpr std::string_view name = "Difference";
  static constexpr std::array operands{operand("x")};

  static TensorTypes infer(const Signature& node) {
    return {{node.dtype(0), {node.shape(0)[0], node.shape(0)[1] - 1}}};
  }
  static std::optional<IndexMap> index_map(const Signature& node,
                                           std::span<const TensorType> /*results*/) {
    IndexMap map{{broadcast_access(node.shape(0), 2)}};
    map.inputs[0][1].extent = Reach;
    return map;
  }
  static void evaluate(const Call& call) {
    TensorView left = call.input(0);
    left.extents = call.output().extents;
    TensorView right = left;
    right.data += left.strides[1] * size_of(left.dtype);
    std::vector<float> values = read<float>(right);
    std::transform(values.begin(), values.end(), read<float>(left).begin(), values.begin(),
                   std::minus());
    write(call.output(), values);
  }
};

}  // namespace

TEST_CASE("every operator has a sample") {
  const std::vector<std::string> samples = sample_nodes();
  for (const OpInfo* op : builtin_ops().all()) {
    const std::string start = std::string(op->key.name) + ' ';
    CAPTURE(start);
    CHECK((op->op_class == OpClass::control ||
           std::any_of(samples.begin(), samples.end(),
                       [&](auto& text) { return text.starts_with(start); })));
  }
}

TEST_CASE("strides and alignment do not matter") {
  for_each_sample(3, [](TextNode& node, Random& random) {
    const std::vector<Tensor> whole = node.evaluate();
    const detail::PartialCall all(node.operands, node.attributes,
                                  detail::whole_boxes(node.operands), whole,
                                  detail::whole_boxes(whole), random);
    node.op->evaluate(all.call());
    CHECK(all.difference(whole) == "");
  });
}

TEST_CASE("a tile, made from its footprints alone, whole or in parts, is part of the whole") {
  for_each_sample(8, [](TextNode& node, Random& random) {
    if (!node.index_map()) return;
    CHECK(testing::check_index_map(*node.op, node.operands, node.attributes,
                                   {node.result_count, 4, random.bits()}) == "");
  });
}

TEST_CASE("an index map that the arithmetic does not follow is found out") {
  Random random(1);
  const std::array operands{random_tensor(random, DType::float32, {3, 8})};
  CHECK(testing::check_index_map<Difference<2>>(operands) == "");
  CHECK(testing::check_index_map<Difference<1>>(operands).starts_with("Difference: the tile "));
}

TEST_CASE("a decomposition gives what its operator gives") {
  for_each_sample(6, [](TextNode& node, Random& /*random*/) {
    if (node.op->decompose == nullptr) return;
    Graph graph = node.graph();
    decompose(graph, NodeId{0});
    const std::vector<NamedTensor> parts = reference::run(graph, {});
    const std::vector<Tensor> whole = node.evaluate();
    for (std::size_t index = 0; index < whole.size(); ++index) {
      CHECK(difference(parts[index].tensor, whole[index]) == "");
    }
  });
}

TEST_CASE("a damaged node runs, or is refused in one line") {
  for_each_sample(40, [](TextNode& node, Random& random) {
    damage(node, random);
    try {
      CHECK(reference::run(node.graph(), {}).size() == node.result_count);
    } catch (const Error& error) {
      CHECK(std::string_view(error.what()).find('\n') == std::string_view::npos);
      CHECK(error.node() != "");
    }
  });
}

}  // namespace fusile::test
