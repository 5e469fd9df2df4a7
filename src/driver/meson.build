driver_lib = static_library(
  'fusile_driver',
  'explain.cpp', 'figures.cpp', 'model.cpp', 'model_session.cpp', 'placements.cpp', 'request.cpp',
  'settings.cpp',
  dependencies: fusile_matcher_dep, cpp_args: precompiled_engine,
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'], pic: true,
)

driver_dep = declare_dependency(link_with: driver_lib, dependencies: [report_dep, cache_dep, onnx_dep])
