file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(fp64sim ${sources})
target_link_libraries(fp64sim PRIVATE fp64sim_library CLI11::CLI11)
set_target_properties(fp64sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                         INSTALL_RPATH_USE_LINK_PATH ON)
# Optimizing these takes longer than all their uses ever will.
set_property(SOURCE command_line.cpp devices.cpp doctor.cpp PROPERTY COMPILE_OPTIONS -O0)
install(TARGETS fp64sim)
