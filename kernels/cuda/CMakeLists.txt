add_library(fp64sim_cuda STATIC without_toolkit/cuda_backend.cpp)
target_link_libraries(fp64sim_cuda PUBLIC fp64sim_run)
target_include_directories(fp64sim_cuda PUBLIC ${PROJECT_SOURCE_DIR})
