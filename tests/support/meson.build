# Graphs that several folders test with: hazards, and seeded random ones.
test_support_dep = declare_dependency(
  link_with: static_library(
    'test_support', 'example.cpp', 'hazards.cpp', 'random_graph.cpp',
    include_directories: include_directories('..'),
    dependencies: ops_dep, override_options: test_options + ['unity=on'], build_by_default: false,
  ),
  include_directories: include_directories('..'),
  dependencies: ops_dep,
)
