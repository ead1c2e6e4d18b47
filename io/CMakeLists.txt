fp64sim_module(arrays fp64sim_problem HDF5::HDF5 MPI::MPI_CXX PkgConfig::TIFF PkgConfig::ZIP ZLIB::ZLIB)
fp64sim_module(config fp64sim_arrays yaml-cpp Iconv::Iconv PkgConfig::XXHASH)
fp64sim_module(records fp64sim_run fp64sim_arrays nlohmann_json::nlohmann_json ZLIB::ZLIB PNG::PNG
               PkgConfig::XXHASH)
