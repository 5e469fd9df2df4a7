test('options', executable(
  'test_options',
  'generic_test.cpp', 'option_test.cpp', 'precision_test.cpp', 'switch_test.cpp', 'tuning_test.cpp',
  dependencies: [test_dep, test_support_dep, compile_dep, protozero_dep],
  override_options: test_options + ['unity=on', 'unity_size=8'], build_by_default: false,
), timeout: 300)
