project('xxhash', 'c', version: '0.8.1', license: 'BSD-2-Clause')

headers = include_directories('.', is_system: true)
meson.override_dependency('libxxhash', declare_dependency(
  include_directories: headers,
  link_with: static_library(
    'xxhash',
    'xxhash.c',
    include_directories: headers,
    pic: true,
    override_options: ['optimization=2', 'warning_level=0', 'werror=false'],
  ),
))
