# The flags are those of kernels/jit/host_compiler.cpp. The kernels need -O2 in any type of build.
add_library(fp64sim_built_in INTERFACE)
function(fp64sim_built_in name)
  string(TOLOWER fp64sim_built_in_${name} target)
  fp64sim_static_library(${target} kernels.cpp interpreter.cpp)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  target_compile_definitions(${target} PRIVATE FP64SIM_KERNELS=k${name}Kernels
                                               FP64SIM_INTERPRETER=k${name}Interpreter)
  target_compile_options(${target} PRIVATE -O2 -fno-math-errno -fno-sanitize=all ${ARGN})
  target_link_libraries(fp64sim_built_in INTERFACE ${target})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  fp64sim_built_in(Neon -march=armv8-a+simd)
else()
  fp64sim_built_in(Avx2 -mavx2 -mfma -mno-avx512f -mtune=skylake)
  fp64sim_built_in(Avx512 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma -mtune=skylake-avx512
                   -mprefer-vector-width=512)
endif()
