// Attention with an online softmax: no more than one block of scores ever exists.
#include <cmath>
#include <utility>

#include "fusile/ops/fused_attention.hpp"
#include "panels.hpp"

namespace fusile::cpu::detail {
namespace {

/// A matrix within one head.
template <class T>
struct Head {
  T* data;
  Index row_step;
  Index column_step;

  Head(const auto& view, Index sample, Index head)
      : data(reinterpret_cast<T*>(view.data) + (sample * view.strides[0]) +
             (head * view.strides[1])),
        row_step(view.strides[2]),
        column_step(view.strides[3]) {}

  [[nodiscard]] T* row(Index index) const { return data + (index * row_step); }
};

void scale_row(float* row, Index count, float factor, const Microkernels& kernels) {
  const std::array<const float*, 1> only{row};
  kernels.blend(only, &factor, row, count);
}

/// Zeroes the `count` scores whose flags, which lie `step` apart, are false.
void select_scores(float* scores, const std::uint8_t* keep, Index step, Index count) {
  for (Index key = 0; key < count; ++key) scores[key] = keep[key * step] != 0 ? scores[key] : 0;
}

/// Scales `count` scores and adds a mask, whose elements lie `step` apart.
void mask_scores(float* scores, float scale, const float* mask, Index step, Index count,
                 const Microkernels& kernels) {
  if (step == 1) {
    const std::array<const float*, 2> rows{scores, mask};
    kernels.blend(rows, std::array{scale, 1.0F}.data(), scores, count);
    return;
  }
  for (Index key = 0; key < count; ++key) scores[key] = (scores[key] * scale) + mask[key * step];
}

class Attention final : public Routine {
 public:
  explicit Attention(const Operation& operation)
      : scale_(static_cast<float>(operation.attributes.real("scale"))),
        zero_nan_rows_(operation.attributes.integer("zero_nan_rows") != 0),
        zero_blind_rows_(operation.has(3) &&
                         op::ScaledAttention::zeroes_blind_rows(operation.attributes)),
        group_(operation.extents(0)[1] / operation.extents(1)[1]) {}

  [[nodiscard]] Needs needs() const override { return {{-1, std::nullopt, std::nullopt, -1}, -1}; }

  void run(const StepCall& call, Worker& worker) const override {
    const OutputTile& y = call.output;
    const Index keys = call.inputs[1].extents[2];
    const auto over_scores = [&](std::size_t operand) {
      return call.has(operand) ? call.inputs[operand].broadcast_to(
                                     {y.extents[0], y.extents[1], y.extents[2], keys})
                               : TensorView{nullptr, DType::none, {}, Extents(4, 0)};
    };
    const TensorView keep = over_scores(4);
    SmallVector<TensorView, most_masks> masks;
    for (std::size_t operand = 3; operand < call.inputs.size(); ++operand) {
      if (operand != 4 && call.has(operand)) masks.push_back(over_scores(operand));
    }
    const auto heads_of = [&](Index sample, Index head) {
      const Index key_head = ((y.origin[1] + head) / group_) - call.inputs[1].origin[1];
      Heads heads{{call.inputs[0], sample, head},
                  {call.inputs[1], sample, key_head},
                  {call.inputs[2], sample, key_head},
                  {keep, sample, head},
                  {y, sample, head}};
      for (const TensorView& mask : masks) heads.masks.emplace_back(mask, sample, head);
      return heads;
    };
    const Index queries = y.extents[2];
    const Index part = fusile::detail::round_up(even_part(keys, most_keys), score_granule);
    float* const states = room(worker.staging[1], 2 * queries * y.extents[1]);
    for (Index sample = 0; sample < y.extents[0]; ++sample) {
      // The heads of a group take their turns at each part of the keys, while it is in cache.
      for (Index start = 0, end = 0; start < y.extents[1]; start = end) {
        end = std::min(y.extents[1], start + group_ - ((y.origin[1] + start) % group_));
        for (Index first = 0; first < keys; first += part) {
          const Keys some = lay_out(call, heads_of(sample, start), first,
                                    std::min(part, keys - first), (end - start) * queries, worker);
          for (Index head = start; head < end; ++head)
            take_keys(heads_of(sample, head), some,
                      {states + (2 * queries * head), static_cast<std::size_t>(2 * queries)},
                      worker);
        }
        for (Index head = start; head < end; ++head) {
          const Heads heads = heads_of(sample, head);
          for (Index row = 0; row < queries; ++row) {
            // A row with a NaN or with no key left has no softmax.
            const float total = keys > 0 ? states[(((2 * head) + 1) * queries) + row] : 0;
            const float share = total > 0                          ? 1 / total
                                : weighs_by_zero(heads, row, keys) ? 0
                                                                   : std::nanf("");
            scale_row(heads.y.row(row), y.extents[3], share, *worker.kernels);
          }
        }
      }
    }
  }

 private:
  static constexpr Index most_keys = 256;
  static constexpr Index most_queries = 48;
  static constexpr std::size_t most_masks = 6;  ///< As many as the rule gives; more would allocate.

  struct Heads {
    Head<const float> q;
    Head<const float> k;
    Head<const float> v;
    Head<const std::uint8_t> keep;
    Head<float> y;
    SmallVector<Head<const float>, most_masks> masks;
  };

  /// A part of the keys, and their values.
  struct Keys {
    Index first;
    PanelShape keys;
    PanelShape values;
    const float* key_panels = nullptr;  ///< Null if they are read in place.
    const float* value_panels = nullptr;
  };

  /// Packs them, unless there are too few queries to repay that, as when decoding.
  static Keys lay_out(const StepCall& call, const Heads& heads, Index first, Index count,
                      Index queries, Worker& worker) {
    constexpr Index few_queries = 8;
    const Microkernels& kernels = *worker.kernels;
    const PanelShape keys{count, 1, call.inputs[1].extents[3]};
    const PanelShape values{call.output.extents[3], 1, count};
    if (queries <= few_queries && heads.k.column_step == 1 && heads.v.column_step == 1 &&
        keys.depth % kernels.lanes == 0 && values.columns % kernels.lanes == 0)
      return {first, keys, values};
    float* key_panels =
        room(worker.panels, keys.size(kernels) + values.size(kernels) + kernels.panel_width);
    float* value_panels = key_panels + keys.size(kernels);
    pack_panels(heads.k.row(first), heads.k.row_step, one_tap, heads.k.column_step, keys,
                key_panels, kernels);
    pack_panels(heads.v.row(first), heads.v.column_step, one_tap, heads.v.row_step, values,
                value_panels, kernels);
    return {first, keys, values, key_panels, value_panels};
  }

  [[nodiscard]] bool weighs_by_zero(const Heads& heads, Index row, Index keys) const {
    if (zero_nan_rows_ || !zero_blind_rows_) return zero_nan_rows_;
    const float* mask = heads.masks.front().row(row);
    for (Index key = 0; key < keys; ++key) {
      if (mask[key * heads.masks.front().column_step] != -infinity) return false;
    }
    return true;
  }

  /// Adds the masks to a row of scores in their order, and leaves the last to `weigh_scores`.
  [[nodiscard]] static Scores masked(Scores scores, const Heads& heads, Index row, Index first,
                                     const Microkernels& kernels) {
    for (const Head<const float>& mask : heads.masks) {
      const float* addends = mask.row(row) + (first * mask.column_step);
      if (&mask == &heads.masks.back() && mask.column_step == 1) {
        scores.mask = addends;
      } else {
        mask_scores(scores.row, std::exchange(scores.scale, 1), addends, mask.column_step,
                    scores.count, kernels);
      }
    }
    return scores;
  }

  /// Adds the values to each query's weighted sum. `state` is their maxima, and then their totals.
  void take_keys(const Heads& heads, const Keys& some, std::span<float> state,
                 Worker& worker) const {
    const Microkernels& kernels = *worker.kernels;
    const auto& [first, keys, values, key_panels, value_panels] = some;
    const Index count = keys.columns;
    const Index queries = std::ssize(state) / 2;
    const Index batch = key_panels != nullptr ? most_queries : 1;
    // Rows of scores lie an odd number of cache lines apart.
    const Index score_step = fusile::detail::round_up(count, score_granule) + 16;
    float* scores = room(worker.staging[0], most_queries * score_step);
    float* maxima = state.data();
    float* totals = maxima + queries;
    if (first == 0) {
      std::fill_n(maxima, queries, -infinity);
      std::fill_n(totals, queries, 0.0F);
    }
    std::array<const float*, most_queries> query_rows;
    std::array<float*, most_queries> score_rows;
    std::array<float*, most_queries> result_rows;
    for (Index start = 0; start < queries; start += batch) {
      const Index rows = std::min(batch, queries - start);
      for (Index row = 0; row < rows; ++row) {
        query_rows[row] = heads.q.row(start + row);
        score_rows[row] = scores + (row * score_step);
        result_rows[row] = heads.y.row(start + row);
      }
      Product scoring{query_rows.data(), 0, 0, rows, one_tap, keys.depth};
      scoring.out = score_rows.data();
      if (key_panels != nullptr) {
        multiply(scoring, key_panels, keys, 0, fusile::detail::round_up(count, kernels.lanes),
                 kernels);
      } else {
        kernels.dot_products(query_rows[0], keys.depth, heads.k.row(first), heads.k.row_step,
                             scores, count);
      }
      for (Index row = start; row < start + rows; ++row) {
        if (const auto& keep = heads.keep; keep.data != nullptr) {
          select_scores(score_rows[row - start], keep.row(row) + (first * keep.column_step),
                        keep.column_step, count);
        }
        const float fading = kernels.weigh_scores(
            masked({score_rows[row - start], nullptr, scale_, count, maxima + row, totals + row},
                   heads, row, first, kernels));
        if (first > 0 && fading != 1) scale_row(heads.y.row(row), values.columns, fading, kernels);
      }
      Product summing{score_rows.data(), 0, 0, rows, one_tap, count};
      summing.out = result_rows.data();
      summing.resume = first > 0;
      summing.columns = values.columns;
      if (value_panels != nullptr) {
        multiply(summing, value_panels, values, 0, values.columns, kernels);
      } else {
        kernels.row_product(summing, {heads.v.row(first), heads.v.row_step, kernels.panel_width});
      }
    }
  }

  float scale_;
  bool zero_nan_rows_;
  bool zero_blind_rows_;
  Index group_;
};

}  // namespace

std::unique_ptr<Routine> attention_routine(const Operation& operation) {
  if (operation.name != "ScaledAttention" || operation.node.dtype(0) != DType::float32 ||
      operation.extents(1)[1] == 0 || operation.attributes.real("softcap") != 0)
    return nullptr;
  const bool mask_spans_keys =
      !operation.has(3) ||
      (!operation.extents(3).empty() && operation.extents(3).back() == operation.extents(1)[2]);
  return mask_spans_keys ? std::make_unique<Attention>(operation) : nullptr;
}

}  // namespace fusile::cpu::detail
