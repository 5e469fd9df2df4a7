// A pass of your own between two stages, first as an option and then by calling the stages
// yourself.
#include <iostream>

#include "fusile/backend/reference/compare.hpp"
#include "fusile/backend/reference/run.hpp"
#include "fusile/compile/explain.hpp"
#include "fusile/compile/stages.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/graph/views.hpp"
#include "fusile/ops/activation.hpp"
#include "fusile/ops/convolution.hpp"
#include "fusile/program/views.hpp"
#include "fusile/runtime/session.hpp"

using namespace fusile;
using namespace fusile::literals;

struct MyNpu {
  static constexpr std::string_view name = "my-npu";
  static constexpr int cores = 1;
  static constexpr auto ub_size = 32_KiB;
  static constexpr auto l2_size = 256_KiB;
};

// An erratum: on this chip, Tanh must be a kernel by itself.
void isolate_tanh(Grouping& grouping) {
  const Graph& graph = grouping.draft->graph;
  for (FusedScope& scope : grouping.scopes)
    std::erase_if(scope.nodes, [&](NodeId node) { return graph.is<op::Tanh>(node); });
}

int main() {
  GraphBuilder b;
  const auto sums = b.add<op::Conv>({b.input("x", {1, 8, 32, 32}), b.weights({8, 8, 3, 3})});
  b.output("y", b.add<op::Tanh>({b.add<op::Relu>({sums})}));
  const Graph graph = b.finish();

  const Program program = compile<MyNpu>(graph, {.passes = {.after_group = isolate_tanh}});

  const Compilation how = compilation_for<MyNpu>(builtin_patterns());
  Grouping grouping = stage::group(stage::legalize(stage::rewrite(graph, how), how), how);
  isolate_tanh(grouping);
  std::cout << to_string(grouping);
  const Program same = stage::place(stage::tile(stage::order(grouping, how), how), how);

  for (const NodeId conv : nodes<op::Conv>(graph)) {
    for (const Use use : uses(graph, conv)) std::cout << graph.label(use.node) << '\n';
  }
  for (const Step& step : steps(*program.tasks()[0].kernel)) std::cout << step.op->key.name << '\n';

  std::cout << to_string(explain_plan(graph, how));

  Random random(1);
  const std::vector<NamedTensor> inputs{
      {"x", random_tensor(random, DType::float32, {1, 8, 32, 32})}};
  const bool right = reference::compare(Session(program).run(inputs)[0].tensor,
                                        reference::run(graph, inputs)[0].tensor)
                         .matches;
  return right && program.summary().kernels == 2 && to_string(same) == to_string(program) ? 0 : 1;
}
