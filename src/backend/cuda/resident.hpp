#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "device.hpp"

namespace fusile::cuda::detail {

/// What a kernel leaves of an index that is out of range, as elements.cuh has it.
struct Fault {
  std::int64_t raised = 0;
  std::int64_t index = 0;
  std::int64_t extent = 0;
};

/// A program on a device: its kernels, its weights in the forms that those read, and its arena.
class Resident {
 public:
  Resident(Device& device, const Program& program, ProgramSource source, std::size_t rooms);

  /// With no inputs or outputs.
  [[nodiscard]] const BaseAddresses& bases() const { return bases_; }
  /// None for a task of the host's.
  [[nodiscard]] std::vector<Launch> launches(std::size_t task, const BaseAddresses& bases) const;
  /// Waits for the stream, and throws for the first task that met an index out of range.
  void check(Device::Stream stream);
  void set_lengths(const Extents& lengths, Device::Stream stream);
  void clear_faults(Device::Stream stream);

 private:
  /// One arrangement of one weight. An empty packing is the weight as it is.
  struct Form {
    Bytes start = 0;  ///< In the weight, for a packing.
    Packing packing;
    Bytes offset = 0;
  };

  void place(std::size_t task, const Parameter& parameter);
  [[nodiscard]] const Form* form_of(const Argument& argument, const Packing& packing) const;
  [[nodiscard]] DeviceMemory memory_of(std::size_t task, const Parameter& parameter,
                                       const BaseAddresses& bases) const;
  void upload_weights();

  Device& device_;
  Program program_;
  ProgramSource source_;
  BaseAddresses bases_;
  std::map<std::size_t, std::pair<const Weight*, std::vector<Form>>> weights_;  ///< By tensor.
  Bytes weight_size_ = 0;
  /// By task and argument.
  std::map<std::pair<std::size_t, std::size_t>, std::uint64_t> snapshots_;
  std::vector<std::size_t> checked_tasks_;  ///< Each has a `Fault`, from `faults_` on.
  std::uint64_t faults_ = 0;
  DeviceMemory lengths_;
};

}  // namespace fusile::cuda::detail
