project('fmt', 'cpp', version: '9.1.0', license: 'MIT')

headers = include_directories('include', is_system: true)
meson.override_dependency('fmt', declare_dependency(
  include_directories: headers,
  link_with: static_library(
    'fmt',
    'src/format.cc', 'src/os.cc',
    include_directories: headers,
    pic: true,
    override_options: ['optimization=2', 'warning_level=0', 'werror=false'],
  ),
))
