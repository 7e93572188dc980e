if(TARGET rmsnorm-openblas)
  rms_add_suite(openblas test_openblas.c APART
    LIBRARIES rmsnorm::check OpenMP::OpenMP_C ${CMAKE_DL_LIBS})
endif()
