memory_lib = static_library(
  'fusile_memory',
  'arena.cpp', 'buffer_csv.cpp', 'constrained.cpp', 'csv.cpp', 'greedy.cpp', 'packing.cpp',
  'search.cpp', 'timeline.cpp',
  dependencies: fusile_matcher_dep,
  pic: true,
  override_options: ['optimization=2', 'unity=on', 'unity_size=16'],
)
memory_dep = declare_dependency(link_with: memory_lib, dependencies: fusile_matcher_dep)
