resnet_dep = declare_dependency(
  link_with: static_library(
    'fusile_resnet', 'resnet.cpp',
    dependencies: ops_dep, override_options: ['optimization=1'], build_by_default: false,
  ),
  include_directories: include_directories('.'),
)

demo_exe = executable(
  'demo', 'main.cpp',
  dependencies: [resnet_dep, planner_dep, onnx_dep, dependency('fmt')],
  override_options: ['optimization=1'], build_by_default: not meson.is_subproject(),
)
