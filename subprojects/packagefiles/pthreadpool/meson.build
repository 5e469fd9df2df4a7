project('pthreadpool', 'c', license: 'BSD-2-Clause')

headers = include_directories('include', is_system: true)
meson.override_dependency('pthreadpool', declare_dependency(
  include_directories: headers,
  link_with: static_library(
    'pthreadpool',
    'src/memory.c', 'src/portable-api.c', 'src/pthreads.c',
    include_directories: headers,
    dependencies: [dependency('threads'), dependency('fxdiv')],
    c_args: ['-D_GNU_SOURCE', '-DPTHREADPOOL_USE_GCD=0', '-DPTHREADPOOL_USE_CPUINFO=0'],
    pic: true,
    override_options: ['optimization=2', 'warning_level=0', 'werror=false'],
  ),
))
