memory_lib = static_library(
  'fusile_memory',
  'arena.cpp', 'buffer_csv.cpp', 'constrained.cpp', 'csv.cpp', 'greedy.cpp', 'packing.cpp',
  'search.cpp', 'timeline.cpp',
  dependencies: fusile_matcher_dep,
  pic: true,
  override_options: ['optimization=2', 'unity=on', 'unity_size=16'],
)
memory_dep = declare_dependency(link_with: memory_lib, dependencies: files_dep)

placement_lib = static_library(
  'fusile_placement',
  'l2.cpp', 'placement.cpp', 'stays.cpp',
  dependencies: fusile_matcher_dep,
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'], pic: true,
)

placement_dep = declare_dependency(link_with: placement_lib, dependencies: [memory_dep, fusion_dep])
