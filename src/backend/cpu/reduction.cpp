// Reductions and global pools, over the axes that the index map does not follow.
#include <algorithm>
#include <cmath>

#include "fusile/ops/detail/folding.hpp"
#include "merged_axes.hpp"
#include "whole_tiles.hpp"

namespace fusile::cpu::detail {
namespace {

/// What is made of a total.
enum class Finish : std::uint8_t { none, mean, root, logarithm, log_sum_exp };

struct Formula {
  FoldKind kind;
  Finish finish = Finish::none;
};

/// How one part of a split reduction stands to the totals, which lie densely in the result's order.
struct ReducedPart {
  ReducedPart(const StepCall& call, const Access& access)
      : dense(
            strides_of(call.output.extents, layout_of(call.output.extents, call.output.strides))) {
    const InputTile& x = call.inputs[0];
    for (std::size_t axis = 0; axis < x.rank(); ++axis) {
      const bool is_kept = access[axis].kind == AxisAccess::Kind::window;
      total_strides.push_back(is_kept ? dense[access[axis].axis] : 0);
      if (is_kept) continue;
      is_first = is_first && x.origin[axis] == 0;
      is_last = is_last && x.origin[axis] + x.extents[axis] == x.whole[axis];
      terms *= x.whole[axis];
    }
  }

  Extents dense;
  Extents total_strides;  ///< For each axis of the operand.
  bool is_first = true;
  bool is_last = true;
  Index terms = 1;
};

class FloatReduction final : public Routine {
 public:
  FloatReduction(Access access, Formula formula) : access_(std::move(access)), formula_(formula) {}

  void run(const StepCall& call, Worker& worker) const override {
    const OutputTile& y = call.output;
    const ReducedPart part(call, access_);
    const Index count = y.size();
    // Room for `take_exponentials` too.
    double* totals = room(worker.totals, 2 * count);
    if (part.is_first) std::fill_n(totals, count, empty_total(formula_.kind));
    if (formula_.finish == Finish::log_sum_exp) {
      take_exponentials(call.inputs[0], part, {totals, totals + count}, worker);
    } else {
      fold_tile(formula_.kind, call.inputs[0], totals, part.total_strides, *worker.kernels);
    }
    if (!part.is_last) return;
    const MutableTensorView results =
        float_view(room(worker.staging[0], count), y.extents, part.dense);
    const double share = formula_.finish == Finish::mean ? 1 / static_cast<double>(part.terms) : 1;
    std::transform(totals, totals + count, floats(results), [&](double total) {
      return static_cast<float>(formula_.finish == Finish::root        ? std::sqrt(total)
                                : formula_.finish == Finish::logarithm ? std::log(total)
                                                                       : total * share);
    });
    fusile::detail::copy_tile(results, y);
  }

 private:
  /// Each total is the logarithm of its sum so far. The terms are taken relative to the largest.
  static void take_exponentials(const InputTile& x, const ReducedPart& part,
                                std::span<double> totals, Worker& worker) {
    const std::span sums(totals.data() + totals.size(), totals.size());
    std::ranges::copy(totals, sums.begin());
    fold_tile(FoldKind::max, x, sums.data(), part.total_strides, *worker.kernels);
    float* shifts = room(worker.staging[spare_staging], std::ssize(totals));
    for (std::size_t i = 0; i < totals.size(); ++i) {
      shifts[i] = std::isfinite(sums[i]) ? static_cast<float>(sums[i]) : 0;
      sums[i] = std::exp(totals[i] - shifts[i]);
    }
    const MutableTensorView terms =
        staged(worker, spare_staging + 1, x.extents, layout_of(x.extents, x.strides));
    const TensorView shifted = terms;
    const TensorView by = float_view(shifts, x.extents, part.total_strides);
    map_tile(MapKind::sub, {&x, &by}, terms, worker);
    map_tile(MapKind::exp, {&shifted}, terms, worker);
    fold_tile(FoldKind::sum, terms, sums.data(), part.total_strides, *worker.kernels);
    for (std::size_t i = 0; i < totals.size(); ++i) totals[i] = shifts[i] + std::log(sums[i]);
  }

  Access access_;
  Formula formula_;
};

/// Takes a row in, into one total or, with a step, into one for each element.
template <class T>
void fold_integers(FoldKind kind, const std::byte* row, Index step, Index count, Index* totals,
                   Index total_step) {
  namespace kit = fusile::detail::kit;
  const auto* x = reinterpret_cast<const T*>(row);
  const auto take = [=](const auto& combine) {
    if (total_step != 0) {
      for (Index i = 0; i < count; ++i)
        totals[i * total_step] = combine(totals[i * total_step], x[i * step]);
      return;
    }
    Index total = *totals;
    for (Index i = 0; i < count; ++i) total = combine(total, x[i * step]);
    *totals = total;
  };
  if (kind == FoldKind::sum) take([](Index a, Index b) { return kit::plus(a, b); });
  if (kind == FoldKind::product) take([](Index a, Index b) { return kit::times(a, b); });
  if (kind == FoldKind::max) take([](Index a, Index b) { return std::max(a, b); });
  if (kind == FoldKind::min) take([](Index a, Index b) { return std::min(a, b); });
}

class IntegerReduction final : public Routine {
 public:
  IntegerReduction(Access access, FoldKind kind) : access_(std::move(access)), kind_(kind) {}

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const OutputTile& y = call.output;
    const ReducedPart part(call, access_);
    Index* totals = room(worker.integer_totals, y.size());
    const auto [least, most] = fusile::detail::kit::limits_of<Index>(x.dtype);
    const Index start = kind_ == FoldKind::max       ? least
                        : kind_ == FoldKind::min     ? most
                        : kind_ == FoldKind::product ? 1
                                                     : 0;
    if (part.is_first) std::fill_n(totals, y.size(), start);
    const auto loop = x.dtype == DType::int64   ? fold_integers<std::int64_t>
                      : x.dtype == DType::int32 ? fold_integers<std::int32_t>
                                                : fold_integers<std::uint8_t>;
    const Merged merged(x.extents, x.strides, part.total_strides);
    merged.for_each_row([&](const auto& offsets) {
      loop(kind_, x.data + (offsets[0] * size_of(x.dtype)), merged.step(0), merged.extents.back(),
           totals + offsets[1], merged.step(1));
    });
    if (!part.is_last) return;
    for_each_offset<2>(y.extents, y.rank(), {&y.strides, &part.dense}, [&](const auto& offsets) {
      const Index total = totals[offsets[1]];
      if (y.dtype == DType::int64) reinterpret_cast<std::int64_t*>(y.data)[offsets[0]] = total;
      if (y.dtype == DType::int32)
        reinterpret_cast<std::int32_t*>(y.data)[offsets[0]] = static_cast<std::int32_t>(total);
      if (y.dtype == DType::boolean) y.data[offsets[0]] = static_cast<std::byte>(total != 0);
    });
  }

 private:
  Access access_;
  FoldKind kind_;
};

std::optional<Formula> formula_for(const Operation& operation) {
  using enum FoldKind;
  static constexpr std::array<std::pair<std::string_view, Formula>, 12> formulas{{
      {"ReduceSum", {sum}},
      {"ReduceMean", {sum, Finish::mean}},
      {"GlobalAveragePool", {sum, Finish::mean}},
      {"ReduceMax", {max}},
      {"GlobalMaxPool", {max}},
      {"ReduceMin", {min}},
      {"ReduceProd", {product}},
      {"ReduceL1", {magnitudes}},
      {"ReduceSumSquare", {squares}},
      {"ReduceL2", {squares, Finish::root}},
      {"ReduceLogSum", {sum, Finish::logarithm}},
      {"ReduceLogSumExp", {max, Finish::log_sum_exp}},
  }};
  for (const auto& [name, formula] : formulas) {
    if (name == operation.name) return formula;
  }
  if (operation.name != "GlobalLpPool") return std::nullopt;
  const Index power = operation.attributes.integer("p");
  if (power == 1) return Formula{magnitudes};
  return power == 2 ? std::optional(Formula{squares, Finish::root}) : std::nullopt;
}

}  // namespace

void fold_tile(FoldKind kind, const TensorView& x, double* totals, const Extents& total_strides,
               const Microkernels& kernels) {
  const Merged merged(x.extents, x.strides, total_strides);
  const Index count = merged.extents.back();
  if (merged.step(0) != 1 || merged.step(1) > 1) {
    return merged.for_each_row([&](const auto& offsets) {
      for (Index i = 0; i < count; ++i) {
        double& total = totals[offsets[1] + (i * merged.step(1))];
        total = folded(kind, total, term_of(kind, floats(x)[offsets[0] + (i * merged.step(0))]));
      }
    });
  }
  const std::size_t rows = merged.extents.size() - 2;
  const Extents& from = merged.strides[0];
  const Extents& to = merged.strides[1];
  for_each_offset<2>(merged.extents, rows, {&from, &to}, [&](const auto& offsets) {
    kernels.fold({kind, floats(x) + offsets[0], merged.extents[rows], from[rows], count,
                  totals + offsets[1], to[rows], merged.step(1) == 1});
  });
}

std::unique_ptr<Routine> reduction_routine(const Operation& operation) {
  const std::optional<Formula> formula = formula_for(operation);
  if (!formula) return nullptr;
  const DType dtype = operation.node.dtype(0);
  if (dtype == DType::float32)
    return std::make_unique<FloatReduction>(operation.first_access, *formula);
  const bool is_plain = formula->finish == Finish::none && formula->kind != FoldKind::magnitudes &&
                        formula->kind != FoldKind::squares;
  if (!is_plain || (dtype != DType::int64 && dtype != DType::int32 && dtype != DType::boolean))
    return nullptr;
  return std::make_unique<IntegerReduction>(operation.first_access, formula->kind);
}

}  // namespace fusile::cpu::detail
