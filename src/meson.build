# Each folder is a library of its own, so that a test links, and waits for, only what it needs.
subdir('memory')
subdir('ops')
subdir('onnx')
subdir('rules')
subdir('cli')
