find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI REQUIRED COMPONENTS CXX)
set(HDF5_PREFER_PARALLEL ON)  # either serves; a cluster's modules often offer only this one
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(Iconv REQUIRED)  # part of glibc, but conda has a header and a library of its own
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(fmt REQUIRED)
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)  # keeps fmt::format in <fmt/core.h>
endif()
find_package(yaml-cpp REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(TIFF REQUIRED IMPORTED_TARGET libtiff-4>=4.5)  # the first with error handlers for each file
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)

option(FP64SIM_CUDA "Build the CUDA backend, if the Toolkit is found" ON)
if(FP64SIM_CUDA)
  find_package(CUDAToolkit 12.1)  # the first with kernel arguments past 4 KB
endif()
