tiling_lib = static_library(
  'fusile_tiling',
  'fused_body.cpp', 'node_facts.cpp', 'plain_bodies.cpp', 'rooms.cpp', 'pose.cpp', 'limits.cpp', 'lower.cpp', 'traffic.cpp',
  'kernel_tiler.cpp', 'chip_fit.cpp', 'transfers.cpp', 'body_cache.cpp',
  'cpu_tilers.cpp', 'cache_tilers.cpp',
  dependencies: fusile_matcher_dep,
  override_options: ['optimization=1', 'unity=on', 'unity_size=8'], pic: true,
)

tiling_dep = declare_dependency(link_with: tiling_lib, dependencies: legalize_dep)
