// A step's arithmetic: the operator's own, as it states it for the chip's requantisation.
#include "fusile/backend/simulator/own_kernels.hpp"

namespace fusile {

void run_reference(const TileCall& tile) {
  const OpInfo& op = *tile.step.op;
  const Call& call = tile.call;
  const Requantization& how = tile.target.requantization;
  const bool departs = op.finish_as != nullptr && how != Requantization();
  switch (tile.step.phase) {
    case Step::Phase::init: return op.reducer.init(call, tile.scratch);
    case Step::Phase::update: return op.reducer.update(call, tile.scratch);
    case Step::Phase::finish:
      return departs ? op.finish_as(call, tile.scratch, how)
                     : op.reducer.finish(call, tile.scratch);
    case Step::Phase::merge: return;  // Between cores, so the simulator does it itself.
    case Step::Phase::whole: break;
  }
  if (!departs) return op.evaluate(call);
  if (op.reducer.update == nullptr) return op.finish_as(call, {}, how);
  Tensor sums(is_float(call.output().dtype) ? DType::float64 : DType::int64, call.output().extents);
  op.reducer.init(call, sums.mutable_view());
  op.reducer.update(call, sums.mutable_view());
  op.finish_as(call, sums.view(), how);
}

}  // namespace fusile
