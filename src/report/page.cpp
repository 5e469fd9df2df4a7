// The data that the page's script draws. Only that script reads it, so its form may change.
#include <algorithm>
#include <cmath>
#include <map>

#include "../support/json.hpp"
#include "findings.hpp"
#include "page_files.hpp"
#include "timeline.hpp"

namespace fusile {
namespace detail::reporting {
namespace {

Json vertices_data(const std::vector<Vertex>& vertices) {
  Json list = Json::Array();
  for (const Vertex& vertex : vertices) {
    list.push(Json::Object{{"label", vertex.label},
                           {"name", vertex.name},
                           {"type", vertex.type},
                           {"sources", Json::list_of(vertex.sources)},
                           {"twins", Json::list_of(vertex.twins)},
                           {"details", Json::list_of(vertex.details)},
                           {"isView", vertex.is_view}});
  }
  return list;
}

Json sites_data(const std::vector<Site>& sites) {
  Json list = Json::Array();
  for (const Site& site : sites) {
    list.push(Json::Object{
        {"name", site.name}, {"nodes", Json::list_of(site.nodes)}, {"reason", site.reason}});
  }
  return list;
}

Json patterns_data(const std::vector<PatternStory>& stories) {
  Json list = Json::Array();
  for (const PatternStory& story : stories) {
    list.push(Json::Object{{"name", story.count.name},
                           {"kind", story.kind},
                           {"source", story.source},
                           {"enabled", story.enabled},
                           {"matched", story.count.matched},
                           {"applied", story.count.applied},
                           {"hits", sites_data(story.hits)},
                           {"misses", sites_data(story.misses)},
                           {"missCount", story.miss_count}});
  }
  return list;
}

Json memory_data(const TileProgram& code, Memory memory, const Target& target) {
  Json buffers = Json::Array();
  for (std::size_t index = 0; index < code.buffers.size(); ++index) {
    const Buffer& buffer = code.buffers[index];
    if (buffer.memory != memory || buffer.size == 0) continue;
    for (int copy = 0; copy < buffer.copies; ++copy)
      buffers.push(Json::Array{index, buffer.offset + (copy * buffer.pitch), buffer.size});
  }
  return Json::Object{{"name", target.name_of(memory)},
                      {"capacity", target.capacity(memory)},
                      {"used", code.bytes_used(memory)},
                      {"buffers", buffers}};
}

Json code_data(const Kernel& kernel, const Target& target) {
  const TileProgram& code = kernel.program;
  Json loops = Json::Array();
  for (const TileLoop& loop : code.loops)
    loops.push(Json::Array{loop.extent, loop.block, loop.tile});
  Json memories = Json::Array();
  for (const Memory memory : core_memories) {
    if (runs_on_cores(kernel.kind) && code.bytes_used(memory) > 0)
      memories.push(memory_data(code, memory, target));
  }
  Json listing = Json::Array();
  const std::string text = to_string(code);
  for (std::size_t start = 0, end = 0; (end = text.find('\n', start)) != std::string::npos;
       start = end + 1)
    listing.push(text.substr(start, end - start));
  return Json::Object{{"signature", kernel.signature},
                      {"kind", to_string(kernel.kind)},
                      {"blocks", code.block_count()},
                      {"ub", runs_on_cores(kernel.kind) ? code.bytes_used(Memory::ub) : 0},
                      {"loops", loops},
                      {"memories", memories},
                      {"listing", listing}};
}

/// Equal kernels share their code.
void add_kernels(const Findings& findings, Json& data) {
  Json codes = Json::Array();
  Json kernels = Json::Array();
  std::unordered_map<std::string, std::size_t> places;
  for (std::size_t kernel = 0; kernel < findings.kernels.size(); ++kernel) {
    const Task& task = findings.task_of(kernel);
    const auto [place, is_new] = places.try_emplace(task.kernel->signature, places.size());
    if (is_new) codes.push(code_data(*task.kernel, findings.program.target()));
    kernels.push(Json::Object{{"code", place->second},
                              {"pattern", task.pattern},
                              {"colour", colour_of(findings, kernel)},
                              {"fallback", task.fallback_reason},
                              {"bound", findings.choices[kernel].bound},
                              {"tiles", findings.choices[kernel].tiles},
                              {"tasks", Json::list_of(findings.kernels[kernel])}});
  }
  data.set("codes", codes);
  data.set("kernels", kernels);
}

/// Bytes that one tensor holds from its first task to its last.
struct Tenancy {
  std::size_t first = 0;
  std::size_t last = 0;
  Bytes start = 0;
  Bytes end = 0;

  [[nodiscard]] Json data() const { return Json::Array{first, last, start, end - start}; }
};

Json arena_data(const Program& program) {
  Json list = Json::Array();
  std::map<std::size_t, Tenancy> tensors;
  for (std::size_t now = 0; now < program.tasks().size(); ++now) {
    const Task& task = program.tasks()[now];
    for (const ByteSpan& workspace : task.workspaces)
      list.push(Tenancy{now, now, workspace.start.offset, workspace.end()}.data());
    for (const Argument& argument : task.arguments) {
      const ByteSpan span = argument.span();
      if (span.start.region != MemoryRegion::data || span.size == 0) continue;
      Tenancy& held =
          tensors.try_emplace(argument.tensor, Tenancy{now, now, INT64_MAX, 0}).first->second;
      held = {held.first, now, std::min(held.start, span.start.offset),
              std::max(held.end, span.end())};
    }
  }
  for (const auto& [tensor, held] : tensors) list.push(held.data());
  return list;
}

/// A tenancy for each run of neighbouring pages, and the region that it mirrors.
Json l2_data(const Program& program) {
  Json list = Json::Array();
  const Level level = program.target().level(Memory::global);
  const Bytes page_size = level.page_size();
  struct Stay {
    const L2Entry* entry;
    std::size_t first;
    std::size_t last;
  };
  const auto leave = [&](const Stay& stay) {
    const L2Entry& entry = *stay.entry;
    const auto add = [&](Bytes start, Bytes end) {
      Json run = Tenancy{stay.first, stay.last, start, end}.data();
      run.push(to_string(entry.mirror.start.region));
      list.push(run);
    };
    if (level.flat) add(entry.offset, entry.offset + entry.mirror.size);
    Indices pages(entry.pages.begin(), entry.pages.end());
    std::sort(pages.begin(), pages.end());
    for (std::size_t from = 0, to = 1; from < pages.size(); ++to) {
      if (to < pages.size() && pages[to] == pages[to - 1] + 1) continue;
      add(static_cast<Bytes>(pages[from]) * page_size,
          static_cast<Bytes>(pages[to - 1] + 1) * page_size);
      from = to;
    }
  };
  std::vector<Stay> stays;
  for (std::size_t now = 0; now < program.tasks().size(); ++now) {
    const Task& task = program.tasks()[now];
    if (!runs_on_cores(task.kernel->kind)) continue;  // It lists nothing, but L2 keeps its pages.
    for (const L2Entry& entry : task.l2) {
      if (entry.level != 0) continue;
      auto stay = std::find_if(stays.begin(), stays.end(), [&](const Stay& known) {
        return !entry.preload && known.entry->tensor == entry.tensor &&
               known.entry->pages == entry.pages && known.entry->offset == entry.offset;
      });
      if (stay == stays.end()) stay = stays.insert(stay, {&entry, now, now});
      stay->last = now;
    }
    for (const Stay& stay : stays) {
      if (stay.last != now) leave(stay);
    }
    std::erase_if(stays, [&](const Stay& stay) { return stay.last != now; });
  }
  for (const Stay& stay : stays) leave(stay);
  return list;
}

Json page_data(const Findings& findings, const ReportOptions& options) {
  const Program& program = findings.program;
  const Target& target = program.target();
  const Summary& summary = program.summary();
  const std::vector<TaskTime> times = task_times(program, options.task_seconds);
  Json tasks = Json::Array();
  for (std::size_t index = 0; index < times.size(); ++index) {
    const Task& task = program.tasks()[index];
    tasks.push(Json::Array{task.dram_bytes, std::round(task.estimated_cycles), times[index].start,
                           times[index].duration});
  }
  Json data = Json::Object{{"title", options.title},
                           {"measured", !options.task_seconds.empty()},
                           {"target", Json::Object{{"name", target.name},
                                                   {"cores", target.cores},
                                                   {"ub", target.ub_size},
                                                   {"l2", target.l2_size},
                                                   {"megahertz", target.clock_mhz},
                                                   {"streaming", target.streaming},
                                                   {"cached", target.cached}}},
                           {"summary", Json::Object{{"nodes", summary.nodes},
                                                    {"kernels", summary.kernels},
                                                    {"ubPeak", summary.ub_peak_bytes},
                                                    {"arena", summary.arena_bytes},
                                                    {"arenaBound", summary.arena_bound_bytes},
                                                    {"traffic", summary.dram_bytes},
                                                    {"floor", summary.dram_floor_bytes}}},
                           {"nodeCount", findings.node_count},
                           {"before", vertices_data(findings.before)},
                           {"after", vertices_data(findings.after)},
                           {"patterns", patterns_data(findings.patterns)},
                           {"tasks", tasks},
                           {"arena", arena_data(program)},
                           {"l2", l2_data(program)}};
  add_kernels(findings, data);
  return data;
}

}  // namespace
}  // namespace detail::reporting

std::string to_html(const Report& report, const ReportOptions& options) {
  using namespace detail::reporting;
  std::string page = detail::join_text(page_markup, "<style>\n", page_style, "</style>\n",
                                       R"(<script type="application/json" id="data">)",
                                       to_shown_text(page_data(Findings::of(report), options)),
                                       "</script>\n<script>\n'use strict';\n");
  for (const std::string_view script : page_scripts) page += script;
  return page + "</script>\n";
}

}  // namespace fusile
