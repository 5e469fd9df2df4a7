// A real card, through the driver.
#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <utility>

#include "code.hpp"
#include "device.hpp"
#include "driver.hpp"
#include "fusile/support/bytes.hpp"

namespace fusile::cuda {
namespace detail {
namespace {

template <class... Doing>
void check_status(const Driver& driver, int status, ErrorKind kind, const Doing&... doing) {
  if (status == 0) return;
  const char* cause = nullptr;
  driver.cuGetErrorString(status, &cause);
  fail(status == out_of_memory ? ErrorKind::does_not_fit : kind, doing..., ": ",
       cause != nullptr ? cause : "an unknown error", " (CUDA error ", status, ')');
}

Card describe_card(const Driver& driver, int& device) {
  const auto require = [&](int status) {
    check_status(driver, status, ErrorKind::unsupported, "there is no GPU");
  };
  require(driver.cuInit(0));
  require(driver.cuDeviceGet(&device, 0));
  std::array<char, 256> name{};
  require(driver.cuDeviceGetName(name.data(), name.size() - 1, device));
  const auto attribute = [&](int which) {
    int value = 0;
    require(driver.cuDeviceGetAttribute(&value, which, device));
    return value;
  };
  return {fusile::detail::printable(name.data()),
          (10 * attribute(capability_major)) + attribute(capability_minor),
          attribute(multiprocessor_count), attribute(most_shared_memory)};
}

/// The card's primary context, which the CUDA runtime and so PyTorch use too.
class Context {
 public:
  explicit Context(const Target& target)
      : driver(open_driver()), card(describe_card(driver, device_)) {
    if (card.capability < 80) {
      fail(ErrorKind::unsupported, "the ", card.name, " is sm_", card.capability,
           ", and fusile needs sm_80 or later");
    }
    if (architecture_of(target) == "sm_90a" && card.capability != 90) {
      fail(ErrorKind::unsupported, "the program is for sm_90a, and the ", card.name, " is sm_",
           card.capability, "; compile it here, or with --isa sm_80");
    }
    check(driver.cuDevicePrimaryCtxRetain(&context_, device_), "the ", card.name,
          " cannot be opened");
  }
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context() { driver.cuDevicePrimaryCtxRelease_v2(device_); }

  /// Makes it this thread's while the result lives, and then gives the caller's back.
  [[nodiscard]] auto enter() const {
    const auto leave = [](const Driver* entered) {
      Handle left = nullptr;
      entered->cuCtxPopCurrent_v2(&left);
    };
    const bool entered = driver.cuCtxPushCurrent_v2(context_) == 0;
    return std::unique_ptr<const Driver, decltype(leave)>(entered ? &driver : nullptr);
  }

  /// Destroys what `handle` stands for when the last copy of the result goes.
  template <class Made>
  [[nodiscard]] std::shared_ptr<void> owning(Made handle, int (*destroy)(Made)) const {
    return {nullptr, [this, handle, destroy](void* /*none*/) {
              const auto entered = enter();
              destroy(handle);
            }};
  }

  void check(int status, const auto&... doing) const {
    check_status(driver, status, ErrorKind::fault, doing...);
  }

 private:
  int device_ = 0;
  Handle context_ = nullptr;

 public:
  const Driver driver;
  const Card card;
};

class Gpu final : public Device {
 public:
  Gpu(const Target& target, const RunOptions& options)
      : context_(target), cache_dir_(options.cache_dir) {
    const auto entered = context_.enter();
    context_.check(driver_.cuStreamCreate(&stream_, non_blocking), "the GPU gives no stream");
    owned_.push_back(context_.owning(stream_, driver_.cuStreamDestroy_v2));
  }
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  /// A run may still be queued on a caller's stream, and a graph does not keep its memory alive.
  ~Gpu() override {
    const auto entered = context_.enter();
    driver_.cuCtxSynchronize();
  }

  [[nodiscard]] std::string architecture() const override { return context_.card.architecture(); }

  [[nodiscard]] Stream own_stream() const override { return stream_; }

  std::uint64_t allocate(Bytes size) override {
    const auto entered = context_.enter();
    std::uint64_t address = 0;
    context_.check(driver_.cuMemAlloc_v2(&address, std::max<Bytes>(size, 1)), "the ",
                   context_.card.name, " cannot give ", fusile::detail::size_text(size));
    owned_.push_back(context_.owning(address, driver_.cuMemFree_v2));
    return address;
  }

  void upload(std::uint64_t to, std::span<const std::byte> from, Stream stream) override {
    if (from.empty()) return;
    const auto entered = context_.enter();
    context_.check(driver_.cuMemcpyHtoDAsync_v2(to, from.data(), from.size(), stream),
                   "a copy to the GPU failed");
  }

  void download(std::span<std::byte> to, std::uint64_t from, Stream stream) override {
    if (to.empty()) return;
    const auto entered = context_.enter();
    context_.check(driver_.cuMemcpyDtoHAsync_v2(to.data(), from, to.size(), stream),
                   "a copy from the GPU failed");
  }

  void wait(Stream stream) override {
    const auto entered = context_.enter();
    context_.check(driver_.cuStreamSynchronize(stream), "a run on the GPU failed");
  }

  void build(const ProgramSource& source) override {
    std::vector<KernelText> kernels = source.kernels;
    for (KernelText& kernel : kernels) kernel.text.insert(0, headers(false));
    std::vector<int> shared(kernels.size());
    for (const auto& launches : source.tasks) {
      for (const auto& [kernel, launch] : launches) shared[kernel] = launch.grid.shared;
    }
    const std::vector<CompiledKernel> compiled =
        compile_kernels(kernels, architecture(), cache_dir_);
    const auto entered = context_.enter();
    for (std::size_t index = 0; index < kernels.size(); ++index) {
      const auto require = [&](int status) {
        context_.check(status, "kernel ", kernels[index].name, " cannot be loaded");
      };
      Handle module = nullptr;
      require(driver_.cuModuleLoadData(&module, compiled[index].cubin.data()));
      owned_.push_back(context_.owning(module, driver_.cuModuleUnload));
      Handle& function = functions_.emplace_back(kernels[index].name, nullptr).second;
      require(driver_.cuModuleGetFunction(&function, module, "kernel"));
      require(driver_.cuFuncSetAttribute(function, shared_memory_limit, shared[index]));
      // With one division of L1 for all, a kernel can start beside the one before it.
      require(driver_.cuFuncSetAttribute(function, shared_memory_carve_out, 100));
    }
  }

  Recording record(std::vector<Launch> launches) override {
    const auto entered = context_.enter();
    const auto require = [&](int status) { context_.check(status, "no CUDA graph can be made"); };
    Handle graph = nullptr;
    require(driver_.cuStreamBeginCapture_v2(stream_, capture_this_thread));
    try {
      for (const Launch& launch : launches) queue(launch);
    } catch (...) {
      if (driver_.cuStreamEndCapture(stream_, &graph) == 0) driver_.cuGraphDestroy(graph);
      throw;
    }
    require(driver_.cuStreamEndCapture(stream_, &graph));
    const std::shared_ptr<void> captured = context_.owning(graph, driver_.cuGraphDestroy);
    Handle replay = nullptr;
    require(driver_.cuGraphInstantiateWithFlags(&replay, graph, 0));
    return
        [this, replay, owner = context_.owning(replay, driver_.cuGraphExecDestroy)](Stream stream) {
          const auto again = context_.enter();
          context_.check(driver_.cuGraphLaunch(replay, stream), "a run on the GPU cannot start");
        };
  }

 private:
  [[nodiscard]] EncodedMap encode(const TensorMap& map, std::uint64_t address) const {
    const MapShape& shape = map.shape;
    const auto listed = []<class T>(T /*type*/, auto... numbers) {
      return std::array{static_cast<T>(numbers)...};
    };
    const int type = map.dtype == DType::float16 ? map_of_float16 : map_of_bfloat16;
    void* const start = std::bit_cast<void*>(address);
    constexpr std::uint64_t wide = 0;
    EncodedMap encoded;
    const int status =
        shape.pitch == 0
            ? driver_.cuTensorMapEncodeTiled(
                  &encoded, type, 2, start, listed(wide, shape.channels, shape.images).data(),
                  listed(wide, shape.image_pitch).data(), listed(0U, 64, shape.rows).data(),
                  listed(0U, 1, 1).data(), no_interleave, swizzle_128_bytes, promote_128_bytes,
                  zeros_outside)
            : driver_.cuTensorMapEncodeIm2col(
                  &encoded, type, 4, start,
                  listed(wide, shape.channels, shape.width, shape.height, shape.images).data(),
                  listed(wide, shape.pitch, shape.row_pitch, shape.image_pitch).data(),
                  listed(0, -shape.left, -shape.top).data(),
                  listed(0, ((shape.across - 1) * shape.step_across) - shape.left - shape.width + 1,
                         ((shape.down - 1) * shape.step_down) - shape.top - shape.height + 1)
                      .data(),
                  64, static_cast<unsigned>(shape.rows),
                  listed(0U, 1, shape.step_across, shape.step_down, 1).data(), no_interleave,
                  swizzle_128_bytes, promote_128_bytes, zeros_outside);
    context_.check(status, "the driver refuses a tensor map");
    return encoded;
  }

  void queue(const Launch& launch) const {
    std::vector<std::uint64_t> starts;
    starts.reserve(launch.memories.size());
    for (const DeviceMemory& memory : launch.memories) starts.push_back(memory.start);
    std::array<EncodedMap, 2> maps;
    for (std::size_t next = 0; const TensorMap& map : launch.maps)
      maps.at(next++) = encode(map, starts[map.parameter]);
    std::array<void*, 3> arguments{starts.data(), maps.data(), &maps[1]};
    const auto count = [](int number) { return static_cast<unsigned>(number); };
    const Grid& grid = launch.grid;
    std::array attributes{LaunchAttribute{dependent_launch, {1}},
                          LaunchAttribute{cluster_size, {count(grid.cluster), 1, 1}}};
    const LaunchConfig config{{count(grid.blocks), 1, 1},
                              {count(grid.threads), 1, 1},
                              count(grid.shared),
                              stream_,
                              attributes.data(),
                              context_.card.capability < 90 ? 0 : count(grid.cluster > 1 ? 2 : 1)};
    const auto& [name, function] = functions_[launch.kernel];
    context_.check(driver_.cuLaunchKernelEx(&config, function, arguments.data(), nullptr),
                   "kernel ", name, " cannot be launched");
  }

  Context context_;
  const Driver& driver_ = context_.driver;
  std::string cache_dir_;
  Handle stream_ = nullptr;
  std::vector<std::shared_ptr<void>> owned_;
  std::vector<std::pair<std::string, Handle>> functions_;
};

}  // namespace

std::unique_ptr<Device> open_gpu(const Target& target, const RunOptions& options) {
  return std::make_unique<Gpu>(target, options);
}

}  // namespace detail

std::optional<Card> first_card() {
  try {
    int device = 0;
    return detail::describe_card(detail::open_driver(), device);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void set_architecture(Target& target, std::string_view architecture) {
  const bool hopper = architecture == "sm_90a" || architecture == "sm_90";
  if (!hopper && architecture != "sm_80") {
    detail::fail(ErrorKind::bad_argument, "there is no architecture ",
                 fusile::detail::printable(architecture), "; the cuda target has sm_80 and sm_90a");
  }
  target.team_cores = hopper ? 8 : 1;
  target.ub_size = hopper ? 227_KiB : 99_KiB;
}

std::string_view architecture_of(const Target& target) {
  return target.team_cores > 1 ? "sm_90a" : "sm_80";
}

}  // namespace fusile::cuda
