project('range-v3', version: '0.12.0', license: 'BSL-1.0')

meson.override_dependency('range-v3', declare_dependency(
  include_directories: include_directories('include', is_system: true),
))
