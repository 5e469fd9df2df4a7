subdir('cpu')
subdir('cuda')
subdir('simulator')
