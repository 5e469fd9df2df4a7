emit_lib = static_library(
  'fusile_emit',
  'expression.cpp', 'places.cpp', 'coded_transfers.cpp',
  dependencies: fusile_matcher_dep,
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'], pic: true,
)

emit_dep = declare_dependency(link_with: emit_lib, dependencies: program_dep)

# Apart, so that what only runs programs does not link the planner.
tasks_lib = static_library(
  'fusile_tasks',
  'tasks.cpp', 'signature.cpp', 'streams.cpp', 'command_log.cpp',
  dependencies: [fusile_matcher_dep, xxhash_dep],
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'], pic: true,
)

tasks_dep = declare_dependency(link_with: tasks_lib, dependencies: emit_dep)
