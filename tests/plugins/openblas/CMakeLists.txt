if(TARGET rmsnorm-openblas AND RMSNORM_OPENMP)
  rms_add_suite(openblas test_openblas.c APART
    LIBRARIES rmsnorm::check OpenMP::OpenMP_C ${CMAKE_DL_LIBS})
endif()
