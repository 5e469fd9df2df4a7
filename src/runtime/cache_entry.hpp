#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "fusile/backend/cpu/weight_store.hpp"
#include "fusile/graph/graph.hpp"
#include "fusile/runtime/program_file.hpp"

// A cache's entries are program files that hold their weights as the CPU reads them.
namespace fusile::detail {

struct CacheEntry {
  std::string key;
  Program program;
  /// With any of these, large weights are stored in no other form.
  std::vector<cpu::PreparedWeight> prepared;
  /// What planning said, which a hit says again.
  std::vector<std::string> warnings;
};

void save_entry(const std::filesystem::path& path, const CacheEntry& entry);

/// `recover(tensor)` is called if ever a weight that was left out is evaluated.
[[nodiscard]] CacheEntry open_entry(const std::filesystem::path& path, const OpSet& ops,
                                    std::function<Tensor(std::size_t)> recover);

/// What a program is made from, in the format's own encoding, which leaves nothing out.
struct EncodedSource {
  std::string bytes;
  /// `bytes` refers to these by position.
  std::vector<Constant> constants;
  std::vector<const OpInfo*> operators;
};

[[nodiscard]] EncodedSource encode_source(const Graph& graph, const std::vector<FixedInput>& fixed,
                                          const Target& target);

}  // namespace fusile::detail
