if(NOT TARGET rmsnorm_command)
  return()
endif()

rms_add_backend(unruly unruly.c TEST_FOLDER ${CMAKE_CURRENT_BINARY_DIR}/plugins)
rms_add_backend(mock ../support/mock_plugin.c TEST_FOLDER ${CMAKE_CURRENT_BINARY_DIR}/devices)
target_link_libraries(rmsnorm-mock PRIVATE test_mock)
if(TARGET rmsnorm-openblas)
  set(openblas $<TARGET_FILE:rmsnorm-openblas>)
endif()

# cli_helpers.py reads these.
set(environment
  RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command>
  UNRULY_PLUGIN=$<TARGET_FILE:rmsnorm-unruly>
  MOCK_PLUGIN=$<TARGET_FILE:rmsnorm-mock>
  OPENBLAS_PLUGIN=${openblas}
  FAULTY_PLUGINS=${PROJECT_BINARY_DIR}/tests/check/faulty
  SANITIZERS=${RMSNORM_SANITIZE})

rms_add_pytest(cli_main test_main.py test_forward_only.py ENVIRONMENT ${environment})
foreach(folder commands help input options report run)
  rms_add_pytest(cli_${folder} ${folder} ENVIRONMENT ${environment})
endforeach()
