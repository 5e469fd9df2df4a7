#include "timeline.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "../support/json.hpp"
#include "findings.hpp"

namespace fusile {
namespace detail::reporting {
namespace {

double microseconds(std::int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1000; }

Json trace_event(std::string_view phase, std::string_view name, int stream,
                 const Json::Object& more) {
  // Perfetto calls a track with its process's number the main thread, and treats 0 specially.
  constexpr int process = 100;
  Json event = Json::Object{{"ph", phase}, {"name", name}, {"pid", process}, {"tid", stream + 1}};
  for (const auto& [key, value] : more) event.set(key, value);
  return event;
}

Json naming_event(std::string_view what, int stream, const std::string& name) {
  return trace_event("M", what, stream, {{"args", Json::Object{{"name", name}}}});
}

Json task_event(const Task& task, const TaskTime& time) {
  Json facts = Json::Object{{"node", task.name},
                            {"signature", task.kernel->signature},
                            {"blocks", task.block_count()},
                            {"dram_bytes", task.dram_bytes},
                            {"estimated_cycles", std::round(task.estimated_cycles)},
                            {"origins", Json::list_of(task.origins)}};
  if (!task.pattern.empty()) facts.set("pattern", task.pattern);
  if (task.slices > 1) facts.set("slice", join_text(task.slice + 1, " of ", task.slices));
  if (!task.fallback_reason.empty()) facts.set("fallback_reason", task.fallback_reason);
  return trace_event("X", operators_of(*task.kernel), task.stream,
                     {{"cat", to_string(task.kernel->kind)},
                      {"ts", microseconds(time.start)},
                      {"dur", microseconds(time.duration)},
                      {"args", facts}});
}

Json counter_event(std::string_view name, std::int64_t time, Bytes bytes) {
  return trace_event("C", name, 0,
                     {{"ts", microseconds(time)}, {"args", Json::Object{{"bytes", bytes}}}});
}

/// The bytes that have moved off chip, as each task ends.
void add_traffic(const Program& program, std::span<const TaskTime> times, Json& events) {
  std::map<std::int64_t, Bytes> moved{{0, 0}};
  for (std::size_t index = 0; index < times.size(); ++index)
    moved[times[index].end()] += program.tasks()[index].dram_bytes;
  for (Bytes total = 0; const auto& [time, bytes] : moved)
    events.push(counter_event("planned off-chip traffic", time, total += bytes));
}

}  // namespace

std::vector<TaskTime> task_times(const Program& program, std::span<const double> measured_seconds) {
  const bool measured = !measured_seconds.empty();
  if (measured && measured_seconds.size() != program.tasks().size()) {
    fail(ErrorKind::bad_argument, "task_seconds has ", measured_seconds.size(),
         " times, but the program has ", program.tasks().size(), " tasks");
  }
  std::vector<TaskTime> times;
  std::map<int, std::int64_t> stream_ends;
  std::map<int, std::int64_t> signalled;
  for (const Task& task : program.tasks()) {
    const double nanoseconds = measured ? measured_seconds[times.size()] * 1e9
                                        : task.estimated_cycles * 1e3 / program.target().clock_mhz;
    std::int64_t& stream_end = stream_ends[measured ? 0 : task.stream];
    for (const int event : task.waits) stream_end = std::max(stream_end, signalled[event]);
    constexpr double longest = 1e18;
    if (!std::isfinite(nanoseconds) || nanoseconds < 0 ||
        nanoseconds + static_cast<double>(stream_end) > longest) {
      fail(ErrorKind::bad_argument, "task ", printable(task.name), " cannot take ",
           nanoseconds / 1e9, " seconds");
    }
    times.push_back({stream_end, std::max<std::int64_t>(1, std::llround(nanoseconds))});
    stream_end = times.back().end();
    if (task.signal) signalled[*task.signal] = stream_end;
  }
  return times;
}

}  // namespace detail::reporting

std::string to_trace(const Program& program, const ReportOptions& options) {
  using namespace detail::reporting;
  using detail::join_text;
  using detail::Json;
  const std::vector<TaskTime> times = task_times(program, options.task_seconds);
  const Target& target = program.target();
  Json events = Json::Array{
      naming_event("process_name", 0,
                   join_text(options.title, options.title.empty() ? "" : " on ", target.name,
                             options.task_seconds.empty()
                                 ? join_text(", estimated at ", target.clock_mhz, " MHz")
                                 : ", measured"))};
  std::map<int, std::string> streams;
  std::map<int, std::size_t> signallers;
  for (std::size_t index = 0, arrows = 0; index < times.size(); ++index) {
    const Task& task = program.tasks()[index];
    const KernelKind kind = task.kernel->kind;
    streams[task.stream] = kind == KernelKind::host     ? "host"
                           : kind == KernelKind::scalar ? "scalar CPU"
                                                        : "cores";
    events.push(task_event(task, times[index]));
    for (const int event : task.waits) {
      // Each end of an arrow belongs to the task that encloses it.
      const auto add_end = [&](std::string_view phase, std::size_t at) {
        const double middle = microseconds(times[at].start + (times[at].duration / 2));
        events.push(trace_event(phase, join_text("event ", event), program.tasks()[at].stream,
                                {{"cat", "event"}, {"id", arrows}, {"bp", "e"}, {"ts", middle}}));
      };
      ++arrows;
      add_end("s", signallers[event]);
      add_end("f", index);
    }
    if (task.signal) signallers[*task.signal] = index;
  }
  for (const auto& [stream, engine] : streams)
    events.push(naming_event("thread_name", stream, join_text(engine, " (stream ", stream, ')')));
  add_traffic(program, times, events);
  return detail::to_shown_text(Json::Object{{"displayTimeUnit", "ns"}, {"traceEvents", events}}) +
         '\n';
}

}  // namespace fusile
