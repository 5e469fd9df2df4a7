// A step's arithmetic: the operator's own, but for how the chip narrows integers.
#include <algorithm>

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

}  // namespace
}  // namespace detail

void run_reference(const TileCall& tile) {
  const OpInfo& op = *tile.step.op;
  const bool own_way =
      tile.target.requantization != Requantization() && detail::is_requantized_product(op.key);
  switch (tile.step.phase) {
    case Step::Phase::init: return op.reducer.init(tile.call, tile.scratch);
    case Step::Phase::update: return op.reducer.update(tile.call, tile.scratch);
    case Step::Phase::finish:
      return own_way ? detail::finish_product(tile, tile.scratch)
                     : op.reducer.finish(tile.call, tile.scratch);
    case Step::Phase::whole: break;
  }
  if (!own_way) return op.evaluate(tile.call);
  Tensor sums(DType::int32, tile.call.output().extents);
  op.reducer.update(tile.call, sums.mutable_view());
  detail::finish_product(tile, sums.view());
}

}  // namespace fusile
