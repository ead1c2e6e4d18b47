# Finds the compiler and the libraries, and names all that are missing at once.
set(missing_names)
set(missing_from_debian)
set(missing_from_conda)

macro(fp64sim_need found name debian conda)
  if(NOT ${found})
    list(APPEND missing_names "${name}")
    list(APPEND missing_from_debian ${debian})
    list(APPEND missing_from_conda ${conda})
  endif()
endmacro()

function(fp64sim_stop_if_missing)
  if(missing_names)
    list(JOIN missing_names ", " names)
    list(JOIN missing_from_debian " " debian)
    list(JOIN missing_from_conda " " conda)
    message(FATAL_ERROR "To build fp64sim, this machine lacks: ${names}.\n"
                        " On Debian or Ubuntu:  sudo apt-get install ${debian}\n"
                        " With conda:           conda install -c conda-forge ${conda}\n"
                        "${ARGN}A wheel needs none of these: see docs/install.md.")
  endif()
endfunction()

if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(any_compiler NAMES c++ CC g++ clang++ icpx NO_CACHE)
  fp64sim_need(any_compiler "a C++20 compiler" g++ cxx-compiler)
endif()
fp64sim_stop_if_missing("The libraries are looked for once there is a compiler. ")
enable_language(C CXX)

find_package(Threads REQUIRED)
find_package(OpenMP QUIET COMPONENTS CXX)
fp64sim_need(OpenMP_CXX_FOUND OpenMP libomp-dev llvm-openmp)
find_package(HDF5 QUIET COMPONENTS C)
fp64sim_need(HDF5_FOUND HDF5 libhdf5-dev hdf5)
find_package(Iconv QUIET)  # part of glibc, but conda has a header and a library of its own
fp64sim_need(Iconv_FOUND iconv libc6-dev libiconv)
find_package(ZLIB QUIET)
fp64sim_need(ZLIB_FOUND zlib zlib1g-dev zlib)
find_package(PNG QUIET)
fp64sim_need(PNG_FOUND libpng libpng-dev libpng)
find_package(fmt QUIET)
fp64sim_need(fmt_FOUND fmt libfmt-dev fmt)
find_package(yaml-cpp QUIET)
fp64sim_need(yaml-cpp_FOUND yaml-cpp libyaml-cpp-dev yaml-cpp)
find_package(CLI11 QUIET)
fp64sim_need(CLI11_FOUND CLI11 libcli11-dev cli11)
find_package(nlohmann_json QUIET)
fp64sim_need(nlohmann_json_FOUND nlohmann/json nlohmann-json3-dev nlohmann_json)
find_path(BOOST_TOKENIZER_DIR boost/token_functions.hpp)  # only headers, which split the rows of a CSV file
fp64sim_need(BOOST_TOKENIZER_DIR Boost.Tokenizer libboost-dev libboost-headers)

find_package(PkgConfig QUIET)
fp64sim_need(PKG_CONFIG_FOUND pkg-config pkg-config pkg-config)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(XXHASH QUIET IMPORTED_TARGET libxxhash)
  pkg_check_modules(TIFF QUIET IMPORTED_TARGET libtiff-4>=4.5)  # the first with error handlers for each file
  pkg_check_modules(ZIP QUIET IMPORTED_TARGET libzip)
endif()
fp64sim_need(XXHASH_FOUND xxHash libxxhash-dev xxhash)
fp64sim_need(TIFF_FOUND "libtiff 4.5 or later" libtiff-dev libtiff)
fp64sim_need(ZIP_FOUND libzip libzip-dev libzip)

# fp64sim loads its own MPI when it runs. A parallel HDF5 serves too, but ties the build to that one's MPI.
set(MPI_CXX_SKIP_MPICXX ON)
if(HDF5_IS_PARALLEL)
  find_package(MPI QUIET COMPONENTS CXX)
  fp64sim_need(MPI_CXX_FOUND "the MPI that its HDF5 was built for" libopenmpi-dev openmpi)
endif()
if(FP64SIM_PYTHON)
  find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
  fp64sim_need(Python_FOUND "the headers of Python 3.10 or later" python3-dev python)
endif()
fp64sim_stop_if_missing()

if(HDF5_IS_PARALLEL)
  set_property(TARGET HDF5::HDF5 APPEND PROPERTY INTERFACE_LINK_LIBRARIES MPI::MPI_CXX)
endif()
if(NOT TARGET yaml-cpp::yaml-cpp)  # its name since release 0.8
  add_library(yaml-cpp::yaml-cpp ALIAS yaml-cpp)
endif()
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)  # keeps fmt::format in <fmt/core.h>
endif()

option(FP64SIM_CUDA "Build the CUDA backend, if the Toolkit is found" ON)
set(FP64SIM_CUDA_HEADERS "" CACHE PATH "A folder with cuda.h and nvrtc.h, in place of the Toolkit")
if(FP64SIM_CUDA AND NOT FP64SIM_CUDA_HEADERS)
  find_package(CUDAToolkit 12.1)  # the first with kernel arguments past 4 KB
  if(CUDAToolkit_FOUND)
    set(FP64SIM_CUDA_HEADERS ${CUDAToolkit_INCLUDE_DIRS})
  endif()
endif()
