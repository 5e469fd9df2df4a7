test('fusion', executable(
  'test_fusion',
  'scope_test.cpp', 'schedule_test.cpp', 'compound_test.cpp', 'cascade_test.cpp',
  dependencies: [test_dep, test_support_dep, compile_dep, runtime_dep, protozero_dep],
  override_options: test_options + ['unity=on', 'unity_size=12'], build_by_default: false,
), timeout: 300)
