fp64sim_module(codegen fp64sim_plan)
fp64sim_module(jit fp64sim_core PkgConfig::XXHASH ${CMAKE_DL_LIBS})
fp64sim_module(reference fp64sim_run)
fp64sim_module(cpu fp64sim_run fp64sim_codegen fp64sim_jit)
