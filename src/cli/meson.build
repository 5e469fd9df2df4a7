cli_options = ['optimization=1', 'unity=on', 'unity_size=24']
fmt_dep = dependency('fmt')

# CLI11 is slow to compile.
cli_syntax_lib = static_library(
  'fusile_cli_syntax', 'arguments.cpp',
  cpp_args: '-DFUSILE_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [dependency('CLI11'), fusile_matcher_dep],
  override_options: ['optimization=0'],
)

cli_sources = files(
  'allocate.cpp', 'bench.cpp', 'check.cpp', 'compile.cpp', 'console.cpp', 'engine.cpp',
  'explain.cpp', 'figures.cpp', 'fit.cpp', 'fuse.cpp', 'inputs.cpp', 'lists.cpp', 'main.cpp', 'report.cpp',
  'run.cpp', 'settings.cpp', 'sweep.cpp',
)
# The unoptimised library links last, so that its copies of inline functions are not the ones kept.
cli_dep = declare_dependency(
  dependencies: [
    report_dep, cache_dep, fmt_dep, onnx_dep, declare_dependency(link_with: cli_syntax_lib),
  ],
)
