project('boost', version: '1.74.0', license: 'BSL-1.0')

meson.override_dependency('boost', declare_dependency(
  include_directories: include_directories('.', is_system: true),
))
