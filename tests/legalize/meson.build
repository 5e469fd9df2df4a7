test('legalize', executable(
  'test_legalize',
  'encoding_test.cpp', 'integer_lowering_test.cpp', 'legal_rule_test.cpp', 'precision_test.cpp',
  dependencies: [test_dep, test_support_dep, compile_dep],
  override_options: test_options + ['unity=on', 'unity_size=12'], build_by_default: false,
), timeout: 300)
