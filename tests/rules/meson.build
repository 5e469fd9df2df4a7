test('rules', executable(
  'test_rules',
  'attention_test.cpp', 'checker_test.cpp', 'fused_ops_test.cpp', 'idioms_test.cpp',
  'layers_test.cpp', 'own_rules_test.cpp', 'quantized_test.cpp', 'rewrite_test.cpp',
  'packed_test.cpp', 'spellings_test.cpp', 'training_test.cpp',
  dependencies: [test_dep, test_support_dep, rules_dep, z3_dep],
  # Unoptimised, the rule checker's search for matching graphs takes minutes.
  override_options: ['optimization=1', 'unity=on', 'unity_size=16'], build_by_default: false,
))
