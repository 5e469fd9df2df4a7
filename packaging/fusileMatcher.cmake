# Defines fusile::matcher on these headers, unless Boost or range-v3 is missing. A target that the
# project already has for one of those comes before the system's headers. Any further argument goes
# to add_library.
function(_fusile_define_matcher headers)
  if(TARGET fusile::matcher)
    return()
  endif()
  set(targets)
  macro(_fusile_need name target header)
    if(TARGET ${target})
      list(APPEND targets ${target})
    else()
      find_path(fusile_${name}_INCLUDE_DIR ${header})
      if(NOT fusile_${name}_INCLUDE_DIR)
        return()
      endif()
      list(APPEND headers "${fusile_${name}_INCLUDE_DIR}")
    endif()
  endmacro()
  _fusile_need(BOOST Boost::headers boost/hana/map.hpp)
  _fusile_need(RANGE_V3 range-v3::range-v3 range/v3/version.hpp)
  add_library(fusile::matcher INTERFACE IMPORTED ${ARGN})
  set_target_properties(fusile::matcher PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${headers}"
    INTERFACE_LINK_LIBRARIES "${targets}"
    INTERFACE_COMPILE_FEATURES cxx_std_20)
endfunction()
