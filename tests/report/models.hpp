#pragma once

#include <string>
#include <vector>

#include "fusile/compile/report.hpp"
#include "fusile/graph/builder.hpp"
#include "fusile/ops/builtin.hpp"
#include "resnet.hpp"

namespace fusile::test {

struct AwkwardName {
  std::string given;
  std::string shown;
};

inline const std::vector<AwkwardName>& awkward_names() {
  using namespace std::string_literals;
  const auto unchanged = [](const char* name) { return AwkwardName{name, name}; };
  static const std::vector<AwkwardName> names{
      unchanged("</script><script>window.ran = 1</script>"),
      unchanged("<!--<script>"),
      unchanged("<img src=x onerror=\"window.ran = 1\">"),
      unchanged("\"]; n0 -> stray [label=\""),
      unchanged("ends in \\"),
      unchanged("\\N \\n \\u0041 &amp; &#65; '${x}' `"),
      unchanged("__proto__"),
      unchanged("é 卷积 \U0001F600"),
      {"two\nlines\r\t\x7f", R"(two\x0alines\x0d\x09\x7f)"},
      {"nul\0after"s, R"(nul\x00after)"},
      {"\xff \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82",
       R"(\xff \xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xe2\x82)"},
      {"\xc2\x85 \xe2\x80\xa8 \xe2\x81\xa9 \xef\xbf\xbf",
       R"(\xc2\x85 \xe2\x80\xa8 \xe2\x81\xa9 \xef\xbf\xbf)"}};
  return names;
}

inline ValueId add_named(Graph& graph, std::string_view name, std::string_view op,
                         const std::vector<ValueId>& operands) {
  for (const OpInfo* info : builtin_ops().all()) {
    if (info->key.name == op) return graph.result(graph.add_node(*info, operands, {}, 1, name));
  }
  return ValueId::none;
}

/// An ascend310 whose cores lack Sin, with no CPU of its own.
inline Target chip_without_sin() {
  Target target = builtin_targets()[1];
  target.scalar_cpu = false;
  target.supports = [](const OpInfo& op, const Signature&) { return op.key.name != "Sin"; };
  return target;
}

/// A chain in which every third node falls back. Its nodes, and its ports, have the awkward names.
inline Report awkward_report() {
  Graph graph;
  ValueId value = graph.add_input(awkward_names()[0].given, {DType::float32, {64, 256}});
  for (std::size_t index = 0; const AwkwardName& name : awkward_names()) {
    constexpr std::array operators{"Exp", "Tanh", "Sin"};
    value = add_named(graph, name.given, operators[index++ % 3], {value});
  }
  graph.add_output(awkward_names()[3].given, value);
  return make_report(chip_without_sin(), graph, builtin_patterns());
}

inline const Report& sliced_resnet_report() {
  static const Report report =
      make_report("ascend910", demo::resnet50(), {.bindings = {.dims = {{"batch", 32}}}});
  return report;
}

}  // namespace fusile::test
