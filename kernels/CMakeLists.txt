fp64sim_module(codegen fp64sim_backend)
file(GLOB_RECURSE templates CONFIGURE_DEPENDS templates/*)
fp64sim_embed(fp64sim_codegen embedded_templates ${templates} ${PROJECT_SOURCE_DIR}/engine/expr/elementary.hpp
              ${PROJECT_SOURCE_DIR}/engine/expr/elementary_constants.hpp
              ${PROJECT_SOURCE_DIR}/engine/expr/elementary_derived.hpp
              ${PROJECT_SOURCE_DIR}/engine/backend/correlation_arguments.hpp
              ${PROJECT_SOURCE_DIR}/engine/expr/interpolation.hpp
              ${PROJECT_SOURCE_DIR}/engine/backend/fourier_lines.hpp)
fp64sim_module(jit fp64sim_core PkgConfig::XXHASH ${CMAKE_DL_LIBS})
fp64sim_module(reference fp64sim_backend)
add_subdirectory(built_in)
fp64sim_module(cpu fp64sim_reference fp64sim_codegen fp64sim_jit fp64sim_built_in)
add_subdirectory(cuda)
