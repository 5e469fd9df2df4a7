test('simulator', executable(
  'test_simulator',
  'chip_test.cpp', 'integer_test.cpp', 'layout_test.cpp', 'levels_test.cpp', 'limits_test.cpp',
  'own_kernels_test.cpp', 'random_chip_test.cpp',
  dependencies: [test_dep, test_support_dep, compile_dep, runtime_dep, protozero_dep],
  override_options: test_options + ['unity=on', 'unity_size=12'], build_by_default: false,
), timeout: 300)
