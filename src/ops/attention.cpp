// Attention's reference arithmetic: over all keys at once, or a part of them at a time.
#include <algorithm>
#include <cmath>

#include "fusile/ops/fused_attention.hpp"

namespace fusile::detail::kit {
namespace {

enum AttentionOperand : std::uint8_t { queries, keys, values, first_mask, keep };

/// One head of one sample.
class AttentionHead {
 public:
  AttentionHead(const Call& call, const Extents& at)
      : call_(call),
        at_(at),
        key_head_(((call.output().origin[1] + at[1]) /
                   (call.output().whole[1] / call.input(keys).whole[1])) -
                  call.input(keys).origin[1]) {}

  template <class View>
  [[nodiscard]] View own(const View& view) const {
    return of_head(view, at_[1]);
  }

  [[nodiscard]] std::int64_t key_count() const { return call_.input(keys).extents[2]; }

  /// A row for each query, scaled and masked.
  [[nodiscard]] Reals scores() const {
    const auto rows = own<TensorView>(call_.input(queries));
    const TensorView columns =
        permuted(of_head<TensorView>(call_.input(keys), key_head_), {0, 1, 3, 2});
    Reals scores = matmul(read<double>(rows), rows.extents, read<double>(columns), columns.extents);
    const double scale = call_.attributes.real("scale");
    const double cap = call_.attributes.real("softcap");
    for (double& score : scores)
      score = cap == 0 ? score * scale : cap * std::tanh(score * scale / cap);
    if (call_.has(keep)) {
      std::ranges::transform(scores, spread(keep), scores.begin(),
                             [](double score, double kept) { return kept != 0 ? score : 0; });
    }
    for (std::size_t mask = first_mask; mask < call_.inputs.size(); ++mask) {
      if (mask == keep || !call_.has(mask)) continue;
      std::ranges::transform(scores, spread(mask), scores.begin(), std::plus());
      scores = Tensor(call_.input(mask).dtype, {std::ssize(scores)}, scores).values<double>();
    }
    return scores;
  }

  /// For each query, whether the first mask hides all these keys, where that counts.
  [[nodiscard]] std::vector<bool> blind_rows() const {
    std::vector<bool> blind(call_.output().extents[2]);
    if (!call_.has(first_mask) || !op::ScaledAttention::zeroes_blind_rows(call_.attributes))
      return blind;
    const Reals mask = spread(first_mask);
    for (std::size_t row = 0; row < blind.size(); ++row)
      blind[row] = std::ranges::count(std::span(mask).subspan(row * key_count(), key_count()),
                                      -HUGE_VAL) == key_count();
    return blind;
  }

  [[nodiscard]] Reals weighed(const Reals& weights) const {
    const auto rows = of_head<TensorView>(call_.input(values), key_head_);
    return matmul(weights, {call_.output().extents[2], key_count()}, read<double>(rows),
                  rows.extents);
  }

 private:
  template <class View>
  [[nodiscard]] View of_head(const View& view, std::int64_t head) const {
    return sliced(sliced(view, 0, at_[0], 1), 1, head, 1);
  }

  [[nodiscard]] Reals spread(std::size_t mask) const {
    const Extents& y = call_.output().extents;
    return read<double>(own(call_.input(mask).broadcast_to({y[0], y[1], y[2], key_count()})));
  }

  const Call& call_;
  Extents at_;
  std::int64_t key_head_;
};

void for_each_head(const Call& call, const auto& visit) {
  const Extents& extents = call.output().extents;
  if (element_count(extents) == 0) return;
  Extents at(2, 0);
  do visit(AttentionHead(call, at));
  while (next_index(at, {extents[0], extents[1]}));
}

/// One query's partial results.
struct RunningRow {
  static constexpr std::size_t statistics = op::ScaledAttention::properties.statistics;

  RunningRow(Reals& rows, std::size_t row, std::size_t width)
      : sums(&rows[row * width], width - statistics),
        greatest(sums.data()[sums.size()]),
        total(sums.data()[sums.size() + 1]),
        sees(sums.data()[sums.size() + 2]) {}

  /// Takes in sums and their `weight`, which are relative to the score `level`.
  void add(std::span<const double> more, double level, double weight) const {
    const double raised = std::max(greatest, level);
    // Equal infinities have no difference.
    const auto share = [&](double of) { return of == raised ? 1 : std::exp(of - raised); };
    const double mine = share(greatest);
    const double theirs = share(level);
    std::ranges::transform(sums, more, sums.begin(),
                           [&](double a, double b) { return (a * mine) + (b * theirs); });
    total = (total * mine) + (weight * theirs);
    greatest = raised;
  }

  std::span<double> sums;
  double& greatest;
  double& total;  ///< NaN once a score is.
  double& sees;
};

}  // namespace

void attend(const Call& call) {
  const bool zeroes_nan = call.attributes.integer("zero_nan_rows") != 0;
  for_each_head(call, [&](const AttentionHead& head) {
    Reals weights = head.scores();
    for (std::size_t row = 0; const bool blind : head.blind_rows()) {
      const std::span<double> own =
          std::span(weights).subspan(row++ * head.key_count(), head.key_count());
      if (!own.empty()) op::Softmax::transform(own, call.attributes);
      for (double& weight : own) weight = blind || (zeroes_nan && std::isnan(weight)) ? 0 : weight;
    }
    write(head.own<MutableTensorView>(call.output()), head.weighed(weights));
  });
}

void begin_attention(const MutableTensorView& partial) {
  Reals rows(partial.size());
  const auto width = static_cast<std::size_t>(partial.extents.back());
  for (std::size_t row = 0; row < rows.size() / width; ++row)
    RunningRow(rows, row, width).greatest = -HUGE_VAL;
  write(partial, rows);
}

void attend_to_part(const Call& call, const MutableTensorView& partial) {
  const auto width = static_cast<std::size_t>(partial.extents.back());
  for_each_head(call, [&](const AttentionHead& head) {
    if (head.key_count() == 0) return;
    // The greatest score is kept in the partial results' type, so all are rounded to that.
    Reals weights = head.scores();
    weights = Tensor(partial.dtype, {std::ssize(weights)}, weights).values<double>();
    const std::vector<bool> blind = head.blind_rows();
    Reals levels(blind.size(), -HUGE_VAL);
    Reals totals(blind.size());
    for (std::size_t row = 0; row < blind.size(); ++row) {
      const std::span<double> own =
          std::span(weights).subspan(row * head.key_count(), head.key_count());
      for (const double score : own) levels[row] = std::max(levels[row], score);
      for (double& weight : own) {
        weight = weight == -HUGE_VAL ? 0 : std::exp(weight - levels[row]);
        totals[row] += weight;
        if (std::isnan(weight)) weight = 0;
      }
    }
    const Reals sums = head.weighed(weights);
    Reals rows = read<double>(head.own(partial));
    for (std::size_t row = 0; row < blind.size(); ++row) {
      const RunningRow running(rows, row, width);
      running.add(std::span(sums).subspan(row * running.sums.size(), running.sums.size()),
                  levels[row], totals[row]);
      if (!blind[row]) running.sees = 1;
    }
    write(head.own(partial), rows);
  });
}

void merge_attention(const MutableTensorView& partial, const TensorView& later) {
  const auto width = static_cast<std::size_t>(partial.extents.back());
  Reals rows = read<double>(partial);
  Reals others = read<double>(later);
  for (std::size_t row = 0; row < rows.size() / width; ++row) {
    const RunningRow mine(rows, row, width);
    const RunningRow theirs(others, row, width);
    mine.add(theirs.sums, theirs.greatest, theirs.total);
    mine.sees = std::max(mine.sees, theirs.sees);
  }
  write(partial, rows);
}

void finish_attention(const Call& call, const TensorView& partial) {
  const auto width = static_cast<std::size_t>(partial.extents.back());
  const bool zeroes_nan =
      call.attributes.integer("zero_nan_rows") != 0 || call.input(keys).whole[2] == 0;
  Reals rows = read<double>(partial);
  Reals results;
  for (std::size_t row = 0; row < rows.size() / width; ++row) {
    const RunningRow running(rows, row, width);
    const double weight = running.total > 0                 ? 1 / running.total
                          : zeroes_nan || running.sees == 0 ? 0
                                                            : NAN;
    for (const double sum : running.sums) results.push_back(sum * weight);
  }
  write(call.output(), results);
}

}  // namespace fusile::detail::kit
