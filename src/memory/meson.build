memory_lib = static_library(
  'fusile_memory',
  'greedy.cpp', 'packing.cpp', 'timeline.cpp',
  dependencies: fusile_matcher_dep,
  pic: true,
  override_options: ['optimization=2', 'unity=on', 'unity_size=16'],
)
memory_dep = declare_dependency(link_with: memory_lib, dependencies: fusile_matcher_dep)
