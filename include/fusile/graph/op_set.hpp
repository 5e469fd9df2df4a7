#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "fusile/graph/op_info.hpp"

namespace fusile {

/// The operators that a file may name. It is a plain value: nothing registers itself.
class OpSet {
 public:
  /// Replaces any operator of the same domain and name. `op` must outlive the set and its graphs.
  OpSet& add(const OpInfo& op) {
    for (const OpInfo*& known : ops_) {
      if (known->key.name == op.key.name && known->key.domain == op.key.domain) {
        known = &op;
        return *this;
      }
    }
    ops_.push_back(&op);
    return *this;
  }

  template <ExecutableOperator... Ops>
  OpSet& add() {
    (add(op_info<Ops>()), ...);
    return *this;
  }

  [[nodiscard]] const OpInfo* find(std::string_view domain, std::string_view name) const {
    for (const OpInfo* op : ops_) {
      if (op->key.name == name && op->key.domain == domain) return op;
    }
    return nullptr;
  }

  [[nodiscard]] std::span<const OpInfo* const> all() const { return ops_; }

 private:
  std::vector<const OpInfo*> ops_;
};

}  // namespace fusile
