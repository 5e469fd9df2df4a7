backend_lib = static_library(
  'fusile_backend',
  'run_memory.cpp', 'turn.cpp',
  dependencies: fusile_matcher_dep,
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'], pic: true,
)

backend_dep = declare_dependency(link_with: backend_lib, dependencies: program_dep)

subdir('cpu')
subdir('simulator')
