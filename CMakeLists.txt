# For FetchContent and add_subdirectory: the header-only `fusile::matcher`. Meson builds the rest,
# which `find_package(fusile)` then finds.
cmake_minimum_required(VERSION 3.16)
project(fusile LANGUAGES NONE)

include("${CMAKE_CURRENT_LIST_DIR}/packaging/fusileMatcher.cmake")
_fusile_define_matcher("${CMAKE_CURRENT_LIST_DIR}/include" GLOBAL)
if(NOT TARGET fusile::matcher)
  message(FATAL_ERROR "fusile::matcher needs the headers of Boost and range-v3. Install them, or "
    "define the targets Boost::headers and range-v3::range-v3 before it.")
endif()
