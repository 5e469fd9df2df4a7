// Operators that work along rows: softmax, normalisation, rotary embedding, sums and means.
#include <algorithm>

#include "routine.hpp"

namespace fusile::cpu::detail {
namespace {

/// Calls `visit(input row, output row)` for each line along `axis`.
void for_each_row(const StepCall& call, std::size_t axis, const auto& visit) {
  Extents others = call.output.extents;
  others[axis] = 1;
  for_each_offset<2>(others, others.size(), {&call.inputs[0].strides, &call.output.strides},
                     [&](const auto& offsets) {
                       visit(floats(call.inputs[0]) + offsets[0], floats(call.output) + offsets[1]);
                     });
}

class Softmax final : public Routine {
 public:
  Softmax(Index axis, bool logarithm) : axis_(static_cast<int>(axis)), logarithm_(logarithm) {}

  [[nodiscard]] Needs needs() const override { return {{axis_}, axis_}; }

  void run(const StepCall& call, Worker& worker) const override {
    for_each_row(call, axis_, [&](const float* row, float* out) {
      worker.kernels->softmax(row, logarithm_, out, call.output.extents[axis_]);
    });
  }

 private:
  int axis_;
  bool logarithm_;
};

class Normalization final : public Routine {
 public:
  Normalization(double epsilon, bool centered)
      : epsilon_(static_cast<float>(epsilon)), centered_(centered) {}

  [[nodiscard]] Needs needs() const override { return {{-1, -1, -1}, -1}; }

  void run(const StepCall& call, Worker& worker) const override {
    const RowNorm norm{floats(call.inputs[1]), call.has(2) ? floats(call.inputs[2]) : nullptr,
                       epsilon_, centered_};
    for_each_row(call, call.output.rank() - 1, [&](const float* row, float* out) {
      worker.kernels->normalize(row, norm, out, call.output.extents.back());
    });
  }

 private:
  float epsilon_;
  bool centered_;
};

class Rotary final : public Routine {
 public:
  [[nodiscard]] Needs needs() const override { return {{-1, -1, -1}, -1}; }

  void run(const StepCall& call, Worker& worker) const override {
    const OutputTile& y = call.output;
    const TensorView cosines = call.inputs[1].broadcast_to(y.extents);
    const TensorView sines = call.inputs[2].broadcast_to(y.extents);
    const Index half = y.extents.back() / 2;
    const std::array strides{&call.inputs[0].strides, &cosines.strides, &sines.strides, &y.strides};
    // Rows of two, from an embedding that pairs neighbours, are taken many at a time.
    const bool in_pairs = half == 1 && y.rank() > 1 &&
                          std::all_of(strides.begin(), strides.end(), [&](const Extents* steps) {
                            return (*steps)[y.rank() - 2] == 2;
                          });
    const auto rotate = in_pairs ? worker.kernels->rotate_pairs : worker.kernels->rotate;
    const Index count = in_pairs ? 2 * y.extents[y.rank() - 2] : half;
    for_each_offset<4>(y.extents, y.rank() - (in_pairs ? 2 : 1), strides, [&](const auto& offsets) {
      rotate(floats(call.inputs[0]) + offsets[0], floats(cosines) + offsets[1],
             floats(sines) + offsets[2], floats(y) + offsets[3], count);
    });
  }
};

/// Sums over the axes that the index map marks as reduced.
class Sum final : public Routine {
 public:
  Sum(Access access, bool mean) : access_(std::move(access)), mean_(mean) {}

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& x = call.inputs[0];
    const OutputTile& y = call.output;
    bool first = true;
    bool last = true;
    double terms = 1;
    // The input's axes in memory order, and the step that each makes among the totals.
    Extents extents;
    Extents strides;
    Extents total_strides;
    const Extents dense = strides_of(y.extents, layout_of(y.extents, y.strides));
    for (const std::size_t axis : layout_of(x.extents, x.strides)) {
      const AxisAccess& along = access_[axis];
      extents.push_back(x.extents[axis]);
      strides.push_back(x.strides[axis]);
      total_strides.push_back(along.kind == AxisAccess::Kind::window ? dense[along.axis] : 0);
      if (along.kind == AxisAccess::Kind::window) continue;
      first = first && x.origin[axis] == 0;
      last = last && x.origin[axis] + x.extents[axis] == x.whole[axis];
      terms *= static_cast<double>(x.whole[axis]);
    }
    // Doubles, because a column of floats that is added one row at a time drifts.
    double* totals = room(worker.totals, y.size());
    if (first) std::fill_n(totals, y.size(), 0.0);
    // Whole rows that go to the same totals are added together.
    const std::size_t inner = extents.size() - 1;
    const bool adds_rows = strides.back() == 1 && total_strides.back() == 1;
    const bool in_bands = adds_rows && inner > 0 && total_strides[inner - 1] == 0;
    for_each_offset<2>(extents, in_bands ? inner - 1 : inner, {&strides, &total_strides},
                       [&](const auto& offsets) {
                         const float* row = floats(x) + offsets[0];
                         double* total = totals + offsets[1];
                         if (strides.back() == 1 && total_strides.back() == 0) {
                           *total += worker.kernels->sum(row, extents.back());
                         } else if (adds_rows) {
                           worker.kernels->accumulate(row, in_bands ? extents[inner - 1] : 1,
                                                      in_bands ? strides[inner - 1] : 0, total,
                                                      extents.back());
                         } else {
                           for (Index i = 0; i < extents.back(); ++i)
                             total[i * total_strides.back()] += row[i * strides.back()];
                         }
                       });
    if (!last) return;
    const double share = mean_ ? 1 / terms : 1;
    for_each_offset<2>(y.extents, y.rank(), {&y.strides, &dense}, [&](const auto& offsets) {
      floats(y)[offsets[0]] = static_cast<float>(totals[offsets[1]] * share);
    });
  }

 private:
  Access access_;
  bool mean_;
};

/// Whether an operand is one row as long as those of the first operand, or is absent.
bool is_one_row(const Operation& operation, std::size_t index) {
  if (!operation.has(index)) return true;
  const Extents& extents = operation.extents(index);
  return !extents.empty() && extents.back() == operation.extents(0).back() &&
         element_count(extents) == extents.back();
}

}  // namespace

std::unique_ptr<Routine> row_routine(const Operation& operation) {
  const std::string_view name = operation.name;
  if (!operation.has(0) || operation.extents(0).empty()) return nullptr;
  if (name == "Softmax" || name == "LogSoftmax")
    return std::make_unique<Softmax>(operation.attributes.integer("axis"), name == "LogSoftmax");
  if (name == "ReduceSum" || name == "ReduceMean" || name == "GlobalAveragePool")
    return std::make_unique<Sum>(operation.first_access, name != "ReduceSum");
  if (name == "Rotary") {
    const auto spans_row = [&](std::size_t table) {
      return !operation.extents(table).empty() &&
             operation.extents(table).back() == operation.extents(0).back();
    };
    return spans_row(1) && spans_row(2) ? std::make_unique<Rotary>() : nullptr;
  }
  if (name != "LayerNormalization" && name != "RMSNormalization") return nullptr;
  const bool last_axis =
      operation.attributes.integer("axis") + 1 == std::ssize(operation.extents(0));
  if (!last_axis || !is_one_row(operation, 1) || !is_one_row(operation, 2)) return nullptr;
  return std::make_unique<Normalization>(operation.attributes.real("epsilon"),
                                         name == "LayerNormalization");
}

}  // namespace fusile::cpu::detail
