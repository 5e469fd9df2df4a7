simulator_lib = static_library(
  'fusile_simulator', 'events.cpp', 'off_core.cpp', 'simulator.cpp',
  dependencies: fusile_matcher_dep, override_options: ['optimization=1', 'unity=on'], pic: true,
)

simulator_dep = declare_dependency(link_with: simulator_lib, dependencies: backend_dep)
