subdir('patterns')
