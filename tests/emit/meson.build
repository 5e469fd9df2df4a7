test('emit', executable(
  'test_emit',
  'c_backend_test.cpp', 'command_log_test.cpp', 'emit_test.cpp',
  cpp_args: '-DFUSILE_COMMAND_STREAM="@0@"'.format(command_stream_exe.full_path()),
  dependencies: [test_dep, test_support_dep, c_backend_dep, protozero_dep, dependency('dl')],
  override_options: test_options + ['unity=on', 'unity_size=12'], build_by_default: false,
), depends: command_stream_exe, timeout: 300)
