#include "../support/file.hpp"
#include "fusile/memory/buffer_csv.hpp"
#include "fusile/memory/packing.hpp"
#include "verbs.hpp"

namespace fusile::cli {
namespace {

BufferCsv read_buffers(const std::string& path) {
  const detail::InputFile file(path);
  try {
    return BufferCsv(file.contents());
  } catch (const Error& error) {
    detail::fail_file(path, error.what());
  }
}

}  // namespace

Exit allocate_verb(const Arguments& arguments) {
  const BufferCsv table = read_buffers(arguments.buffers);
  const std::span<const Allocation> buffers = table.allocations();
  // Tried first, so that a bad path is not found only after a long search. A pipe opens only once.
  if (std::error_code error; !std::filesystem::is_fifo(arguments.output, error))
    (void)detail::OutputFile(arguments.output);

  show_progress(join_text("packing ", counted(buffers.size(), "buffer")));
  const PackingOptions options{
      .steps = arguments.steps,
      .name = [&](std::size_t row) { return table.name(row); },
      .pins = table.pins(),
      .gaps = table.gaps(),
  };
  const Stopwatch stopwatch;
  const Packing packing = arguments.capacity ? pack_within(buffers, *arguments.capacity, options)
                                             : pack(buffers, options);
  const double milliseconds = stopwatch.milliseconds();
  const Bytes bound = live_bytes_bound(buffers, table.gaps());
  detail::OutputFile output(arguments.output);
  output.write(table.with_offsets(packing.offsets));
  output.commit();

  if (arguments.json) {
    print_line(to_text(Json::Object{{"buffers", buffers.size()},
                                    {"arena_bytes", packing.size},
                                    {"arena_bound_bytes", bound},
                                    {"pack_ms", milliseconds}}));
  } else {
    print("packed ", counted(buffers.size(), "buffer"), " into ", counted(packing.size, "byte"),
          " in ", time_text(milliseconds), "; the peak of live bytes is ", bound);
  }
  return Exit::done;
}

}  // namespace fusile::cli
