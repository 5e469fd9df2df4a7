xxhash_dep = dependency('libxxhash').partial_dependency(compile_args: true, includes: true)

# Joined in eights, because the headers cost more to compile than most of these files do.
plan_lib = static_library(
  'fusile_plan',
  'layout.cpp', 'legalize.cpp', 'storage.cpp', 'order.cpp', 'group.cpp',
  'kernel_body.cpp', 'lower.cpp', 'kernel_tiler.cpp', 'tasks.cpp', 'streams.cpp',
  'choose_slices.cpp', 'launches.cpp', 'l2.cpp', 'placement.cpp', 'in_place.cpp',
  'chip_fit.cpp', 'transfers.cpp', 'conversions.cpp', 'integer_steps.cpp', 'views.cpp',
  'body_cache.cpp', 'kernel_maker.cpp',
  dependencies: [fusile_matcher_dep, xxhash_dep],
  override_options: ['optimization=1', 'unity=on', 'unity_size=8'], pic: true,
)

plan_dep = declare_dependency(link_with: plan_lib, dependencies: [backend_dep, memory_dep, ops_dep])
