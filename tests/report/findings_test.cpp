#include <doctest/doctest.h>

#include <set>

#include "fusile/hardware/ascend.hpp"
#include "fusile/ops/activation.hpp"
#include "fusile/ops/arithmetic.hpp"
#include "fusile/ops/convolution.hpp"
#include "fusile/ops/matmul.hpp"
#include "fusile/ops/shape.hpp"
#include "models.hpp"
#include "report/findings.hpp"

namespace fusile::test {
namespace {

using detail::reporting::Findings;
using detail::reporting::PatternStory;
using detail::reporting::Vertex;
using Edges = std::set<std::pair<std::size_t, std::size_t>>;

Edges kernel_edges(const Findings& findings) {
  Edges edges;
  for (std::size_t index = 0; index < findings.after.size(); ++index) {
    for (const std::size_t source : findings.after[index].sources) edges.emplace(source, index);
  }
  return edges;
}

/// The model's edges between kernels, going through the nodes that have none.
Edges contracted_edges(const Findings& findings) {
  Edges edges;
  for (const Vertex& reader : findings.before) {
    if (reader.twins.empty()) continue;
    for (std::vector pending = reader.sources; !pending.empty();) {
      const Vertex& source = findings.before[pending.back()];
      pending.pop_back();
      if (source.twins.empty()) {
        pending.insert(pending.end(), source.sources.begin(), source.sources.end());
      } else if (source.twins != reader.twins) {
        edges.emplace(source.twins.front(), reader.twins.front());
      }
    }
  }
  return edges;
}

const PatternStory& story_of(const Findings& findings, std::string_view name) {
  const auto story = std::find_if(findings.patterns.begin(), findings.patterns.end(),
                                  [&](const auto& known) { return known.count.name == name; });
  REQUIRE(story != findings.patterns.end());
  return *story;
}

TEST_CASE("a report's program is the one that compile gives") {
  const CompileOptions options{.bindings = {.dims = {{"batch", 1}}}, .ub_size = 128_KiB};
  const Graph graph = demo::resnet50(32);
  CHECK(to_string(make_report<hardware::Ascend310>(graph, options).program()) ==
        to_string(compile("ascend310", graph, options)));
}

TEST_CASE("kernels are joined as the model's nodes are, through slices and results in place") {
  const Findings& findings = Findings::of(sliced_resnet_report());
  const Summary& summary = findings.program.summary();
  REQUIRE(summary.sliced_kernels > 0);
  CHECK(findings.kernels.size() == summary.kernels);
  CHECK(kernel_edges(findings) == contracted_edges(findings));
  for (std::size_t node = 0; node < findings.node_count; ++node) {
    const Vertex& vertex = findings.before[node];
    CHECK(vertex.is_view == (vertex.label == "Flatten"));
    CHECK(vertex.twins.size() == (vertex.is_view ? 0 : 1));
  }
  CHECK(story_of(findings, "dead_code").kind == "pass");
  for (const PatternStory& story : findings.patterns) {
    if (story.kind == "rule") CHECK(story.hits.size() == story.count.applied);
    if (story.kind == "stride") CHECK(story.hits.size() == summary.sliced_kernels);
  }
}

TEST_CASE("a reader of one part of a concatenation is joined to that part's writer alone") {
  for (const char* target : {"cpu", "ascend910"}) {
    GraphBuilder b;
    const auto conv = [&](ValueId x) {
      return b.add<op::Conv>({x, b.weights({16, b.type(x).shape[1].value(), 1, 1})});
    };
    const ValueId first = conv(b.input("x", {2, 16, 8, 8}));
    const ValueId second = conv(first);
    const ValueId third = conv(second);
    b.output("y", conv(b.add<op::Concat>({first, second, third}, {{"axis", 1}})));
    const Report report = make_report(target, b.finish());
    const Findings& findings = Findings::of(report);
    REQUIRE(findings.kernels.size() == 4);
    CHECK(kernel_edges(findings) == contracted_edges(findings));
  }
}

TEST_CASE("a rule's hits and near misses lead to the model's nodes") {
  GraphBuilder b;
  const ValueId x = b.input("x", {4, 8});
  const auto product = [&] { return b.add<op::MatMul>({x, b.weights({8, 8})}); };
  b.output("fused", b.named("hit\n", b.add<op::Add>({product(), b.weights({8})})));
  const ValueId shared = b.named("shared", product());
  b.output("apart", b.named("miss", b.add<op::Add>({shared, b.weights({8})})));
  b.output("product", shared);
  b.output("folded", b.add<op::Relu>({b.weights({2})}));
  const Graph graph = b.finish();

  const Report report = make_report("ascend310", graph);
  const Findings& findings = Findings::of(report);
  CHECK(findings.node_count == 4);
  const PatternStory& story = story_of(findings, "matmul_bias");
  REQUIRE(story.hits.size() == 1);
  CHECK(findings.before[story.hits[0].nodes.at(0)].name == "hit\n");
  REQUIRE(story.misses.size() == 1);
  CHECK(findings.before[story.misses[0].nodes.at(0)].name == "miss");
  CHECK(story.misses[0].reason == "shared is also a graph output");

  const Report off = make_report("ascend310", graph, {.disabled = {"matmul_bias"}});
  CHECK(!story_of(Findings::of(off), "matmul_bias").enabled);
  CHECK(story_of(Findings::of(off), "matmul_bias").hits.empty());
}

TEST_CASE("a scope that matches but is refused says why") {
  GraphBuilder b;
  const ValueId conv = b.add<op::Conv>({b.input("x", {1, 8, 8, 8}), b.weights({8, 8, 1, 1})});
  b.output("y", b.add<op::Relu>({conv}));
  const Graph graph = b.finish();
  const auto reason_on = [&](const Target& target) {
    const Report report = make_report(target, graph, builtin_patterns());
    const PatternStory& story = story_of(Findings::of(report), "conv_elemwise");
    return story.misses.empty() ? "" : story.misses[0].name + ": " + story.misses[0].reason;
  };
  Target target = target_of<hardware::Ascend310>;
  CHECK(reason_on(target) == "");
  target.accepts_scope = [](const Graph&, std::span<const NodeId>) { return false; };
  CHECK(reason_on(target) == "Conv_0: it matches, but the chip's accepts_scope declines it");
  target.scope_members = 1;
  CHECK(reason_on(target) ==
        "Conv_0: it matches, but it has more nodes than the chip's scope_members");
}

}  // namespace
}  // namespace fusile::test
