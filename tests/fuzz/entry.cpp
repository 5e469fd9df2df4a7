// What libFuzzer calls. The build names the reader, and says whether it reads Protocol Buffers.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "mutate.hpp"
#include "readers.hpp"

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  fusile::fuzz::refusal_by(fusile::fuzz::FUSILE_READER,
                           {reinterpret_cast<const char*>(data), size});
  return 0;
}

#ifdef FUSILE_MUTATOR
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed) {
  fusile::fuzz::Mutation mutation{fusile::Random(seed), LLVMFuzzerMutate};
  if (mutation.random.integer(0, 7) == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string changed = mutation.FUSILE_MUTATOR({reinterpret_cast<const char*>(data), size});
  if (changed.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::copy(changed.begin(), changed.end(), data);
  return changed.size();
}

extern "C" std::size_t LLVMFuzzerCustomCrossOver(const std::uint8_t* data, std::size_t size,
                                                 const std::uint8_t* other, std::size_t other_size,
                                                 std::uint8_t* out, std::size_t most,
                                                 unsigned seed) {
  fusile::fuzz::Mutation mutation{
      fusile::Random(seed), LLVMFuzzerMutate, {other, other + other_size}};
  const std::string changed = mutation.FUSILE_MUTATOR({reinterpret_cast<const char*>(data), size});
  if (changed.size() > most) return 0;
  std::copy(changed.begin(), changed.end(), out);
  return changed.size();
}
#endif
// NOLINTEND(readability-identifier-naming)
