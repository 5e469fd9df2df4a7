test('onnx', executable(
  'test_onnx', 'composed_test.cpp', 'limits_test.cpp', 'load_test.cpp', 'round_trip_test.cpp',
  'tensor_file_test.cpp',
  dependencies: [test_dep, onnx_dep, protozero_dep],
  override_options: test_options + ['unity=on', 'unity_size=8'],
  build_by_default: false,
))
