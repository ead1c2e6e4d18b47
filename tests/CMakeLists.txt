find_package(GTest REQUIRED)
find_package(MPI REQUIRED COMPONENTS CXX)  # for the stand-in and for hypre

# fp64sim_unit_tests(FOLDER DEPENDENCY...) makes the program test_<last part of FOLDER> from FOLDER/*_test.cpp.
function(fp64sim_unit_tests folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(NOT sources)
    return()
  endif()
  get_filename_component(name ${folder} NAME)
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE GTest::gmock_main ${ARGN})
  target_compile_definitions(test_${name} PRIVATE FP64SIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_compile_options(test_${name} PRIVATE -O0)  # halves the build time of GoogleTest's macros
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

fp64sim_unit_tests(engine/core fp64sim_core)
fp64sim_unit_tests(engine/expr fp64sim_expr)
fp64sim_unit_tests(engine/ir fp64sim_ir)
fp64sim_unit_tests(engine/analysis fp64sim_config)
fp64sim_unit_tests(engine/transform fp64sim_config)
fp64sim_unit_tests(engine/parallel fp64sim_parallel)
fp64sim_unit_tests(engine/plan fp64sim_plan fp64sim_config)
fp64sim_unit_tests(engine/schedule fp64sim_schedule fp64sim_config)
fp64sim_unit_tests(engine/exec fp64sim_exec fp64sim_reference fp64sim_config)
fp64sim_unit_tests(engine/loop fp64sim_loop)

fp64sim_unit_tests(kernels/jit fp64sim_jit)
fp64sim_unit_tests(kernels/cpu fp64sim_cpu)

fp64sim_unit_tests(io/arrays fp64sim_arrays)
fp64sim_unit_tests(io/config fp64sim_config)
fp64sim_unit_tests(io/records fp64sim_records)

add_subdirectory(engine/exec/sweep)
add_subdirectory(fuzz)

# A test builds it outside the tree. This target only gives the linters its flags.
add_executable(cooling EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/cpp/cooling.cpp)
target_link_libraries(cooling PRIVATE fp64sim_library)

# Likewise for the program that bench/compare builds.
find_path(HYPRE_INCLUDE_DIR HYPRE_struct_ls.h PATH_SUFFIXES hypre)
if(HYPRE_INCLUDE_DIR)
  add_library(hypre_poisson OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/hypre_poisson.c)
  target_include_directories(hypre_poisson SYSTEM PRIVATE ${HYPRE_INCLUDE_DIR} ${MPI_CXX_INCLUDE_DIRS})
endif()

add_library(fault_shim MODULE end_to_end/support/shims/clock.cpp end_to_end/support/shims/faults.cpp)
target_compile_options(fault_shim PRIVATE -U_FORTIFY_SOURCE)  # which would define some of its functions inline
target_link_libraries(fault_shim PRIVATE ${CMAKE_DL_LIBS})

if(CUDAToolkit_FOUND)
  add_subdirectory(stand_in)
  add_subdirectory(kernels/cuda)
  add_subdirectory(library/conv)
endif()
