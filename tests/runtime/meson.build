test('runtime', executable(
  'test_runtime',
  'program_file_test.cpp',
  cpp_args: '-DFUSILE_FIXTURES="@0@"'.format(meson.current_source_dir() / 'fixtures'),
  dependencies: [test_dep, test_support_dep, examples_dep, fusile_dep, protozero_dep],
  override_options: test_options + ['unity=on', 'unity_size=12'], build_by_default: false,
), timeout: 300)
