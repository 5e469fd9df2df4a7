cli_options = ['optimization=1', 'unity=on', 'unity_size=24']
fmt_dep = dependency('fmt')
# So that the command needs no libfmt where it runs.
fmt_headers_dep = declare_dependency(
  dependencies: fmt_dep.partial_dependency(includes: true, compile_args: true),
  compile_args: '-DFMT_HEADER_ONLY',
)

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
  'run.cpp', 'sweep.cpp',
)
# The unoptimised library links last, so that its copies of inline functions are not the ones kept.
cli_dep = declare_dependency(
  dependencies: [driver_dep, fmt_headers_dep, declare_dependency(link_with: cli_syntax_lib)],
)
