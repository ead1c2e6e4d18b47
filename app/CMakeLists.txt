file(GLOB sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /main.cpp$)
fp64sim_static_library(fp64sim_app ${sources})
target_link_libraries(fp64sim_app PUBLIC fp64sim_library PRIVATE CLI11::CLI11)
# Optimizing these takes longer than all their uses ever will.
set_property(SOURCE command_line.cpp devices.cpp doctor.cpp PROPERTY COMPILE_OPTIONS -O0)

add_executable(fp64sim main.cpp)
target_link_libraries(fp64sim PRIVATE fp64sim_app)
set_target_properties(fp64sim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                         INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS fp64sim)
