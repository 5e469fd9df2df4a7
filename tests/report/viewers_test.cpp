// Opens what a report writes in the programs that people open it with.
#include <doctest/doctest.h>

#include <cstdio>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <set>

#include "models.hpp"
#include "onnx/files.hpp"
#include "support/file.hpp"

namespace fusile::test {
namespace {

void skip_without(const std::string& program, const char* package) {
  constexpr int skipped = 77;  // As Meson reads it.
  if (std::system(("command -v " + program + " >/dev/null").c_str()) == 0) return;
  std::printf("skipped: %s is not installed; Debian's package is %s\n", program.c_str(), package);
  std::exit(skipped);
}

/// What the command prints. Its messages are left in the file `err`.
std::string output_in(const Folder& folder, const std::string& command) {
  const int status =
      std::system(("cd '" + folder / "" + "' && " + command + " >out 2>err").c_str());
  INFO(folder.read("err"));
  REQUIRE(status == 0);
  return folder.read("out");
}

/// Has `drive_page.js` use the page as a person would.
void drive_page(const Report& report, const std::string& title, const std::string& scenario) {
  skip_without("chromium", "chromium");
  const Folder folder;
  folder.write("page.html", detail::join_text(to_html(report, {title}), "<script>",
                                              detail::InputFile(FUSILE_PAGE_DRIVER).contents(),
                                              "drive(", scenario, ")</script>"));
  // Its sandbox does not start in a container, and nothing here needs the network.
  const std::string page = output_in(
      folder,
      "HOME=\"$PWD\" chromium --headless --no-sandbox --disable-gpu --disable-dev-shm-usage "
      "--no-first-run --disable-background-networking --disable-component-update "
      "--host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=\"$PWD/profile\" "
      "--window-size=1400,900 --dump-dom page.html");
  const std::size_t verdict = page.find("<output>");
  REQUIRE(verdict != std::string::npos);
  CHECK(page.substr(verdict, page.find("</output>", verdict) - verdict) == "<output>passed");
}

TEST_SUITE("chromium") {
  TEST_CASE("awkward names stay text in every view") {
    nlohmann::json names;
    for (const AwkwardName& name : awkward_names()) names.push_back(name.shown);
    // As numbers, so that the page's own escaping is all that is on trial.
    const std::string listed = names.dump();
    const std::vector<int> bytes(listed.begin(), listed.end());
    drive_page(awkward_report(), awkward_names()[0].given,
               detail::join_text("() => checkNames(", bytes, ")"));
  }

  TEST_CASE("a large plan can be searched, zoomed and followed from view to view") {
    const Summary& summary = sliced_resnet_report().program().summary();
    drive_page(sliced_resnet_report(), "resnet50",
               detail::join_text("() => checkResnet(", summary.kernels, ", '",
                                 detail::size_text(summary.dram_floor_bytes), "')"));
  }
}

/// As Graphviz has read it and would draw it.
nlohmann::json drawn_by_dot(const std::string& source) {
  skip_without("dot", "graphviz");
  const Folder folder;
  folder.write("graph.dot", source);
  const std::string drawing = output_in(folder, "dot -Tjson graph.dot");
  CHECK(!has(folder.read("err"), "Warning"));
  return nlohmann::json::parse(drawing);
}

TEST_SUITE("dot") {
  TEST_CASE("awkward names are drawn as they are, and add no node or edge") {
    const nlohmann::json drawing = drawn_by_dot(to_dot(awkward_report(), GraphView::before));
    CHECK(drawing["_subgraph_cnt"] == 4);
    CHECK(drawing["objects"].size() == 4 + awkward_names().size() + 2);
    CHECK(drawing["edges"].size() == awkward_names().size() + 1);
    std::set<std::string> lines;
    for (const auto& object : drawing["objects"]) {
      for (const auto& stroke : object["_ldraw_"]) lines.insert(stroke.value("text", ""));
    }
    for (const AwkwardName& name : awkward_names()) {
      CAPTURE(name.shown);
      CHECK(lines.contains(name.shown));
    }
  }

  TEST_CASE("a name beyond Graphviz's limit is shortened") {
    Graph graph;
    const ValueId x = graph.add_input("x", {DType::float32, {8}});
    graph.add_output("y", add_named(graph, std::string(20'001, 'n'), "Exp", {x}));
    CHECK(drawn_by_dot(to_dot(make_report("cpu", graph)))["objects"].size() == 3);
  }

  TEST_CASE("a sliced kernel is drawn once") {
    const Report& report = sliced_resnet_report();
    CHECK(drawn_by_dot(to_dot(report))["objects"].size() == report.program().summary().kernels + 2);
  }
}

}  // namespace
}  // namespace fusile::test
