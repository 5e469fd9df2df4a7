# check.sh builds these from outside. They are named here so that lint finds them.
foreach name : ['matcher', 'whole']
  executable('install_' + name, name + '.cpp', dependencies: fusile_dep, build_by_default: false)
endforeach
