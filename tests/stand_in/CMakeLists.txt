# The stand-in GPU, which scripts/with-stand-in-gpu puts in the place of NVIDIA's libraries. It is never installed.
find_package(Boost REQUIRED COMPONENTS context)

function(stand_in_library name version)
  add_library(stand_in_${name} SHARED ${ARGN})
  set_target_properties(stand_in_${name} PROPERTIES
    OUTPUT_NAME ${name} SOVERSION ${version} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand-in UNITY_BUILD OFF)
  target_compile_options(stand_in_${name} PRIVATE -fno-sanitize=thread)  # which cannot follow its fibers
  target_include_directories(stand_in_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_include_directories(stand_in_${name} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
endfunction()

stand_in_library(cuda 1 counters.cpp driver.cpp machine.cpp memory.cpp peers.cpp traffic.cpp)
target_link_libraries(stand_in_cuda PRIVATE Boost::context ${CMAKE_DL_LIBS})

stand_in_library(nvidia-ml 1 nvml.cpp)

stand_in_library(nvrtc ${CUDAToolkit_VERSION_MAJOR} nvrtc.cpp)
fp64sim_embed(stand_in_nvrtc stand_in_texts
  ${CMAKE_CURRENT_SOURCE_DIR}/abi.hpp ${CMAKE_CURRENT_SOURCE_DIR}/prelude.hpp)
get_filename_component(real_nvrtc_folder "${CUDA_nvrtc_LIBRARY}" DIRECTORY)
target_link_libraries(stand_in_nvrtc PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(stand_in_nvrtc PRIVATE FP64SIM_REAL_NVRTC_FOLDER="${real_nvrtc_folder}"
  FP64SIM_HOST_COMPILER="${CMAKE_CXX_COMPILER}" FP64SIM_CUDA_MAJOR=${CUDAToolkit_VERSION_MAJOR})

# Preloaded into every process, so it leaves MPI's symbols to the program that has them.
stand_in_library(cuda_aware_mpi 1 cuda_aware_mpi.cpp)
target_include_directories(stand_in_cuda_aware_mpi SYSTEM PRIVATE ${MPI_CXX_INCLUDE_DIRS})
target_compile_definitions(stand_in_cuda_aware_mpi PRIVATE ${MPI_CXX_COMPILE_DEFINITIONS})
target_link_libraries(stand_in_cuda_aware_mpi PRIVATE stand_in_cuda ${CMAKE_DL_LIBS})
target_link_options(stand_in_cuda_aware_mpi PRIVATE -Wl,-z,lazy)

file(CONFIGURE OUTPUT empty.cpp CONTENT "")
stand_in_library(uct_cuda 0 ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)

add_custom_target(stand_in
  DEPENDS stand_in_cuda stand_in_nvidia-ml stand_in_nvrtc stand_in_cuda_aware_mpi stand_in_uct_cuda)
