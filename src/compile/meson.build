compile_lib = static_library(
  'fusile_compile', 'builtin.cpp', 'cpu_tilers.cpp', 'planner.cpp',
  dependencies: fusile_matcher_dep, override_options: ['optimization=1', 'unity=on'], pic: true,
)

compile_dep = declare_dependency(
  link_with: compile_lib, dependencies: [plan_dep, rules_dep, cpu_dep, simulator_dep],
)
