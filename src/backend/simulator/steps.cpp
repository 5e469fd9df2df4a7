// A step's arithmetic: the operator's own, but for how the chip narrows integers.
#include <algorithm>
#include <numeric>

#include "fusile/backend/simulator/own_kernels.hpp"
#include "fusile/program/requantize.hpp"

namespace fusile {
namespace detail {
namespace {

/// Where ONNX's QLinear operators, and fusile's, keep their operands.
enum QLinearOperand : std::uint8_t { x_scale = 1, w_scale = 4, y_scale = 6, y_zero = 7, bias = 8 };

bool is_requantized_product(const OpKey& op) {
  return (op.domain.empty() && (op.name == "QLinearConv" || op.name == "QLinearMatMul")) ||
         (op.domain == "fusile" && op.name == "QLinearGemm");
}

/// An operand for each element of the result. A vector runs along `axis`; the rest broadcast.
template <class T>
std::vector<T> spread(const Call& call, std::size_t operand, std::size_t axis) {
  const Extents& extents = call.output().extents;
  if (!call.has(operand)) return std::vector<T>(element_count(extents));
  TensorView view = call.input(operand);
  if (view.size() == 1) {
    view.extents.clear();
    view.strides.clear();
  } else if (view.rank() == 1) {
    view.extents.resize(extents.size() - axis, 1);
    view.strides.resize(extents.size() - axis, 0);
  }
  return read<T>(view.broadcast_to(extents));
}

void finish_product(const TileCall& tile, const TensorView& partial) {
  const Call& call = tile.call;
  const std::size_t rank = call.output().rank();
  const std::size_t columns = tile.step.op->key.name == "QLinearConv" ? 1 : rank - 1;
  std::vector<std::int64_t> values = read<std::int64_t>(partial);
  const auto biases = spread<std::int64_t>(call, bias, columns);
  const auto left = spread<double>(call, x_scale, rank - 2);
  const auto right = spread<double>(call, w_scale, columns);
  const double divisor = read<double>(call.input(y_scale)).front();
  const std::int64_t zero = read<std::int64_t>(call.input(y_zero)).front();
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto sum = std::clamp<std::int64_t>(values[i] + biases[i], INT32_MIN, INT32_MAX);
    values[i] = requantize(static_cast<std::int32_t>(sum), left[i] * right[i] / divisor, zero,
                           call.output().dtype, tile.target.requantization);
  }
  write(call.output(), values);
}

/// One of the scalars that follow an input of QLinearAdd or QLinearGlobalAveragePool.
double parameter(const Call& call, std::size_t operand) {
  return read<double>(call.input(operand)).front();
}

std::int64_t narrowed(const TileCall& tile, std::int64_t sum, double scale) {
  const Call& call = tile.call;
  const std::size_t last = call.inputs.size() - 1;
  return requantize(static_cast<std::int32_t>(std::clamp<std::int64_t>(sum, INT32_MIN, INT32_MAX)),
                    scale / parameter(call, last - 1),
                    static_cast<std::int64_t>(parameter(call, last)), call.output().dtype,
                    tile.target.requantization);
}

/// Each term is widened by 20 bits and brought to a common scale, and their sum is requantised.
void add_integers(const TileCall& tile) {
  constexpr std::int32_t widening = 1 << 20;
  const Call& call = tile.call;
  const double common = 2 * std::max(parameter(call, 1), parameter(call, 4));
  std::vector<std::int64_t> sums(call.output().size());
  for (const std::size_t term : {0, 3}) {
    const auto values = read<std::int32_t>(call.input(term).broadcast_to(call.output().extents));
    const double scale = parameter(call, term + 1) / common;
    const auto zero = static_cast<std::int32_t>(parameter(call, term + 2));
    for (std::size_t i = 0; i < sums.size(); ++i)
      sums[i] += requantize((values[i] - zero) * widening, scale, 0, DType::int32,
                            tile.target.requantization);
  }
  for (std::int64_t& sum : sums) sum = narrowed(tile, sum, common / widening);
  write(call.output(), sums);
}

void average_integers(const TileCall& tile) {
  const Call& call = tile.call;
  const auto values = read<std::int64_t>(call.input(0));
  const std::int64_t count = std::ssize(values) / call.output().size();
  const auto zero = static_cast<std::int64_t>(parameter(call, 2));
  std::vector<std::int64_t> means;
  for (auto first = values.begin(); first != values.end(); first += count) {
    means.push_back(narrowed(tile, std::accumulate(first, first + count, -count * zero),
                             parameter(call, 1) / static_cast<double>(count)));
  }
  write(call.output(), means);
}

}  // namespace
}  // namespace detail

void run_reference(const TileCall& tile) {
  const OpInfo& op = *tile.step.op;
  const bool departs = tile.target.requantization != Requantization();
  if (departs && op.key == OpKey{"fusile", "QLinearAdd"}) return detail::add_integers(tile);
  if (departs && op.key == OpKey{"fusile", "QLinearGlobalAveragePool"})
    return detail::average_integers(tile);
  const bool own_way = departs && detail::is_requantized_product(op.key);
  switch (tile.step.phase) {
    case Step::Phase::init: return op.reducer.init(tile.call, tile.scratch);
    case Step::Phase::update: return op.reducer.update(tile.call, tile.scratch);
    case Step::Phase::finish:
      return own_way ? detail::finish_product(tile, tile.scratch)
                     : op.reducer.finish(tile.call, tile.scratch);
    case Step::Phase::merge: return;  // Between cores, so the simulator does it itself.
    case Step::Phase::whole: break;
  }
  if (!own_way) return op.evaluate(tile.call);
  Tensor sums(DType::int32, tile.call.output().extents);
  op.reducer.update(tile.call, sums.mutable_view());
  detail::finish_product(tile, sums.view());
}

}  // namespace fusile
