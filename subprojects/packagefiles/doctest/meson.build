project('doctest', version: '2.4.9', license: 'MIT')

meson.override_dependency('doctest', declare_dependency(
  include_directories: include_directories('.', is_system: true),
))
