#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "fusile/program/program.hpp"

namespace fusile::cpu {
namespace detail {
class PreparedWeights;
}

/// One weight in a form that kernels read. A weight may have several.
struct PreparedWeight {
  std::size_t weight = 0;  ///< Its index among the program's weights.
  /// Names the arrangement of the bytes, and never names another. If it is empty, they are the
  /// elements, dense and row-major.
  std::string packing;
  std::string instruction_set;  ///< Empty if `packing` is.
  std::shared_ptr<const std::byte> data;
  Bytes size = 0;
};

/// Folded and packed weights, for executors whose programs hold the same `Constant` objects. An
/// executor takes what it finds here, and adds what it had to make. It is safe between threads.
class WeightStore {
 public:
  WeightStore();
  WeightStore(const WeightStore&) = delete;
  WeightStore& operator=(const WeightStore&) = delete;
  ~WeightStore();

  /// Takes what an executor of an equal program gave as its `prepared_weights`. The bytes are used
  /// in place, and are fastest if aligned to 64. An executor passes over an entry that is
  /// misaligned, of the wrong size, or for another instruction set.
  void add(const Program& program, std::span<const PreparedWeight> entries);
  /// Drops the entries that no executor uses.
  void trim();
  /// Of all entries.
  [[nodiscard]] Bytes size() const;

 private:
  friend class detail::PreparedWeights;
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace fusile::cpu
