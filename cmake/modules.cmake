# fp64sim_static_library(TARGET SOURCE...) makes a library that can go into the program, the shared library and
# the Python module alike, and that none of them exports.
function(fp64sim_static_library target)
  add_library(${target} STATIC ${ARGN})
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden
                                             VISIBILITY_INLINES_HIDDEN ON)
endfunction()

# fp64sim_module(FOLDER DEPENDENCY...) makes the library fp64sim_FOLDER from the sources in and below FOLDER.
function(fp64sim_module folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  fp64sim_static_library(fp64sim_${folder} ${sources})
  target_link_libraries(fp64sim_${folder} PUBLIC ${ARGN})
endfunction()

# fp64sim_embed(TARGET FUNCTION FILE...) defines `const std::map<std::string_view, std::string_view>& FUNCTION()`,
# from each file's name to its text.
function(fp64sim_embed target function)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${function}.cpp)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DFUNCTION=${function} -DOUTPUT=${output} "-DFILES=${ARGN}"
            -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${ARGN} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    VERBATIM)
  target_sources(${target} PRIVATE ${output})
endfunction()
