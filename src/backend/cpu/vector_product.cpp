// Matrix products of which one factor is a vector, as products of matrices.
#include "routine.hpp"

namespace fusile::cpu::detail {
namespace {

/// Gives a tile one more axis, of one position, with `after` of its own axes behind that.
template <class Tile>
Tile with_unit_axis(Tile tile, Index after) {
  for (Extents* list : {&tile.extents, &tile.strides, &tile.whole})
    list->insert(list->end() - after, 1);
  tile.origin.insert(tile.origin.end() - after, 0);
  return tile;
}

class VectorProduct final : public Routine {
 public:
  VectorProduct(std::unique_ptr<Routine> of_matrices, std::size_t vector)
      : of_matrices_(std::move(of_matrices)), vector_(vector) {}

  [[nodiscard]] Needs needs() const override {
    return {{-1}, vector_ == 0 ? std::optional(-1) : std::nullopt};
  }

  void run(const StepCall& call, Worker& worker) const override {
    // A vector on the left is a row, and one on the right a column.
    const Index after = vector_ == 0 ? 1 : 0;
    std::array inputs{call.inputs[0], call.inputs[1]};
    inputs[vector_] = with_unit_axis(inputs[vector_], after);
    of_matrices_->run({inputs, with_unit_axis(call.output, after)}, worker);
  }

 private:
  std::unique_ptr<Routine> of_matrices_;
  std::size_t vector_;
};

}  // namespace

std::unique_ptr<Routine> vector_product_routine(const Operation& operation) {
  if (operation.name != "MatMul") return nullptr;
  const std::size_t vector = operation.extents(1).size() == 1 ? 1 : 0;
  if (operation.extents(vector).size() != 1) return nullptr;
  const Index depth = operation.extents(vector).front();
  std::array operands{operation.operands[0], operation.operands[1]};
  operands[vector] = vector == 0 ? Extents{1, depth} : Extents{depth, 1};
  auto of_matrices =
      matmul_routine({operation.name, operation.attributes, operation.node, operands});
  return of_matrices ? std::make_unique<VectorProduct>(std::move(of_matrices), vector) : nullptr;
}

}  // namespace fusile::cpu::detail
