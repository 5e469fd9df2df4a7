test('backend', executable(
  'test_backend',
  'c_backend_test.cpp', 'chip_test.cpp', 'import_test.cpp', 'integer_test.cpp', 'layout_test.cpp',
  'own_kernels_test.cpp', 'random_chip_test.cpp',
  dependencies: [test_dep, test_support_dep, c_backend_dep, protozero_dep, dependency('dl')],
  override_options: test_options + ['unity=on', 'unity_size=8'], build_by_default: false,
), timeout: 300)
