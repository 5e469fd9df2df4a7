test('tflite', executable(
  'test_tflite', 'load_test.cpp',
  dependencies: [test_dep, test_support_dep, compile_dep, onnx_dep, protozero_dep, flatbuffers_dep],
  override_options: test_options + ['unity=on', 'unity_size=12'], build_by_default: false,
), timeout: 300)
