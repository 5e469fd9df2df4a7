#include "migrations.hpp"

#include <range/v3/algorithm/any_of.hpp>
#include <unordered_map>

#include "fusile/program/detail/core_rules.hpp"

namespace fusile::detail {
namespace {

bool lacks_layout(const Buffer& buffer) {
  return buffer.memory != Memory::global && buffer.layout.size() != buffer.whole.size();
}

/// In 0.1 a cache's tiles had no layouts, and their offsets meant nothing. Each now gets a room of
/// its own, and lies as the task's result does.
std::shared_ptr<const Kernel> with_rooms(Kernel kernel, const Argument& result) {
  Bytes end = 0;
  for (Buffer& buffer : kernel.program.buffers) {
    if (buffer.memory == Memory::global) continue;
    const std::size_t rank = buffer.whole.size();
    buffer.layout = result.box.extents.size() == rank && result.strides.size() == rank
                        ? layout_of(result.box.extents, result.strides)
                        : row_major(rank);
    buffer.offset = end;
    end = checked_add(end, buffer.size);
  }
  return std::make_shared<const Kernel>(std::move(kernel));
}

}  // namespace

void migrate(ProgramParts& parts) {
  if (core_rules(parts.target).copies_tiles) return;
  std::unordered_map<std::shared_ptr<const Kernel>, std::shared_ptr<const Kernel>> migrated;
  for (Task& task : parts.tasks) {
    if (task.kernel == nullptr || task.arguments.empty() ||
        !ranges::any_of(task.kernel->program.buffers, lacks_layout))
      continue;
    std::shared_ptr<const Kernel>& kernel = migrated[task.kernel];
    if (kernel == nullptr) kernel = with_rooms(*task.kernel, task.arguments.back());
    task.kernel = kernel;
  }
}

}  // namespace fusile::detail
