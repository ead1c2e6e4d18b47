# What is installed beside the program, and the packages that `cpack` makes of it all.
install(DIRECTORY docs/ TYPE DOC)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY configs examples DESTINATION ${CMAKE_INSTALL_DATADIR}/fp64sim USE_SOURCE_PERMISSIONS
        PATTERN __pycache__ EXCLUDE PATTERN runs EXCLUDE)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The fp64sim project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "3D stencil and convolution steps in double precision")
set(CPACK_PACKAGE_DESCRIPTION "Runs a simulation that a YAML file describes, on CPUs or NVIDIA GPUs and on any
number of MPI ranks, with HDF5 checkpoints, tables and pictures.")
set(CPACK_PACKAGE_FILE_NAME fp64sim-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Beside the libraries: the cpu backend compiles with `c++`, and openmpi-bin has mpirun.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "g++, openmpi-bin")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "paraview, python3-h5py, python3-matplotlib")
include(CPack)
