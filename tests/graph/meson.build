test('graph', executable(
  'test_graph', 'dim_test.cpp', 'graph_test.cpp',
  dependencies: test_dep, override_options: test_options, build_by_default: false,
))
