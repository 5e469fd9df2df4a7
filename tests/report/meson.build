test_report = executable(
  'test_report', 'formats_test.cpp', 'findings_test.cpp', 'viewers_test.cpp',
  cpp_args: '-DFUSILE_PAGE_DRIVER="@0@"'.format(meson.current_source_dir() / 'drive_page.js'),
  include_directories: include_directories('../../src'),
  dependencies: [test_dep, report_dep, resnet_dep, protozero_dep, dependency('nlohmann_json')],
  override_options: test_options + ['unity=on'], build_by_default: false,
)

test('report', test_report, args: '--test-suite-exclude=chromium,dot')
# Each is skipped where its program is not installed.
test('report_in_chromium', test_report, args: '--test-suite=chromium', timeout: 300)
test('report_in_dot', test_report, args: '--test-suite=dot', timeout: 120)
