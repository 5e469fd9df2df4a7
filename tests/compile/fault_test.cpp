// Each of the simulator's faults, shown by corrupting a sound plan.
#include "failure.hpp"
#include "support/chips.hpp"

namespace fusile::test {
namespace {

/// The fault of the example's program, once `corrupt` has changed it.
std::string fault_after(const Example& example, const Program& program, const auto& corrupt) {
  check_simulates(example, program);
  detail::ProgramParts parts = program.parts();
  corrupt(parts);
  return failure(ErrorKind::fault, [&] { return Simulator(Program(parts)).run(example.inputs); });
}

std::string fault_after(const auto& corrupt, const CompileOptions& options = {}) {
  const Example example = conv_stack(1, 10, 3);
  return fault_after(example, plan(example, options), corrupt);
}

std::string fault_in_kernel(const auto& corrupt) {
  return fault_after([&](detail::ProgramParts& parts) {
    Kernel kernel = *parts.tasks[1].kernel;
    corrupt(kernel.program);
    parts.tasks[1].kernel = std::make_shared<const Kernel>(std::move(kernel));
  });
}

template <class Kind>
auto last_of(TileProgram& program) {
  return std::find_if(program.body.rbegin(), program.body.rend(),
                      [](const Instruction& one) { return std::holds_alternative<Kind>(one); })
             .base() -
         1;
}

Example with_untiled_kernel() {
  ExampleBuilder b;
  const ValueId y = b.op("Softmax", {b.data({6, 6})});
  return b.finish("untiled", {b.op("Softmax", {b.add<Reverse>({y})})});
}

}  // namespace

TEST_CASE("overflows fault") {
  CHECK(mentions(fault_after([](detail::ProgramParts& parts) { parts.target.ub_size = 512; }),
                 "overflows UB"));
  CHECK(mentions(fault_in_kernel([](TileProgram& program) { program.buffers[0].size = 32; }),
                 "overflows buffer 0"));
  CHECK(mentions(fault_after([](detail::ProgramParts& parts) { parts.data_size /= 2; }),
                 "place in the data region"));
  CHECK(mentions(
      fault_after([](detail::ProgramParts& parts) { parts.tasks[0].l2[0].pages.pop_back(); }),
      "pages of L2"));
  CHECK(mentions(fault_after([](detail::ProgramParts& parts) { parts.target.l2_slots = 1; }),
                 "overflow L2's 1 slots"));
  CHECK(mentions(fault_after([](detail::ProgramParts& parts) {
                   parts.tasks[0].l2[1].pages[0] = parts.tasks[0].l2[0].pages[0];
                 }),
                 "mapped twice"));
}

TEST_CASE("misalignment faults") {
  CHECK(mentions(fault_in_kernel([](TileProgram& program) { program.buffers[0].offset += 4; }),
                 "buffer 0 is misaligned"));
  CHECK(mentions(fault_after([](detail::ProgramParts& parts) {
                   parts.tasks[0].arguments.back().address.offset += 1;
                 }),
                 "is misaligned"));
}

TEST_CASE("reads of unwritten bytes fault") {
  CHECK(mentions(
      fault_in_kernel([](TileProgram& program) { program.body.erase(last_of<Load>(program)); }),
      "reads unwritten bytes of buffer"));
  CHECK(mentions(
      fault_in_kernel([](TileProgram& program) { program.body.erase(last_of<Store>(program)); }),
      "reads unwritten bytes of tensor"));
  CHECK(
      mentions(fault_after([](detail::ProgramParts& parts) { parts.tasks.pop_back(); }), "output"));
  // Dropped from L2 too early, or looked for off chip where it was never written.
  CHECK(mentions(fault_after([](detail::ProgramParts& parts) {
                   for (L2Entry& entry : parts.tasks[0].l2) entry.reads_left = 0;
                 }),
                 "reads unwritten bytes of tensor"));
  CHECK(mentions(fault_after([](detail::ProgramParts& parts) { parts.tasks[1].l2.clear(); }),
                 "reads unwritten bytes of tensor"));
}

TEST_CASE("reads of stale bytes fault") {
  CHECK(mentions(fault_in_kernel([](TileProgram& program) {
                   for (Buffer& buffer : program.buffers) buffer.offset = 0;
                 }),
                 "reads stale bytes of buffer"));
  CHECK(mentions(fault_in_kernel([](TileProgram& program) {
                   std::rotate(program.body.begin(), last_of<Load>(program),
                               last_of<Load>(program) + 1);
                 }),
                 "reads stale bytes of buffer"));
  const auto overlap_all = [](detail::ProgramParts& parts) {
    for (Task& task : parts.tasks) {
      for (Argument& argument : task.arguments) {
        if (argument.address.region == MemoryRegion::data) argument.address.offset = 0;
      }
    }
  };
  CHECK(mentions(fault_after(overlap_all, {.l2 = false}), "reads stale bytes of tensor"));
}

TEST_CASE("streams have just the events that they need") {
  const Example example = with_untiled_kernel();
  CHECK(plan(example).summary().host_kernels == 1);
  const Program program = plan<RichChip>(example);
  CHECK(program.summary().host_kernels == 0);
  CHECK(program.tasks()[1].kernel->kind == KernelKind::scalar);
  CHECK(program.stream_count() == 2);
  CHECK(program.event_count() == 2);
  for (const std::size_t task : {1, 2}) {
    CHECK(
        mentions(fault_after(example, program,
                             [&](detail::ProgramParts& parts) { parts.tasks[task].waits.clear(); }),
                 "an event is missing"));
  }
  CHECK(mentions(fault_after(example, program,
                             [](detail::ProgramParts& parts) { parts.tasks[0].signal.reset(); }),
                 "which no earlier task signals"));
}

}  // namespace fusile::test
