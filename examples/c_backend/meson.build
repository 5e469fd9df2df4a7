c_backend_dep = declare_dependency(
  link_with: static_library(
    'c_backend', 'build.cpp',
    cpp_args: '-DMICA_SOURCE_DIR="@0@"'.format(meson.current_source_dir()),
    dependencies: [examples_dep, fmt_dep], override_options: ['optimization=0'],
    build_by_default: false, pic: true,
  ),
  dependencies: [examples_dep, fmt_dep, fusile_dep],
)

c_backend_exe = executable(
  'c_backend', 'main.cpp',
  dependencies: c_backend_dep, override_options: ['optimization=0'], build_by_default: false,
)

if has_provider
  mica_library = shared_module(
    'mica', 'toolchain.cpp',
    dependencies: c_backend_dep, gnu_symbol_visibility: 'hidden',
    override_options: ['optimization=0'], build_by_default: false,
  )
  test('toolchain', fusile_exe, suite: 'examples', args: [
    'run', files('../c/model.onnx'), '--dim', 'batch=2', '--plugin', mica_library, '--target', 'mica',
  ])
endif
