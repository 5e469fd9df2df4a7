subdir('cpu')
subdir('simulator')
