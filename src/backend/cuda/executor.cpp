#include "fusile/backend/cuda/executor.hpp"

#include <bit>
#include <chrono>
#include <deque>
#include <optional>
#include <range/v3/algorithm/find.hpp>
#include <range/v3/algorithm/find_first_of.hpp>
#include <range/v3/algorithm/find_if.hpp>
#include <utility>

#include "../turn.hpp"
#include "code.hpp"
#include "dataflow.hpp"
#include "fusile/backend/run_memory.hpp"
#include "resident.hpp"

namespace fusile::cuda {

using detail::Device;
using fusile::detail::RunMemory;

class Executor::State {
 public:
  State(const Program& program, const RunOptions& options, std::span<const Formula> own,
        Extents rooms = {})
      : program_(program),
        options_(options),
        formulas_(own.begin(), own.end()),
        rooms_(std::move(rooms)),
        lengths_(rooms_),
        repeats_(options.emulation == Emulation::none ? 8 : 1),
        device_(options.emulation == Emulation::none
                    ? detail::open_gpu(program.target(), options)
                    : detail::open_emulator(program.target(), options.emulation)),
        resident_(*device_, program, detail::generate(program, own, rooms_), rooms_.size()),
        memory_(program) {}

  /// Null if its kernels cannot take the lengths of those rooms.
  [[nodiscard]] std::unique_ptr<State> with_rooms(const Extents& rooms) const {
    if (!detail::takes_lengths(program_, formulas_, rooms)) return nullptr;
    return std::make_unique<State>(program_, options_, formulas_, rooms);
  }

  [[nodiscard]] const Extents& rooms() const { return rooms_; }

  void set_lengths(Extents lengths) {
    lengths_ = std::move(lengths);
    resident_.set_lengths(lengths_, device_->own_stream());
  }

  /// Runs between `begin` and `finish` of the host's memory.
  decltype(auto) run(const auto& begin, const auto& finish) {
    const fusile::detail::Turns::Turn turn(turns_, "the session");
    const Device::Stream stream = device_->own_stream();
    begin(memory_);
    if (!own_) own_ = record(with_own_ports());
    for_each_piece(program_.inputs(), own_->bases,
                   [&](std::span<std::byte> host, std::uint64_t card) {
                     device_->upload(card, host, stream);
                   });
    replay(*own_, stream);
    for_each_piece(program_.outputs(), own_->bases,
                   [&](std::span<std::byte> host, std::uint64_t card) {
                     device_->download(host, card, stream);
                   });
    resident_.check(stream);
    if (options_.profile) time_tasks(own_->bases);
    return finish(memory_);
  }

  void run_again() {
    const fusile::detail::Turns::Turn turn(turns_, "the session");
    if (!own_) detail::fail(ErrorKind::bad_argument, "nothing has run yet");
    replay(*own_, device_->own_stream());
    device_->wait(device_->own_stream());
  }

  void launch(std::span<const void* const> inputs, std::span<void* const> outputs, void* stream) {
    const fusile::detail::Turns::Turn turn(turns_, "the session");
    if (program_.variable_size() != 0)
      detail::fail(ErrorKind::unsupported,
                   "a program with variables takes only the host's buffers");
    memory_.begin(inputs, outputs);  // It checks them, and reads none.
    BaseAddresses bases = resident_.bases();
    bases.inputs = addresses_of(program_.inputs(), inputs);
    bases.outputs = addresses_of(program_.outputs(), outputs);
    auto known = ranges::find_if(callers_, [&](const Replay& one) {
      return one.bases.inputs == bases.inputs && one.bases.outputs == bases.outputs;
    });
    if (known == callers_.end()) {
      constexpr std::size_t most_kept = 8;
      if (callers_.size() == most_kept) callers_.pop_front();
      known = callers_.insert(callers_.end(), record(std::move(bases)));
    }
    replay(*known, stream);
  }

  void wait(void* stream) {
    const fusile::detail::Turns::Turn turn(turns_, "the session");
    resident_.check(stream);
  }

  [[nodiscard]] std::string_view architecture() const { return architecture_; }
  [[nodiscard]] std::span<const double> seconds() const { return seconds_; }

 private:
  /// The tasks between two of the host's are one CUDA graph.
  struct Replay {
    BaseAddresses bases;
    std::vector<Device::Recording> parts;
  };

  /// Where host tasks find their arguments.
  struct Mirror {
    RunMemory memory;
    std::vector<Tensor> ports;
  };

  /// Each port's bytes, without those beyond a length if that leaves only a few pieces.
  void for_each_piece(std::span<const Port> ports, const BaseAddresses& bases,
                      const auto& visit) const {
    constexpr std::int64_t few = 64;
    for (const Port& port : ports) {
      const auto room = ranges::find_first_of(port.extents, rooms_);
      const std::int64_t rows = element_count(Extents(port.extents.begin(), room));
      const bool cuts = room != port.extents.end() && rows <= few && port.size() != 0;
      const Bytes pitch = cuts ? port.size() / rows : port.size();
      const Bytes size =
          cuts ? pitch / *room * lengths_[ranges::find(rooms_, *room) - rooms_.begin()] : pitch;
      for (Bytes at = 0; at < port.size(); at += pitch) {
        visit(std::span(memory_.resolve(port.address, port.tensor) + at, size),
              bases.resolve(port.address) + at);
      }
    }
  }

  static std::vector<std::uint64_t> addresses_of(std::span<const Port> ports, const auto& buffers) {
    std::vector<std::uint64_t> addresses(ports.size());
    for (std::size_t next = 0; const Port& port : ports) {
      addresses[port.address.index] = std::bit_cast<std::uint64_t>(buffers[next++]);
      if (addresses[port.address.index] % 16 != 0) {
        detail::fail(ErrorKind::bad_argument, "the buffer for ",
                     fusile::detail::printable(port.name), " must be aligned to 16 bytes");
      }
    }
    return addresses;
  }

  BaseAddresses with_own_ports() {
    const auto allocated = [&](std::span<const Port> ports) {
      std::vector<std::uint64_t> addresses(ports.size());
      for (const Port& port : ports) {
        if (port.address.region != MemoryRegion::variable)
          addresses[port.address.index] = device_->allocate(port.size());
      }
      return addresses;
    };
    BaseAddresses bases = resident_.bases();
    bases.inputs = allocated(program_.inputs());
    bases.outputs = allocated(program_.outputs());
    return bases;
  }

  Replay record(BaseAddresses bases) {
    Replay made{std::move(bases)};
    std::vector<detail::Launch> pending;
    const auto flush = [&] {
      if (!pending.empty()) made.parts.push_back(device_->record(std::exchange(pending, {})));
    };
    for (std::size_t index = 0; const Task& task : program_.tasks()) {
      for (detail::Launch& launch : resident_.launches(index++, made.bases))
        pending.push_back(std::move(launch));
      if (runs_on_cores(task.kernel->kind)) continue;
      flush();
      prepare_host_task(task);
      made.parts.emplace_back([this, &task, where = made.bases](Device::Stream stream) {
        run_on_host(task, where, stream);
      });
    }
    flush();
    return made;
  }

  static void replay(const Replay& recorded, Device::Stream stream) {
    for (const Device::Recording& part : recorded.parts) part(stream);
  }

  void prepare_host_task(const Task& task) {
    if (!mirror_) {
      mirror_.emplace(Mirror{RunMemory(program_)});
      std::vector<const void*> inputs;
      std::vector<void*> outputs;
      const auto room = [&](const Port& port) {
        return mirror_->ports.emplace_back(port.dtype, port.extents).mutable_view().data;
      };
      for (const Port& port : program_.inputs()) inputs.push_back(room(port));
      for (const Port& port : program_.outputs()) outputs.push_back(room(port));
      mirror_->memory.begin(inputs, outputs);
    }
    for (const Argument& argument : task.arguments) {
      if (argument.address.region != MemoryRegion::weight) continue;
      const Weight& weight = detail::weight_of(program_, argument);
      mirror_->memory.load(weight, fusile::detail::elements_of(weight.constant.evaluate()));
    }
  }

  /// A result comes down first too, since other tensors may lie between its elements.
  void run_on_host(const Task& task, const BaseAddresses& bases, Device::Stream stream) {
    const auto bytes_of = [&](const Argument& argument) {
      const ByteSpan span = argument.span();
      return std::span(mirror_->memory.resolve(span.start, argument.tensor), span.size);
    };
    for (const Argument& argument : task.arguments) {
      if (argument.address.region != MemoryRegion::weight)
        device_->download(bytes_of(argument), bases.resolve(argument.span().start), stream);
    }
    resident_.check(stream);
    fusile::detail::run_untiled(task, mirror_->memory);
    for (const Argument& argument : task.arguments) {
      if (argument.written)
        device_->upload(bases.resolve(argument.span().start), bytes_of(argument), stream);
    }
  }

  /// Each alone and several times over, since one launch takes longer to start than to run. That
  /// spoils the arena and the variables, which the next run fills again.
  void time_tasks(const BaseAddresses& bases) {
    using Clock = std::chrono::steady_clock;
    const Device::Stream stream = device_->own_stream();
    seconds_.assign(program_.tasks().size(), 0);
    for (std::size_t task = 0; task < seconds_.size(); ++task) {
      std::vector<detail::Launch> launches;
      for (int repeat = 0; repeat < repeats_; ++repeat) {
        for (detail::Launch& launch : resident_.launches(task, bases))
          launches.push_back(std::move(launch));
      }
      if (launches.empty()) continue;
      const Device::Recording recording = device_->record(std::move(launches));
      if (repeats_ > 1) recording(stream);
      device_->wait(stream);
      const Clock::time_point start = Clock::now();
      for (int repeat = 0; repeat < repeats_; ++repeat) recording(stream);
      device_->wait(stream);
      seconds_[task] =
          std::chrono::duration<double>(Clock::now() - start).count() / (repeats_ * repeats_);
    }
    resident_.clear_faults(stream);
  }

  Program program_;
  RunOptions options_;
  std::vector<Formula> formulas_;
  Extents rooms_;
  Extents lengths_;
  int repeats_;
  fusile::detail::Turns turns_;
  std::unique_ptr<Device> device_;
  std::string architecture_ = device_->architecture();
  detail::Resident resident_;
  RunMemory memory_;
  std::optional<Mirror> mirror_;
  std::optional<Replay> own_;
  std::deque<Replay> callers_;
  std::vector<double> seconds_;
};

Executor::Executor(const Program& program, const RunOptions& options, std::span<const Formula> own)
    : state_(std::make_unique<State>(program, options, own)) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

std::vector<NamedTensor> Executor::run(NamedTensors inputs) {
  return state_->run([&](RunMemory& memory) { memory.begin(inputs); },
                     [](RunMemory& memory) { return memory.finish(); });
}

void Executor::run_into(std::span<const void* const> inputs, std::span<void* const> outputs) {
  state_->run([&](RunMemory& memory) { memory.begin(inputs, outputs); },
              [&](RunMemory& memory) { memory.finish(outputs); });
}

bool Executor::set_extents(RunTimeExtents extents) {
  Extents rooms;
  Extents lengths;
  for (const auto& [room, length] : extents) {
    if (length < 1 || length > room)
      detail::fail(ErrorKind::bad_argument, "a length must be from 1 to ", room, ", not ", length);
    rooms.push_back(room);
    lengths.push_back(length);
  }
  if (rooms != state_->rooms()) {
    std::unique_ptr<State> bounded = state_->with_rooms(rooms);
    if (bounded == nullptr) return false;
    state_ = std::move(bounded);
  }
  state_->set_lengths(std::move(lengths));
  return true;
}

void Executor::run_again() const { state_->run_again(); }

void Executor::launch(std::span<const void* const> inputs, std::span<void* const> outputs,
                      void* stream) {
  state_->launch(inputs, outputs, stream);
}

void Executor::wait(void* stream) { state_->wait(stream); }
std::string_view Executor::instruction_set() const { return state_->architecture(); }
std::span<const double> Executor::task_seconds() const { return state_->seconds(); }

constinit const RunnerInfo runner = *runner_of<Executor>;

}  // namespace fusile::cuda
