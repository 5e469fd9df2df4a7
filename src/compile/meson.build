# The JSON library is slow to compile, and this file seldom changes.
switch_file_lib = static_library(
  'fusile_switch_file', 'switch_file.cpp',
  dependencies: [fusile_matcher_dep, dependency('nlohmann_json')],
  override_options: ['optimization=0'], pic: true,
)

compile_lib = static_library(
  'fusile_compile',
  'builtin.cpp', 'compilation.cpp', 'options.cpp', 'spelling.cpp',
  'graph_stages.cpp', 'debug_files.cpp', 'tuner.cpp',
  'planner.cpp', 'generic.cpp', 'generic_session.cpp',
  dependencies: [fusile_matcher_dep, xxhash_dep],
  override_options: ['optimization=1', 'unity=on', 'unity_size=6'], pic: true,
)

compile_dep = declare_dependency(
  link_with: [compile_lib, switch_file_lib],
  dependencies: [placement_dep, tasks_dep, session_dep, files_dep],
)

subdir('cache')
subdir('operators')
