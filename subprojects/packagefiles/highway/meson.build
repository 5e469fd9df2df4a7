project('highway', 'cpp', version: '1.0.3', license: 'Apache-2.0')

headers = include_directories('.', is_system: true)
meson.override_dependency('libhwy', declare_dependency(
  include_directories: headers,
  link_with: static_library(
    'highway',
    'hwy/aligned_allocator.cc', 'hwy/per_target.cc', 'hwy/print.cc', 'hwy/targets.cc',
    include_directories: headers,
    pic: true,
    override_options: ['optimization=2', 'warning_level=0', 'werror=false'],
  ),
))
