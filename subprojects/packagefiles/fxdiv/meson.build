project('fxdiv', license: 'MIT')

meson.override_dependency('fxdiv', declare_dependency(
  include_directories: include_directories('include', is_system: true),
))
