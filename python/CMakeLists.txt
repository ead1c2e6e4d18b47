execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_DOMAIN fp64sim NB_SUPPRESS_WARNINGS bindings/arrays.cpp bindings/calls.cpp
                    bindings/module.cpp)
target_link_libraries(_core PRIVATE fp64sim_app)  # so that a wheel needs no second copy for the command
# No symbol of ours can then take the place of one in another module, or be replaced by it.
file(CONFIGURE OUTPUT exports CONTENT "{ global: PyInit__core; local: *; };")
target_link_options(_core PRIVATE LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports)
set(package ${CMAKE_CURRENT_BINARY_DIR}/fp64sim)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH_USE_LINK_PATH ON)

# With this folder of the build on PYTHONPATH, the package can be imported without being installed.
file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/fp64sim fp64sim/*.py*)
foreach(name IN LISTS files)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fp64sim/${name} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS _core DESTINATION fp64sim COMPONENT wheel)
  install(FILES ${PROJECT_SOURCE_DIR}/CHANGELOG.md DESTINATION fp64sim COMPONENT wheel)
  install(FILES _fp64sim_command.py DESTINATION . COMPONENT wheel)
  if(FP64SIM_NOTICES)
    install(DIRECTORY ${FP64SIM_NOTICES}/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT wheel)
  endif()
endif()
