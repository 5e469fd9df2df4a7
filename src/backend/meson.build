backend_lib = static_library(
  'fusile_backend', 'demands.cpp', 'dma.cpp', 'listing.cpp', 'requantize.cpp', 'run_memory.cpp', 'turn.cpp',
  'expression.cpp', 'places.cpp', 'coded_transfers.cpp',
  dependencies: fusile_matcher_dep, override_options: ['optimization=1', 'unity=on', 'unity_size=12'], pic: true,
)

backend_dep = declare_dependency(link_with: backend_lib, dependencies: fusile_matcher_dep)
