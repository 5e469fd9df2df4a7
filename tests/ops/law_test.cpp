// What every operator promises, checked on seeded samples of all of them.
#include <doctest/doctest.h>

#include <algorithm>
#include <functional>

#include "fusile/backend/reference/run.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/ops/builtin.hpp"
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

/// Memory for one tile: unaligned, with gaps, its axes in any order and some of them reversed.
class AwkwardBuffer {
 public:
  AwkwardBuffer(DType dtype, const Extents& extents, Random& random)
      : view_{nullptr, dtype, extents, extents} {
    std::int64_t span = random.integer(1, 2);
    std::int64_t start = 0;
    const std::size_t turn = random.bits();
    for (std::size_t step = 0; step < extents.size(); ++step) {
      const std::size_t axis = (turn % 60 + step) % extents.size();
      const bool reversed = extents[axis] > 0 && random.chance(0.2);
      view_.strides[axis] = reversed ? -span : span;
      if (reversed) start += span * (extents[axis] - 1);
      span *= extents[axis] + 1;
    }
    bytes_.assign(1 + (span * size_of(dtype)), std::byte{0x7f});
    view_.data = bytes_.data() + 1 + (start * size_of(dtype));
  }

  [[nodiscard]] const MutableTensorView& view() const { return view_; }

 private:
  MutableTensorView view_;
  std::vector<std::byte> bytes_;
};

/// A call that sees nothing but the given boxes of a node's operands and results.
class PartialCall {
 public:
  PartialCall(const TextNode& node, const std::vector<Box>& reads, const std::vector<Tensor>& whole,
              const std::vector<Box>& writes, Random& random)
      : attributes_(&node.attributes) {
    buffers_.reserve(reads.size() + writes.size());
    for (std::size_t index = 0; index < reads.size(); ++index) {
      const Tensor& operand = node.operands[index];
      const auto& view =
          buffers_.emplace_back(operand.dtype(), reads[index].extents, random).view();
      if (operand.dtype() != DType::none) copy(operand.view().part(reads[index]), view);
      inputs_.push_back({view, reads[index].origin, operand.extents()});
    }
    for (std::size_t index = 0; index < writes.size(); ++index) {
      const auto& view =
          buffers_.emplace_back(whole[index].dtype(), writes[index].extents, random).view();
      outputs_.push_back({view, writes[index].origin, whole[index].extents()});
    }
  }

  [[nodiscard]] Call call() const { return {inputs_, outputs_, *attributes_}; }

  void check_against(const std::vector<Tensor>& whole) const {
    for (std::size_t index = 0; index < outputs_.size(); ++index) {
      const OutputTile& tile = outputs_[index];
      CHECK(difference(Tensor(tile),
                       Tensor(whole[index].view().part({tile.origin, tile.extents}))) == "");
    }
  }

 private:
  std::vector<AwkwardBuffer> buffers_;
  std::vector<InputTile> inputs_;
  std::vector<OutputTile> outputs_;
  const Attributes* attributes_;
};

std::vector<Box> whole_boxes(const std::vector<Tensor>& tensors) {
  std::vector<Box> boxes;
  boxes.reserve(tensors.size());
  for (const Tensor& tensor : tensors)
    boxes.push_back({Extents(tensor.extents().size(), 0), tensor.extents()});
  return boxes;
}

/// A random box of the first result, and the boxes of the others and of the operands that go with
/// it.
struct Tiling {
  Tiling(const TextNode& node, const IndexMap& map, const std::vector<Tensor>& whole,
         Random& random)
      : writes(whole_boxes(whole)) {
    REQUIRE(map.inputs.size() == node.operands.size());
    REQUIRE(map.other_outputs.size() == whole.size() - 1);
    Box& box = writes[0];
    for (int axis = 0; axis < std::ssize(box.extents); ++axis) {
      if (std::count(map.undivided_axes.begin(), map.undivided_axes.end(), axis) != 0) continue;
      box.origin[axis] = random.integer(0, box.extents[axis] - 1);
      box.extents[axis] = random.integer(1, box.extents[axis] - box.origin[axis]);
    }
    for (std::size_t index = 1; index < whole.size(); ++index) {
      writes[index] = footprint(map.other_outputs[index - 1], whole[index].extents(), box);
    }
    for (std::size_t index = 0; index < map.inputs.size(); ++index) {
      REQUIRE(map.inputs[index].size() == node.operands[index].extents().size());
      reads.push_back(footprint(map.inputs[index], node.operands[index].extents(), box));
    }
  }

  /// The reads, with reduction `axis` cut in two at a share of its length.
  [[nodiscard]] std::array<std::vector<Box>, 2> split(const IndexMap& map, int axis,
                                                      double share) const {
    std::array halves{reads, reads};
    for (std::size_t index = 0; index < reads.size(); ++index) {
      for (std::size_t along = 0; along < map.inputs[index].size(); ++along) {
        if (map.inputs[index][along] != AxisAccess::reduced(axis)) continue;
        const std::int64_t length = reads[index].extents[along];
        const auto cut = static_cast<std::int64_t>(share * static_cast<double>(length));
        halves[0][index].extents[along] = halves[1][index].origin[along] = cut;
        halves[1][index].extents[along] = length - cut;
      }
    }
    return halves;
  }

  std::vector<Box> writes;
  std::vector<Box> reads;
};

int reduction_count(const IndexMap& map) {
  int count = 0;
  for (const Access& access : map.inputs) {
    for (const AxisAccess& along : access) {
      if (along.kind == AxisAccess::Kind::reduced) count = std::max(count, along.axis + 1);
    }
  }
  return count;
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
    const PartialCall all(node, whole_boxes(node.operands), whole, whole_boxes(whole), random);
    node.op->evaluate(all.call());
    all.check_against(whole);
  });
}

TEST_CASE("a tile, made from its footprints alone, is part of the whole") {
  for_each_sample(8, [](TextNode& node, Random& random) {
    const std::vector<Tensor> whole = node.evaluate();
    const std::optional<IndexMap> map = node.index_map();
    for (int tile = 0; map && whole[0].size() != 0 && tile < 4; ++tile) {
      const Tiling tiling(node, *map, whole, random);
      const PartialCall part(node, tiling.reads, whole, tiling.writes, random);
      node.op->evaluate(part.call());
      part.check_against(whole);
    }
  });
}

TEST_CASE("a reduction in two parts, in turn or merged, gives the whole") {
  for_each_sample(8, [](TextNode& node, Random& random) {
    const std::optional<IndexMap> map = node.index_map();
    if (!map || reduction_count(*map) == 0) return;
    const Reducer& reducer = node.op->reducer;
    REQUIRE((reducer.update != nullptr));
    const std::vector<Tensor> whole = node.evaluate();
    if (whole[0].size() == 0) return;
    const Tiling tiling(node, *map, whole, random);
    const auto halves = tiling.split(
        *map, static_cast<int>(random.integer(0, reduction_count(*map) - 1)), random.real(0, 1));
    const PartialCall first(node, halves[0], whole, tiling.writes, random);
    const PartialCall second(node, halves[1], whole, tiling.writes, random);
    Extents partial = tiling.writes[0].extents;
    if (node.op->properties.statistics > 0) partial.back() += node.op->properties.statistics;
    const AwkwardBuffer total(accumulator_dtype(whole[0].dtype()), partial, random);
    const AwkwardBuffer later(total.view().dtype, total.view().extents, random);
    reducer.init(first.call(), total.view());
    reducer.update(first.call(), total.view());
    if (random.chance(0.5)) {
      reducer.update(second.call(), total.view());
    } else {
      reducer.init(second.call(), later.view());
      reducer.update(second.call(), later.view());
      reducer.merge(second.call(), total.view(), later.view());
    }
    reducer.finish(second.call(), total.view());
    second.check_against(whole);
  });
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
