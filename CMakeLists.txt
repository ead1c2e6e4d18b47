cmake_minimum_required(VERSION 3.22)
project(fp64sim VERSION 0.3.0 LANGUAGES NONE)

option(FP64SIM_TESTS "Build the tests" OFF)
option(FP64SIM_PYTHON "Build the Python module, with the nanobind of Python_EXECUTABLE" OFF)
option(FP64SIM_WERROR "Treat warnings as errors" OFF)
set(FP64SIM_NOTICES "" CACHE PATH "The licences of the libraries that a wheel holds")
# Most of a source's time goes to the standard library's headers, so this more than halves a build.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several sources as one")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 12 CACHE STRING "How many")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
include(cmake/dependencies.cmake)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# The plan places every FMA; one that the compiler adds would change the bits.
add_compile_options(-ffp-contract=off -Wall -Wextra $<$<BOOL:${FP64SIM_WERROR}>:-Werror>)

include(GNUInstallDirs)
include(cmake/modules.cmake)

add_subdirectory(engine)
add_subdirectory(kernels)
add_subdirectory(io)
add_subdirectory(library)
add_subdirectory(app)
if(FP64SIM_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/packages.cmake)

if(FP64SIM_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
