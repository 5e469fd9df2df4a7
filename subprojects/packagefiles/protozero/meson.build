project('protozero', version: '1.7.1', license: 'BSD-2-Clause')

meson.override_dependency('protozero', declare_dependency(
  include_directories: include_directories('include', is_system: true),
))
