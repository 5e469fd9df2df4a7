project('user', 'cpp', default_options: 'cpp_std=c++20')

whole = get_option('whole')
subproject('fusile', default_options: 'compiler=@0@'.format(whole))
executable(
  'user', whole ? 'whole.cpp' : 'matcher.cpp',
  dependencies: dependency(whole ? 'fusile' : 'fusile-matcher'),
)
