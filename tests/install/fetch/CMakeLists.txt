cmake_minimum_required(VERSION 3.16)
project(user CXX)

include(FetchContent)
FetchContent_Declare(fusile GIT_REPOSITORY ${URL} GIT_TAG ${COMMIT})
FetchContent_MakeAvailable(fusile)
add_executable(matcher ../matcher.cpp)
target_link_libraries(matcher fusile::matcher)
