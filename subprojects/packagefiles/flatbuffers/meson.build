project('flatbuffers', version: '2.0.8', license: 'Apache-2.0')

meson.override_dependency('flatbuffers', declare_dependency(
  include_directories: include_directories('include', is_system: true),
))
