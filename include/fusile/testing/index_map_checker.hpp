#pragma once

#include <span>
#include <string>
#include <vector>

#include "fusile/graph/graph.hpp"
#include "fusile/testing/detail/partial_call.hpp"

namespace fusile {
namespace detail {

/// One node, with its whole results to hold tiles against.
class MapTrial {
 public:
  MapTrial(const OpInfo& op, std::span<const Tensor> operands, Attributes attributes,
           std::size_t result_count)
      : op_(op), operands_(operands), attributes_(std::move(attributes)) {
    const std::vector<Constant> constants(operands.begin(), operands.end());
    std::vector<TensorType> types(operands.size());
    std::vector<OperandFacts> facts(operands.size());
    for (std::size_t index = 0; index < operands.size(); ++index) {
      types[index] = operands[index].type();
      if (types[index].dtype != DType::none) facts[index] = {&types[index], &constants[index]};
    }
    const TensorTypes inferred = infer_node(op, facts, attributes_, result_count);
    const std::span results(inferred.data(), inferred.size());
    if (op.index_map != nullptr) map_ = op.index_map({facts, attributes_, result_count}, results);
    if (!map_) fail(ErrorKind::bad_argument, op.key.name, " has no index map for these operands");
    whole_ = evaluate(op, operands, attributes_, results);
  }

  /// What is wrong with one random tile; empty if nothing is.
  [[nodiscard]] std::string try_tile(Random& random) const {
    if (whole_[0].size() == 0) return {};
    const RandomTile tile(operands_, *map_, whole_, random);
    const PartialCall part(operands_, attributes_, tile.reads, whole_, tile.writes, random);
    op_.evaluate(part.call());
    std::string wrong = part.difference(whole_);
    const bool splits = wrong.empty() && reduction_count(*map_) > 0;
    if (splits) wrong = try_in_parts(tile, random);
    if (wrong.empty()) return {};
    return join_text(
        op_.key.name, ": the tile ", tile.writes[0].extents, " at ", tile.writes[0].origin,
        splits ? ", reduced in two parts," : ", made from what the index map says it reads,",
        " is not that part of the whole: ", wrong);
  }

 private:
  [[nodiscard]] std::string try_in_parts(const RandomTile& tile, Random& random) const {
    const Reducer& reducer = op_.reducer;
    if (reducer.update == nullptr) return "the map has a reduced axis, and there is no `update`";
    const auto axis = static_cast<int>(random.integer(0, reduction_count(*map_) - 1));
    const auto halves = tile.split(*map_, axis, random.real(0, 1));
    const PartialCall first(operands_, attributes_, halves[0], whole_, tile.writes, random);
    const PartialCall second(operands_, attributes_, halves[1], whole_, tile.writes, random);
    const DType dtype = accumulator_dtype(whole_[0].dtype());
    Extents partial = tile.writes[0].extents;
    if (op_.properties.statistics > 0) partial.back() += op_.properties.statistics;
    const AwkwardBuffer total(dtype, partial, partial, random);
    const AwkwardBuffer later(dtype, partial, partial, random);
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
    return second.difference(whole_);
  }

  const OpInfo& op_;
  std::span<const Tensor> operands_;
  Attributes attributes_;
  std::optional<IndexMap> map_;
  std::vector<Tensor> whole_;
};

}  // namespace detail

namespace testing {

struct IndexMapOptions {
  std::size_t result_count = 1;
  int tiles = 64;
  std::uint64_t seed = 1;
};

/// Makes random tiles of the results, each from nothing but what the index map says it reads, on
/// strided and unaligned memory, and with reductions in parts too. Gives one line about the first
/// that differs from the whole result, and else nothing. An absent operand is an empty `Tensor`.
[[nodiscard]] inline std::string check_index_map(const OpInfo& op, std::span<const Tensor> operands,
                                                 const Attributes& attributes = {},
                                                 const IndexMapOptions& options = {}) {
  const detail::MapTrial trial(op, operands, attributes, options.result_count);
  const detail::StandardFloatMode mode;
  Random random(options.seed);
  std::string wrong;
  for (int tile = 0; tile < options.tiles && wrong.empty(); ++tile) wrong = trial.try_tile(random);
  return wrong;
}

template <ExecutableOperator Op>
[[nodiscard]] std::string check_index_map(std::span<const Tensor> operands,
                                          const Attributes& attributes = {},
                                          const IndexMapOptions& options = {}) {
  return check_index_map(op_info<Op>(), operands, attributes, options);
}

}  // namespace testing
}  // namespace fusile
