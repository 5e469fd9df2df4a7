simulator_lib = static_library(
  'fusile_simulator', 'checks.cpp', 'core.cpp', 'departure.cpp', 'events.cpp', 'off_core.cpp', 'simulator.cpp',
  'staging.cpp', 'steps.cpp',
  dependencies: fusile_matcher_dep, override_options: ['optimization=1', 'unity=on', 'unity_size=12'],
  pic: true,
)

simulator_dep = declare_dependency(link_with: simulator_lib, dependencies: [backend_dep, emit_dep])
