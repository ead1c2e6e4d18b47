if(NOT FP64SIM_CUDA OR NOT FP64SIM_CUDA_HEADERS)
  message(STATUS "Building without the CUDA backend")
  fp64sim_static_library(fp64sim_cuda driver/gpus.cpp driver/nvml.cpp without_toolkit/cuda_backend.cpp)
  target_link_libraries(fp64sim_cuda PUBLIC fp64sim_backend ${CMAKE_DL_LIBS})
  return()
endif()

# Only the Toolkit's headers are used here: its libraries are loaded when a GPU is asked for.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /without_toolkit/[^/]*$)
fp64sim_static_library(fp64sim_cuda ${sources})
target_include_directories(fp64sim_cuda SYSTEM PRIVATE ${FP64SIM_CUDA_HEADERS})
target_link_libraries(fp64sim_cuda PUBLIC fp64sim_backend fp64sim_codegen fp64sim_jit ${CMAKE_DL_LIBS})
get_filename_component(library_dir "${CUDA_nvrtc_LIBRARY}" DIRECTORY)
set_source_files_properties(driver/libraries.cpp PROPERTIES
                            COMPILE_DEFINITIONS FP64SIM_CUDA_LIBRARY_DIR="${library_dir}")
