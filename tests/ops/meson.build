test('ops', executable(
  'test_ops', 'graph_test.cpp', 'law_test.cpp', 'node_text.cpp', 'samples.cpp', 'value_test.cpp',
  dependencies: [test_dep, test_support_dep],
  override_options: test_options + ['unity=on', 'unity_size=16'], build_by_default: false,
))
