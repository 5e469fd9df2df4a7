#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "fusile/backend/runner.hpp"
#include "source.hpp"

namespace fusile::cuda::detail {

/// What a kernel's parameter points to, as emulator.cuh has it. A GPU gets only `start`.
struct DeviceMemory {
  std::uint64_t start = 0;
  Bytes low = 0;  ///< From `start`, the bytes that the kernel may touch.
  Bytes high = 0;
  std::int64_t constant = 0;
};

struct Launch {
  std::size_t kernel = 0;
  Grid grid;
  std::vector<DeviceMemory> memories;
  std::span<const TensorMap> maps;
};

/// A GPU, or the emulator. It frees all that it has allocated when it is destroyed.
class Device {
 public:
  using Stream = void*;
  /// Queues some launches. It must not outlive the device.
  using Recording = std::function<void(Stream)>;

  Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  [[nodiscard]] virtual std::string architecture() const = 0;
  [[nodiscard]] virtual Stream own_stream() const = 0;

  /// Aligned to 256 bytes.
  [[nodiscard]] virtual std::uint64_t allocate(Bytes size) = 0;
  /// The host's bytes may change once this returns.
  virtual void upload(std::uint64_t to, std::span<const std::byte> from, Stream stream) = 0;
  /// The bytes have come once the stream has been waited for.
  virtual void download(std::span<std::byte> to, std::uint64_t from, Stream stream) = 0;
  virtual void wait(Stream stream) = 0;

  virtual void build(const ProgramSource& source) = 0;
  [[nodiscard]] virtual Recording record(std::vector<Launch> launches) = 0;
};

[[nodiscard]] std::unique_ptr<Device> open_gpu(const Target& target, const RunOptions& options);
[[nodiscard]] std::unique_ptr<Device> open_emulator(const Target& target, Emulation schedule);

/// On all the cores that the process may use. It rethrows the first error.
void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work);

/// The first line of a compiler's output that tells of an error, or else its first.
[[nodiscard]] std::string first_error(std::string_view log);

}  // namespace fusile::cuda::detail
