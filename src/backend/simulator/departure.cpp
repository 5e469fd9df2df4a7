// The differential runner.
#include <algorithm>
#include <cmath>
#include <utility>

#include "chip.hpp"
#include "staging.hpp"

namespace fusile {
namespace detail {
namespace {

/// A tolerance for any part of `expected`, that allows what it would for the whole.
reference::Tolerance within(const Tensor& expected, const reference::Tolerance& tolerance) {
  if (!is_float(expected.dtype())) return reference::Tolerance::exact();
  double largest = 0;
  for (const double value : expected.values<double>())
    largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
  return {0, tolerance.rtol, tolerance.atol + (tolerance.share_of_largest * largest)};
}

class DepartureFinder {
 public:
  DepartureFinder(const Program& program, const OwnKernels& kernels,
                  const reference::Tolerance& tolerance)
      : chip_(program), kernels_(kernels), tolerance_(tolerance) {}

  std::optional<Departure> find(std::span<const NamedTensor> inputs) {
    try {
      chip_.run(inputs, [&](std::size_t index, const Task& task) {
        index_ = index;
        task_ = &task;
        run_task();
      });
    } catch (const Departed&) {
      return std::move(departure_);
    }
    if (calls_ == 0) fail(ErrorKind::bad_argument, "the program calls none of the given kernels");
    return std::nullopt;
  }

 private:
  struct Departed : std::exception {};

  [[noreturn]] void depart(std::int64_t block, const Box& tile, const std::string& what) {
    std::string text = join_text("task ", index_, " (", printable(task_->name), ", ",
                                 task_->kernel->signature, ')');
    if (!tile.origin.empty())
      text += join_text(", block ", block, ", tile ", tile.extents, " at ", tile.origin);
    departure_ = {index_, block, tile, text + ": " + what};
    throw Departed();
  }

  void run_task() {
    const auto* own = kernel_for(*task_, kernels_);
    std::optional<StagedTask> staged;
    if (own != nullptr) {
      ++calls_;
      (*own)({index_, *task_, staged.emplace(*task_, chip_.outside()).addresses()});
    }
    chip_.simulate(*task_, [&](const TileCall& tile, std::int64_t block, const Box& position) {
      const auto step = kernels_.steps.find(tile.step.op->key.name);
      if (step == kernels_.steps.end() || own != nullptr) return run_reference(tile);
      compare_step(step->second, tile, block, position);
    });
    if (!staged) return;
    compare_results(*staged);
    if (const auto stray = staged->stray_write()) {
      const std::size_t count = task_->arguments.size();
      depart(0, {},
             *stray >= count ? join_text("it wrote outside workspace ", *stray - count)
             : task_->arguments[*stray].written
                 ? join_text("it wrote outside the elements of argument ", *stray)
                 : join_text("it wrote to argument ", *stray, ", which it may only read"));
    }
  }

  void compare_step(const std::function<void(const TileCall&)>& kernel, const TileCall& tile,
                    std::int64_t block, const Box& position) {
    ++calls_;
    const bool makes_results = tile.step.makes_results();
    std::vector<OutputTile> outputs(tile.call.outputs.begin(), tile.call.outputs.end());
    std::vector<Tensor> results;
    for (std::size_t index = 0; makes_results && index < outputs.size(); ++index) {
      MutableTensorView& output = outputs[index];
      output = results.emplace_back(unwritten(output)).mutable_view();
    }
    const bool carries =
        tile.step.phase == Step::Phase::update || tile.step.phase == Step::Phase::finish;
    Tensor scratch = carries ? Tensor(tile.scratch) : unwritten(tile.scratch);
    kernel({tile.step,
            {tile.call.inputs, outputs, tile.call.attributes},
            tile.scratch.dtype == DType::none ? tile.scratch : scratch.mutable_view(),
            tile.target});
    run_reference(tile);
    const auto check = [&](const Tensor& actual, const TensorView& view, const std::string& what) {
      const Tensor expected(view);
      const auto comparison = reference::compare(actual, expected, within(expected, tolerance_));
      if (!comparison) {
        depart(
            block, position,
            join_text("in ", what, " of ", tile.step.op->key.name, ", ", comparison.description));
      }
    };
    if (!makes_results) check(scratch, tile.scratch, "the partial results");
    for (std::size_t index = 0; index < results.size(); ++index)
      check(results[index], tile.call.output(index), join_text("result ", index));
  }

  static Tensor unwritten(const TensorView& like) {
    if (like.dtype == DType::none) return {};
    Tensor tensor = Tensor::uninitialized(like.dtype, like.extents);
    std::fill_n(tensor.mutable_view().data, tensor.bytes().size(), unwritten_byte);
    return tensor;
  }

  struct Result {
    Tensor actual;
    Tensor expected;
    reference::Tolerance tolerance;
  };

  void compare_results(const StagedTask& staged) {
    const std::vector<Argument>& arguments = task_->arguments;
    std::vector<Result> results(arguments.size());
    bool differs = false;
    for (std::size_t index = 0; index < arguments.size(); ++index) {
      if (!arguments[index].written) continue;
      const ByteSpan span = arguments[index].span();
      std::vector<std::byte> bytes(span.size);
      chip_.outside().peek(*task_, arguments[index], bytes.data());
      const Tensor expected = gather(
          arguments[index], bytes.data() + (arguments[index].address.offset - span.start.offset));
      const Result& result =
          results[index] = {staged.elements(index), expected, within(expected, tolerance_)};
      differs = differs || !reference::compare(result.actual, expected, result.tolerance);
    }
    const TileProgram& program = task_->kernel->program;
    for (std::int64_t block = 0; differs && block < program.block_count(); ++block) {
      walk(program, program.block(task_->origin, block), [&](std::size_t at, const Box& position) {
        if (const auto* store = std::get_if<Store>(&program.body[at]))
          compare_tile(*store, results[store->argument], block, position);
      });
    }
  }

  void compare_tile(const Store& store, const Result& result, std::int64_t block,
                    const Box& position) {
    const Box box = task_->kernel->program.buffers[store.buffer].box(position);
    Box part = box;
    for (std::size_t axis = 0; axis < part.origin.size(); ++axis)
      part.origin[axis] -= task_->arguments[store.argument].box.origin[axis];
    const auto comparison =
        reference::compare(Tensor(result.actual.view().part(part)),
                           Tensor(result.expected.view().part(part)), result.tolerance);
    if (!comparison) {
      depart(block, position,
             join_text("in argument ", store.argument, " from ", box.origin, ", ",
                       comparison.description));
    }
  }

  SimulatedChip chip_;
  const OwnKernels& kernels_;
  reference::Tolerance tolerance_;
  std::size_t index_ = 0;
  const Task* task_ = nullptr;
  std::size_t calls_ = 0;
  Departure departure_;
};

}  // namespace
}  // namespace detail

std::optional<Departure> first_departure(const Program& program, NamedTensors inputs,
                                         const OwnKernels& kernels,
                                         const reference::Tolerance& tolerance) {
  return detail::DepartureFinder(program, kernels, tolerance).find(inputs);
}

}  // namespace fusile
