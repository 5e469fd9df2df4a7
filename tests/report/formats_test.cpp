#include <doctest/doctest.h>

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "models.hpp"
#include "onnx/files.hpp"

namespace fusile::test {
namespace {

using nlohmann::json;

/// Up to the first `<`, as no name may bring one in.
json data_of(const std::string& page) {
  const std::string_view opening = R"(id="data">)";
  const std::size_t start = page.find(opening) + opening.size();
  return json::parse(page.substr(start, page.find('<', start) - start));
}

std::vector<json> events_of(const std::string& trace, const char* phase) {
  std::vector<json> events;
  const json whole = json::parse(trace);
  for (const json& event : whole["traceEvents"]) {
    if (event["ph"] == phase) events.push_back(event);
  }
  return events;
}

std::int64_t nanoseconds_of(const json& microseconds) {
  return std::llround(microseconds.get<double>() * 1000);
}

TEST_CASE("names stay text in the page's data and in the trace") {
  const Report report = awkward_report();
  const AwkwardName& title = awkward_names()[0];
  const json data = data_of(to_html(report, {title.given}));
  CHECK(data["title"] == title.shown);
  std::vector<std::string> traced;
  for (const json& event : events_of(to_trace(report.program(), {title.given}), "X")) {
    for (const json& origin : event["args"]["origins"]) traced.push_back(origin);
  }
  REQUIRE(traced.size() == awkward_names().size());
  for (std::size_t index = 0; index < traced.size(); ++index) {
    CHECK(data["before"][index]["name"] == awkward_names()[index].shown);
    CHECK(traced[index] == awkward_names()[index].shown);
  }
}

TEST_CASE("the arena and L2 are drawn without overlaps, and up to the plan's sizes") {
  const Program& program = sliced_resnet_report().program();
  const json data = data_of(to_html(sliced_resnet_report()));
  // For each task, the bytes that are held.
  const auto occupancy = [&](const json& tenancies, Bytes capacity) {
    std::vector<std::map<Bytes, Bytes>> held(program.tasks().size());
    for (const json& tenancy : tenancies) {
      for (std::size_t task = tenancy[0]; task <= tenancy[1]; ++task)
        REQUIRE(held.at(task).emplace(tenancy[2], tenancy[3]).second);
    }
    std::vector<Bytes> totals;
    for (const auto& runs : held) {
      Bytes end = 0;
      Bytes& total = totals.emplace_back();
      for (const auto& [start, size] : runs) {
        REQUIRE(start >= end);
        end = start + size;
        total += size;
      }
      REQUIRE(end <= capacity);
    }
    return totals;
  };
  const std::vector<Bytes> live = occupancy(data["arena"], program.summary().arena_bytes);
  CHECK(*std::max_element(live.begin(), live.end()) == program.summary().arena_bound_bytes);
  const std::vector<Bytes> mapped = occupancy(data["l2"], program.target().l2_size);
  for (std::size_t task = 0; task < mapped.size(); ++task) {
    Bytes pages = 0;
    for (const L2Entry& entry : program.tasks()[task].l2) pages += std::ssize(entry.pages);
    REQUIRE(mapped[task] == pages * program.target().l2_page_size());
  }
}

TEST_CASE("a trace has a track for each stream, and a chain's tasks wait for each other") {
  const Program program = awkward_report().program();
  const std::string trace = to_trace(program);
  const std::vector<json> slices = events_of(trace, "X");
  REQUIRE(slices.size() == program.tasks().size());
  std::int64_t now = 0;
  std::size_t waits = 0;
  for (std::size_t index = 0; index < slices.size(); ++index) {
    const Task& task = program.tasks()[index];
    CHECK(slices[index]["tid"] == task.stream + 1);
    CHECK(nanoseconds_of(slices[index]["ts"]) == now);
    now += nanoseconds_of(slices[index]["dur"]);
    waits += task.waits.size();
  }
  CHECK(static_cast<double>(now) * program.target().clock_mhz / 1000 ==
        doctest::Approx(program.summary().estimated_cycles).epsilon(1e-3));
  CHECK(waits == slices.size() - 1);
  CHECK(events_of(trace, "s").size() == waits);
  CHECK(events_of(trace, "f").size() == waits);
  CHECK(has(trace, "cores (stream 0)"));
  CHECK(has(trace, "host (stream 1)"));
  CHECK(events_of(trace, "C").back()["args"]["bytes"] == program.summary().dram_bytes);
}

TEST_CASE("independent streams overlap in an estimate, but not in a measurement") {
  Graph graph;
  const ValueId x = graph.add_input("x", {DType::float32, {256}});
  graph.add_output("a", add_named(graph, "a", "Exp", {x}));
  graph.add_output("b", add_named(graph, "b", "Sin", {x}));
  const Program program = compile(chip_without_sin(), graph, builtin_patterns());
  CHECK(events_of(to_trace(program), "X").at(1)["ts"] == 0);

  const std::vector<json> measured =
      events_of(to_trace(program, {.task_seconds = std::vector{0.25, 1e-6}}), "X");
  CHECK(measured.at(1)["ts"] == 250'000);
  CHECK(measured.at(1)["dur"] == 1);
  for (const auto& bad : std::vector<std::vector<double>>{{1}, {1, -1}, {1, NAN}, {1e300, 1}})
    CHECK_THROWS_AS((void)to_trace(program, {.task_seconds = bad}), Error);
}

TEST_CASE("a file is replaced whole, or left alone") {
  const Report report = awkward_report();
  const Folder folder;
  save_html(folder.write("page", "old"), report);
  save_dot(folder / "dot", report, GraphView::before);
  save_trace(folder / "trace", report.program());
  CHECK_THROWS_AS(save_html(folder / "page", report, {.task_seconds = std::vector{1.0}}), Error);
  CHECK_THROWS_AS(save_dot(folder / "absent/dot", report), Error);
  CHECK(folder.read("page") == to_html(report));
  CHECK(folder.read("dot") == to_dot(report, GraphView::before));
  CHECK(folder.read("trace") == to_trace(report.program()));
  CHECK(folder.listing() == "dot page trace ");
}

}  // namespace
}  // namespace fusile::test
