add_executable(test_sweep boxes_test.cpp correlation_test.cpp)
target_link_libraries(test_sweep PRIVATE GTest::gmock_main fp64sim_exec fp64sim_config fp64sim_reference fp64sim_cpu
                                         fp64sim_cuda)
target_compile_options(test_sweep PRIVATE -O0)

set(on_three_ranks ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3)
set(on_the_host $<TARGET_FILE:test_sweep> --gtest_filter=-Cuda.*)
add_test(NAME sweep COMMAND ${on_the_host})
add_test(NAME sweep_on_3_ranks COMMAND ${on_three_ranks} ${on_the_host})
set(with_mpi sweep_on_3_ranks)

if(CUDAToolkit_FOUND)
  add_dependencies(test_sweep stand_in)
  set(stand_in ${PROJECT_SOURCE_DIR}/scripts/with-stand-in-gpu)
  set(on_cuda $<TARGET_FILE:test_sweep> --gtest_filter=Cuda.*)
  add_test(NAME sweep_on_cuda COMMAND ${stand_in} ${on_cuda})
  add_test(NAME sweep_on_cuda_on_3_ranks COMMAND ${stand_in} ${on_three_ranks} ${on_cuda})
  set_property(TEST sweep_on_cuda sweep_on_cuda_on_3_ranks PROPERTY ENVIRONMENT
               FP64SIM_BUILD_DIR=${PROJECT_BINARY_DIR})
  list(APPEND with_mpi sweep_on_cuda_on_3_ranks)
endif()

# There may be more ranks than cores, so waiting must not spin. MPI leaks, and an mpirun that ends removes the
# folder in which another is just starting.
set_property(TEST ${with_mpi} APPEND PROPERTY ENVIRONMENT
             OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
             OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_mpi_yield_when_idle=1 OMP_WAIT_POLICY=passive
             PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe LSAN_OPTIONS=detect_leaks=0)
set_property(TEST ${with_mpi} PROPERTY RESOURCE_LOCK mpirun)
