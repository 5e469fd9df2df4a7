#include "driver.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>
#include <span>

#include "../../../../src/backend/cuda/driver.hpp"

namespace {

using fusile::cuda::detail::EncodedMap;
using fusile::cuda::detail::Handle;
using fusile::cuda::detail::LaunchConfig;
using std::uint64_t;
namespace names = fusile::cuda::detail;

struct State : fusile::test::MockDriver {
  std::mutex mutex;
  std::map<uint64_t, std::size_t> allocations;
  std::map<Handle, int> shared_limits;
  uint64_t next = uint64_t{1} << 40;
  bool capturing = false;
};

State& state() {
  static State one;
  return one;
}

int& entered() {
  thread_local int depth = 0;
  return depth;
}

void require(bool holds, const char* what) {
  if (!holds) state().complaints.emplace_back(what);
}

int attempt(const auto& work, bool needs_context = true) {
  const std::scoped_lock lock(state().mutex);
  require(!needs_context || entered() > 0, "a call with no current context");
  if (++state().calls == state().failing_call) return state().status;
  work();
  return 0;
}

int make(Handle* made, bool needs_context = true) {
  return attempt([&] { *made = std::bit_cast<Handle>(state().next += 256), ++state().live; },
                 needs_context);
}

int release() {
  const std::scoped_lock lock(state().mutex);
  --state().live;
  return 0;
}

void require_allocated(uint64_t address, std::size_t size) {
  const auto holds = [&](const auto& one) {
    return one.first <= address && address + size <= one.first + one.second;
  };
  require(std::ranges::any_of(state().allocations, holds), "bytes outside any allocation");
}

void check_map(EncodedMap* map, void* start, std::span<const uint64_t> extents,
               const uint64_t* pitches, unsigned channels, int swizzle) {
  ++state().maps;
  require(std::bit_cast<uint64_t>(map) % 64 == 0, "a misaligned map");
  require(std::bit_cast<uint64_t>(start) % 16 == 0, "a misaligned tensor");
  require(swizzle == names::swizzle_128_bytes && 2 * channels <= 128,
          "a box wider than its swizzle");
  uint64_t reach = 2 * extents[0];
  for (std::size_t axis = 1; axis < extents.size(); ++axis) {
    require(pitches[axis - 1] % 16 == 0 && pitches[axis - 1] >= reach, "a bad stride");
    reach += (extents[axis] - 1) * pitches[axis - 1];
  }
  require_allocated(std::bit_cast<uint64_t>(start), reach);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter): cuda.h has named them.
extern "C" {

fusile::test::MockDriver* fusile_mock_driver() { return &state(); }

int cuInit(unsigned) {
  return attempt([] {}, false);
}
int cuGetErrorString(int status, const char** text) {
  *text = status == names::out_of_memory ? "out of memory" : "it went wrong";
  return 0;
}
int cuDeviceGet(int* device, int) {
  return attempt([&] { *device = 0; }, false);
}
int cuDeviceGetName(char* name, int size, int) {
  return attempt([&] { std::strncpy(name, "Mock", size); }, false);
}
int cuDeviceGetAttribute(int* value, int which, int) {
  const int capability = state().capability;
  const std::map<int, int> values{{names::capability_major, capability / 10},
                                  {names::capability_minor, capability % 10},
                                  {names::multiprocessor_count, 20},
                                  {names::most_shared_memory, (capability == 90 ? 227 : 99) << 10}};
  return attempt([&] { *value = values.at(which); }, false);
}
int cuDevicePrimaryCtxRetain(Handle* context, int) { return make(context, false); }
int cuDevicePrimaryCtxRelease_v2(int) {
  require(entered() == 0, "a context that is left current");
  return release();
}
int cuCtxPushCurrent_v2(Handle) { return ++entered(), 0; }
int cuCtxPopCurrent_v2(Handle*) { return --entered(), 0; }
int cuCtxSynchronize() { return 0; }
int cuMemAlloc_v2(uint64_t* address, std::size_t size) {
  return attempt([&] {
    require(size > 0, "an empty allocation");
    state().allocations[*address = state().next += 256] = size;
    state().next += (size + 255) / 256 * 256;
    ++state().live;
  });
}
int cuMemFree_v2(uint64_t address) {
  require(entered() > 0 && state().allocations.erase(address) == 1, "a bad free");
  return release();
}
int cuMemcpyHtoDAsync_v2(uint64_t to, const void*, std::size_t size, Handle) {
  return attempt([&] { require_allocated(to, size); });
}
int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, std::size_t size, Handle) {
  return attempt([&] { require_allocated(from, size), std::memset(to, 0, size); });
}
int cuModuleLoadData(Handle* module, const void* image) {
  require(std::memcmp(image, "\177ELF", 4) == 0, "no cubin");
  return make(module);
}
int cuModuleUnload(Handle) { return release(); }
int cuModuleGetFunction(Handle* function, Handle module, const char*) {
  return attempt([&] { *function = module; });
}
int cuFuncSetAttribute(Handle function, int which, int value) {
  return attempt([&] {
    if (which == names::shared_memory_limit) state().shared_limits[function] = value;
  });
}
int cuStreamCreate(Handle* stream, unsigned) { return make(stream); }
int cuStreamDestroy_v2(Handle) {
  require(!state().capturing, "a capture that never ends");
  return release();
}
int cuStreamSynchronize(Handle) {
  return attempt([] {});
}
int cuStreamBeginCapture_v2(Handle, int) {
  return attempt([] { state().capturing = true; });
}
int cuStreamEndCapture(Handle, Handle* graph) {
  state().capturing = false;
  return make(graph);
}
int cuLaunchKernelEx(const LaunchConfig* config, Handle function, void** arguments, void**) {
  return attempt([&] {
    State::Launch& launch = state().launches.emplace_back();
    for (const auto& [id, value] : std::span(config->attributes, config->attribute_count)) {
      if (id == names::cluster_size) launch.cluster = value[0];
      if (id == names::dependent_launch) launch.dependent = value[0] != 0;
    }
    require(state().capturing, "a launch outside a graph");
    require(config->grid[0] % launch.cluster == 0, "a grid that is not whole clusters");
    require(static_cast<int>(config->shared) <= state().shared_limits.at(function),
            "more shared memory than was asked for");
    require(*static_cast<const uint64_t*>(arguments[0]) != 0, "a null tensor");
  });
}
int cuGraphInstantiateWithFlags(Handle* replay, Handle, uint64_t) {
  ++state().graphs;
  return make(replay);
}
int cuGraphDestroy(Handle) { return release(); }
int cuGraphLaunch(Handle, Handle stream) {
  return attempt([&] { state().last_stream = stream; });
}
int cuGraphExecDestroy(Handle) { return release(); }
int cuTensorMapEncodeTiled(EncodedMap* map, int, unsigned rank, void* start,
                           const uint64_t* extents, const uint64_t* pitches, const unsigned* box,
                           const unsigned*, int, int swizzle, int, int) {
  return attempt([&] {
    check_map(map, start, {extents, rank}, pitches, box[0], swizzle);
    require(box[1] >= 1 && box[1] <= 256, "a box of too many rows");
  });
}
int cuTensorMapEncodeIm2col(EncodedMap* map, int, unsigned rank, void* start,
                            const uint64_t* extents, const uint64_t* pitches, const int* lower,
                            const int* upper, unsigned channels, unsigned pixels,
                            const unsigned* steps, int, int swizzle, int, int) {
  return attempt([&] {
    check_map(map, start, {extents, rank}, pitches, channels, swizzle);
    for (const int axis : {0, 1}) {
      require(std::min(lower[axis], upper[axis]) >= -128 &&
                  std::max(lower[axis], upper[axis]) < 128 &&
                  static_cast<int>(extents[axis + 1]) + upper[axis] > lower[axis] &&
                  steps[axis + 1] <= 8 && pixels <= 1024,
              "a bad window");
    }
  });
}
}
// NOLINTEND(readability-identifier-naming, readability-named-parameter)
