project('google-benchmark', 'cpp', version: '1.7.1', license: 'Apache-2.0')

sources = []
foreach name : [
  'benchmark', 'benchmark_api_internal', 'benchmark_name', 'benchmark_register',
  'benchmark_runner', 'check', 'colorprint', 'commandlineflags', 'complexity', 'console_reporter',
  'counter', 'csv_reporter', 'json_reporter', 'perf_counters', 'reporter', 'sleep', 'statistics',
  'string_util', 'sysinfo', 'timers',
]
  sources += 'src' / name + '.cc'
endforeach

headers = include_directories('include', is_system: true)
meson.override_dependency('benchmark', declare_dependency(
  include_directories: headers,
  link_with: static_library(
    'google-benchmark',
    sources,
    include_directories: headers,
    dependencies: dependency('threads'),
    cpp_args: ['-DNDEBUG', '-DHAVE_STD_REGEX'],
    pic: true,
    override_options: ['optimization=2', 'warning_level=0', 'werror=false'],
  ),
))
