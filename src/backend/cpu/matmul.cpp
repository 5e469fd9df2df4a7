// Matrix products.
#include "panels.hpp"

namespace fusile::cpu::detail {
namespace {

/// Packs a [depth, columns] matrix into the worker's own panels.
PanelShape pack_matrix(const float* matrix, Index depth, Index depth_step, Index columns,
                       Index column_step, Worker& worker) {
  const PanelShape shape{columns, 1, depth};
  pack_panels(matrix, column_step, one_tap, depth_step, shape,
              room(worker.panels, shape.size(*worker.kernels)), *worker.kernels);
  return shape;
}

/// Lists where each row starts, for the axes of `extents` from `first` to the last but one.
template <class Pointer>
void list_rows(Pointer start, const Extents& extents, const Extents& strides, std::size_t first,
               auto& pointers) {
  const Extents rows(extents.begin() + static_cast<std::ptrdiff_t>(first), extents.end() - 1);
  const Extents steps(strides.begin() + static_cast<std::ptrdiff_t>(first), strides.end() - 1);
  pointers.clear();
  for_each_offset<1>(rows, rows.size(), {&steps},
                     [&](const auto& offsets) { pointers.push_back(start + offsets[0]); });
}

class MatrixProduct final : public Routine {
 public:
  explicit MatrixProduct(const Extents& right)
      : shape_{right.back(), 1, right[right.size() - 2]}, batched_(right.size() > 2) {}

  [[nodiscard]] Needs needs() const override { return {{-1, std::nullopt, 0}, -1, true, true}; }
  [[nodiscard]] Index packed_size(const Microkernels& kernels) const override {
    return batched_ ? 0 : shape_.size(kernels);
  }

  [[nodiscard]] std::string packing(const Microkernels& kernels) const override {
    return fusile::detail::join_text("columns,width=", kernels.panel_width);
  }

  void pack(const TensorView& weights, float* to, const Microkernels& kernels) const override {
    pack_panels(floats(weights), weights.strides[1], one_tap, weights.strides[0], shape_, to,
                kernels);
  }

  void run(const StepCall& call, Worker& worker) const override {
    const InputTile& right = call.inputs[1];
    const OutputTile& y = call.output;
    const std::size_t depth_axis = right.rank() - 2;
    const Index first = right.origin[depth_axis];
    const Index depth = right.extents[depth_axis];
    Extents left_extents = y.extents;
    left_extents.back() = depth;
    const Extents left_strides = call.inputs[0].broadcast_to(left_extents).strides;
    Extents right_extents = y.extents;
    if (batched_) right_extents[y.rank() - 2] = depth;
    const Extents right_strides = batched_ ? right.broadcast_to(right_extents).strides : Extents();
    const Extents& residual_strides = call.residual != nullptr ? call.residual->strides : y.strides;

    // One matrix on the right serves all rows; otherwise each of the batch is a product of its own.
    const std::size_t batch_rank = batched_ ? y.rank() - 2 : 0;
    for_each_offset<4>(
        y.extents, batch_rank, {&left_strides, &right_strides, &y.strides, &residual_strides},
        [&](const auto& offsets) {
          list_rows(floats(call.inputs[0]) + offsets[0], y.extents, left_strides, batch_rank,
                    worker.rows);
          list_rows(floats(y) + offsets[2], y.extents, y.strides, batch_rank, worker.outputs);
          if (call.residual != nullptr)
            list_rows(floats(*call.residual) + offsets[3], y.extents, residual_strides, batch_rank,
                      worker.residuals);
          const std::array tap{call.packed != nullptr ? first * worker.kernels->panel_width : 0};
          Product product{worker.rows.data(), 0, 0, std::ssize(worker.rows), tap, depth};
          product.out = worker.outputs.data();
          set_epilogue(product, call, worker, first, depth, shape_.depth);
          if (call.packed != nullptr) {
            multiply(product, call.packed, shape_, y.origin.back(), y.extents.back(),
                     *worker.kernels, call.packed_end);
          } else {
            const PanelShape shape =
                pack_matrix(floats(right) + offsets[1], depth, right.strides[depth_axis],
                            y.extents.back(), right.strides.back(), worker);
            multiply(product, worker.panels.data(), shape, 0, shape.columns, *worker.kernels);
          }
        });
  }

 private:
  PanelShape shape_;
  bool batched_;
};

}  // namespace

std::unique_ptr<Routine> matmul_routine(const Operation& operation) {
  if ((operation.name == "Linear" || operation.name == "MatMul") &&
      operation.extents(1).size() >= 2) {
    const bool vector_times_batch =
        operation.extents(0).size() == 1 && operation.extents(1).size() > 2;
    return vector_times_batch ? nullptr : std::make_unique<MatrixProduct>(operation.extents(1));
  }
  return nullptr;
}

}  // namespace fusile::cpu::detail
