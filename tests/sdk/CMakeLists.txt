set(flags "")
if(RMSNORM_SANITIZE)
  set(flags -fsanitize=${RMSNORM_SANITIZE})
endif()
set(script test_install.sh)
if(RMSNORM_STATIC)
  set(script test_static_install.sh)
endif()
add_test(NAME sdk COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script}
  ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR} ${CMAKE_INSTALL_LIBDIR})
set_tests_properties(sdk PROPERTIES ENVIRONMENT "CC=${CMAKE_C_COMPILER};CFLAGS=${flags}")
if(RMSNORM_STATIC AND Jansson_FOUND)
  set_property(TEST sdk APPEND PROPERTY ENVIRONMENT PKG_CONFIG_PATH=${Jansson_LIBDIR}/pkgconfig)
endif()

# These configure or build the project again, so one tree's run is enough.
if(RMSNORM_EMULATE)
  add_test(NAME sdk_subproject COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_subproject.sh
    ${PROJECT_SOURCE_DIR})
  rms_add_pytest(sdk_first_run test_first_run.py)
endif()
