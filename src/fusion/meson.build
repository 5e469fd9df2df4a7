fusion_lib = static_library(
  'fusile_fusion',
  'group.cpp', 'storage.cpp', 'order.cpp', 'atoms.cpp', 'conversions.cpp', 'views.cpp', 'kernel_maker.cpp',
  dependencies: fusile_matcher_dep,
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'], pic: true,
)

stride_lib = static_library(
  'fusile_stride',
  'cuts.cpp', 'rolling.cpp', 'stride_regions.cpp', 'choose_slices.cpp', 'launches.cpp',
  'in_place.cpp', 'work.cpp', 'runs.cpp', 'cascades.cpp', 'rematerialize.cpp', 'branch_order.cpp',
  dependencies: fusile_matcher_dep,
  override_options: ['optimization=2', 'unity=on', 'unity_size=16'], pic: true,
)

fusion_dep = declare_dependency(link_with: [fusion_lib, stride_lib], dependencies: tiling_dep)
