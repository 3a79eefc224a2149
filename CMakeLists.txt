cmake_minimum_required(VERSION 3.25)

# Plain `cmake -S . -B build` uses the environment that `./dev` installed, when there is one.
if(NOT CMAKE_TOOLCHAIN_FILE AND NOT CMAKE_CXX_COMPILER AND EXISTS ${CMAKE_SOURCE_DIR}/.deps/bin)
  set(CMAKE_TOOLCHAIN_FILE ${CMAKE_SOURCE_DIR}/cmake/deps_toolchain.cmake)
endif()

# The command, the packages and shoal.__version__ all take their version from here.
project(shoal VERSION 0.1.0 LANGUAGES C CXX)

option(SHOAL_BUILD_TESTS "Build the tests and C++ benchmarks" ON)
set(SHOAL_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as address,undefined")

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(proto)
add_subdirectory(common)
add_subdirectory(ps)
add_subdirectory(worker)
add_subdirectory(trainer)
add_subdirectory(launch)
add_subdirectory(python)
include(cmake/install.cmake)

if(SHOAL_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
