file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
set(layers fp64sim_config fp64sim_records fp64sim_reference fp64sim_cpu fp64sim_cuda)
fp64sim_static_library(fp64sim_library ${sources})
target_include_directories(fp64sim_library PUBLIC include)
target_link_libraries(fp64sim_library PUBLIC ${layers})
file(GLOB workloads CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/bench/workloads/*.yaml)
fp64sim_embed(fp64sim_library embedded_workloads ${workloads})
file(GLOB configs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.yaml ${PROJECT_SOURCE_DIR}/configs/*.npy)
fp64sim_embed(fp64sim_library embedded_configs ${configs})
fp64sim_embed(fp64sim_library embedded_limit_loops ${CMAKE_CURRENT_SOURCE_DIR}/hardware/templates/limit_loops.hpp)

# What other projects link to. It exports the public interface alone, so they need none of its dependencies.
add_library(fp64sim_shared SHARED $<TARGET_OBJECTS:fp64sim_library>)
target_link_libraries(fp64sim_shared PRIVATE ${layers})
target_link_options(fp64sim_shared PRIVATE LINKER:--no-undefined)
target_compile_features(fp64sim_shared INTERFACE cxx_std_20)
set_target_properties(fp64sim_shared PROPERTIES OUTPUT_NAME fp64sim EXPORT_NAME fp64sim LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  INSTALL_RPATH_USE_LINK_PATH ON)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/fp64sim)
install(TARGETS fp64sim_shared EXPORT fp64sim INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ ${PROJECT_SOURCE_DIR}/engine/core/include/ TYPE INCLUDE)
install(EXPORT fp64sim NAMESPACE fp64sim:: FILE fp64simConfig.cmake DESTINATION ${package_folder})
include(CMakePackageConfigHelpers)
write_basic_package_version_file(fp64simConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/fp64simConfigVersion.cmake DESTINATION ${package_folder})
