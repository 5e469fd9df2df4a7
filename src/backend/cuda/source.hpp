#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fusile/backend/cuda/kernels.hpp"

// A task as CUDA C++, and all that its launch needs.
namespace fusile::cuda::detail {

/// A constant in another arrangement: a strided copy, into zeros. All but `size` count elements.
struct Packing {
  Extents extents;
  Extents from;
  Extents to;
  Bytes size = 0;
  /// If not 0, rows of this many bytes are then permuted, as epilogue.cuh describes.
  Bytes permuted_row = 0;

  friend bool operator==(const Packing&, const Packing&) = default;
};

/// One of the `Memory`s that a kernel takes.
struct Parameter {
  enum class Kind : std::uint8_t {
    argument,
    packed,
    snapshot,  ///< A copy of an argument that the kernel overwrites while it still reads it.
    fault,
    lengths,  ///< What each room stops at, in this run.
  };

  Kind kind = Kind::argument;
  std::size_t argument = 0;
  Packing packing;

  friend bool operator==(const Parameter&, const Parameter&) = default;
};

/// How the copy engine sees a tensor of 16-bit elements, and fetches `rows` rows of 64 channels. It
/// is a matrix of `images` rows, or else pixels that windows slide over. Pitches are in bytes.
struct MapShape {
  std::int64_t rows = 0;
  std::int64_t channels = 0;
  std::int64_t width = 1;
  std::int64_t height = 1;
  std::int64_t images = 1;
  Bytes pitch = 0;  ///< 0 for a matrix.
  Bytes row_pitch = 0;
  Bytes image_pitch = 0;
  std::int64_t left = 0;  ///< The pads.
  std::int64_t top = 0;
  std::int64_t across = 1;  ///< How many windows there are.
  std::int64_t down = 1;
  std::int64_t step_across = 1;
  std::int64_t step_down = 1;
};

struct TensorMap {
  std::size_t parameter = 0;
  DType dtype = DType::float16;
  MapShape shape;
};

/// As emulator.cuh has it.
struct Grid {
  int blocks = 1;
  int threads = 32;
  int cluster = 1;
  int shared = 0;  ///< In bytes.
};

struct KernelSource {
  std::string text;  ///< What follows the headers that all kernels share.
  Grid grid;
  std::vector<Parameter> parameters;
  std::vector<TensorMap> maps;
};

/// The kernels of a program, each of which may serve several tasks, and their numbers in those.
struct ProgramSource {
  std::vector<KernelText> kernels;  ///< Without the headers.
  /// For each task, the launches that take its snapshots, and then its own. The host's have none.
  std::vector<std::vector<std::pair<std::size_t, KernelSource>>> tasks;
};

[[nodiscard]] ProgramSource generate(const Program& program, std::span<const Formula> own,
                                     const Extents& rooms = {});
/// Whether the kernels of a bounded plan can take the lengths of those rooms as they run. They
/// work on whole rooms, and only keep what lies beyond a length from reaching what lies within.
[[nodiscard]] bool takes_lengths(const Program& program, std::span<const Formula> own,
                                 const Extents& rooms);
/// What a kernel's text follows, on a GPU or in the emulator.
[[nodiscard]] std::string headers(bool emulated);
/// The bytes of `packing`, from the element of a weight at which its argument starts.
[[nodiscard]] Tensor packed(const Packing& packing, DType dtype, const std::byte* start);

}  // namespace fusile::cuda::detail
