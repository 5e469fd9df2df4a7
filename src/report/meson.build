fs = import('fs')

# Each uses only those before it, until the last starts the page.
page_scripts = []
foreach name : ['base', 'layout', 'graph', 'charts', 'tables', 'details', 'main']
  page_scripts += 'R"embedded(' + fs.read('page' / name + '.js') + ')embedded"'
endforeach
page_files = configure_file(
  input: 'page_files.hpp.in', output: 'page_files.hpp',
  configuration: {
    'markup': fs.read('page/page.html'),
    'style': fs.read('page/style.css'),
    'scripts': ',\n'.join(page_scripts),
  },
)

report_lib = static_library(
  'fusile_report',
  'drawings.cpp', 'patterns.cpp', 'timeline.cpp', 'dot.cpp', 'page.cpp', 'report.cpp',
  'sweep.cpp', 'sweep_page.cpp',
  page_files,
  dependencies: fusile_matcher_dep,
  override_options: ['optimization=1', 'unity=on', 'unity_size=12'], pic: true,
)

report_dep = declare_dependency(link_with: report_lib, dependencies: [compile_dep, files_dep])
