c_backend_dep = declare_dependency(
  link_with: static_library(
    'c_backend', 'build.cpp',
    cpp_args: '-DMICA_SOURCE_DIR="@0@"'.format(meson.current_source_dir()),
    dependencies: [examples_dep, fmt_dep], override_options: ['optimization=0'],
    build_by_default: false,
  ),
  dependencies: [examples_dep, fmt_dep, fusile_dep],
)

c_backend_exe = executable(
  'c_backend', 'main.cpp',
  dependencies: c_backend_dep, override_options: ['optimization=0'], build_by_default: false,
)
