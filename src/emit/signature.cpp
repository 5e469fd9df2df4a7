#include "signature.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cctype>

#include "../support/memo_key.hpp"
#include "fusile/program/views.hpp"

namespace fusile::detail {
namespace {

/// Kernels with one signature are one kernel, so nothing may be left out. Each struct is taken
/// apart whole, and one that gains a member does not build until that is added here.
class KernelContent {
 public:
  KernelContent(const Kernel& kernel, std::size_t ordinal) : ordinal_(ordinal) {
    key_.reserve(4096);
    const auto& [kind, signature, program, tiling_key, tiling_data] = kernel;
    const auto& [loops, buffers, body] = program;
    add(kind, tiling_key, loops, buffers, body);
    add_list_to_key(key_, tiling_data.bytes());
  }

  [[nodiscard]] std::uint64_t hash() const { return XXH64(key_.data(), key_.size(), 0); }

 private:
  void add(const auto&... parts) { (add_one(parts), ...); }

  template <class Part>
  void add_one(const Part& part) {
    if constexpr (std::is_scalar_v<Part>) {
      add_to_key(key_, part);
    } else if constexpr (std::is_scalar_v<typename Part::value_type>) {
      add_list_to_key(key_, part);
    } else {
      add(part.size());
      for (const auto& item : part) add(item);
    }
  }

#define FUSILE_ADD_ALL(Type, ...)      \
  void add_one(const Type& whole) {    \
    const auto& [__VA_ARGS__] = whole; \
    add(__VA_ARGS__);                  \
  }
  FUSILE_ADD_ALL(TileLoop, extent, block, tile)
  FUSILE_ADD_ALL(AxisBlock, axis, size)
  FUSILE_ADD_ALL(Trim, first, end, seen)
  FUSILE_ADD_ALL(Buffer, dtype, extents, access, memory, offset, size, copies, pitch, layout,
                 blocks, trims)
  FUSILE_ADD_ALL(For, loop)
  FUSILE_ADD_ALL(Lead, loop)
  FUSILE_ADD_ALL(Load, argument, buffer, serial_axes)
  FUSILE_ADD_ALL(Store, argument, buffer, accumulates, serial_axes)
  FUSILE_ADD_ALL(Move, from, to)
  FUSILE_ADD_ALL(Alias, from, to, axes)
  FUSILE_ADD_ALL(Roll, buffer, fresh)
  FUSILE_ADD_ALL(Wait, queue, until, buffers)
  FUSILE_ADD_ALL(Step::Alignment, result_axes)
  FUSILE_ADD_ALL(Step, op, attributes, inputs, outputs, phase, scratch, workspace, alignment)
#undef FUSILE_ADD_ALL

  void add_one(const End& /*end*/) {}

  void add_one(const AxisAccess& access) {
    const auto& [kind, axis, stride, offset, extent, divisor, shift] = access;
    add_to_key(key_, kind, axis, stride, offset, extent, divisor, shift);
  }

  void add_one(const Instruction& instruction) {
    add(instruction.index());
    std::visit([this](const auto& one) { this->add(one); }, instruction);
  }

  // Addresses differ from run to run, and a signature may not.

  void add_one(const OpInfo* const& op) { add(op->key.domain, op->key.name, op->key.version); }

  void add_one(const Attributes& attributes) {
    const bool holds_graph = std::ranges::any_of(
        attributes, [](const auto& entry) { return entry.second.kind() == AttributeKind::graph; });
    add(holds_graph);
    if (holds_graph) return add(ordinal_);
    add_attributes_to_key(key_, attributes);
  }

  std::size_t ordinal_;
  std::string key_;
};

}  // namespace

std::string signature_of(const Kernel& kernel, std::size_t ordinal) {
  constexpr int most_names = 4;
  std::string signature;
  for (int names = 0; const Step& step : steps(kernel)) {
    if (names++ == most_names) break;
    for (const char letter : step.op->key.name)
      signature += std::isalnum(static_cast<unsigned char>(letter)) != 0 ? letter : '_';
    signature += '_';
  }
  return (signature.empty() ? "Copy_" : signature) +
         hexadecimal(KernelContent(kernel, ordinal).hash());
}

}  // namespace fusile::detail
