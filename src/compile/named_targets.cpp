// Targets by name. This is apart from builtin.cpp, so that only what asks for one links the GPU's.
#include "fusile/compile/compile.hpp"
#include "fusile/hardware/cuda.hpp"
#include "shipped.hpp"

namespace fusile {

Compilation detail::builtin_compilation(std::string_view target, const CompileOptions& options) {
  return builtin_compilation(target, default_patterns(options), options);
}

Compilation detail::builtin_compilation(std::string_view target,
                                        const pattern::PatternList<Graph>& patterns,
                                        const CompileOptions& options) {
  std::vector<std::string_view> names;
  for (const auto list :
       {shipped_targets(), std::span<const ShippedTarget>(ship<hardware::Cuda>)}) {
    for (const ShippedTarget& known : list) {
      if (known.name == target) return known.prepare(patterns, options);
      names.push_back(known.name);
    }
  }
  fail(ErrorKind::bad_argument, "there is no target ", printable(target), "; the targets are ",
       names);
}

Program compile(std::string_view target, const Graph& graph, const CompileOptions& options) {
  return detail::plan(graph, detail::builtin_compilation(target, options));
}

}  // namespace fusile
