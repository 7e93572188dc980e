set(flags "")
if(RMSNORM_SANITIZE)
  set(flags -fsanitize=${RMSNORM_SANITIZE})
endif()
add_test(NAME sdk COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_install.sh
  ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
set_tests_properties(sdk PROPERTIES ENVIRONMENT "CC=${CMAKE_C_COMPILER};CFLAGS=${flags}")

# It builds the project again, so one tree's run is enough.
if(RMSNORM_EMULATE)
  add_test(NAME sdk_subproject COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_subproject.sh
    ${PROJECT_SOURCE_DIR})
  set_tests_properties(sdk_subproject PROPERTIES ENVIRONMENT CFLAGS=-DUNSPECIALIZED) # quick to compile
endif()
