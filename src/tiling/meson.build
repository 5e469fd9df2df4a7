tiling_lib = static_library(
  'fusile_tiling',
  'kernel_body.cpp', 'lower.cpp', 'kernel_tiler.cpp', 'chip_fit.cpp', 'transfers.cpp', 'body_cache.cpp',
  'cpu_tilers.cpp',
  dependencies: fusile_matcher_dep,
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'], pic: true,
)

tiling_dep = declare_dependency(link_with: tiling_lib, dependencies: legalize_dep)
