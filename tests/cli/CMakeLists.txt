find_package(Python3 COMPONENTS Interpreter)
if(NOT TARGET rmsnorm_command OR NOT Python3_FOUND)
  message(STATUS "Leaving out the command's tests: they need the command and Python 3")
  return()
endif()

rms_add_backend(unruly unruly.c TEST_FOLDER ${CMAKE_CURRENT_BINARY_DIR}/plugins)
rms_add_backend(mock ../support/mock_plugin.c TEST_FOLDER ${CMAKE_CURRENT_BINARY_DIR}/devices)
target_link_libraries(rmsnorm-mock PRIVATE test_mock)
if(TARGET rmsnorm-openblas)
  set(openblas $<TARGET_FILE:rmsnorm-openblas>)
endif()

foreach(name results reports usage safety files large progress)
  add_test(NAME cli_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/${name}.py)
  set_property(TEST cli_${name} PROPERTY ENVIRONMENT
    RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command>
    UNRULY_PLUGIN=$<TARGET_FILE:rmsnorm-unruly>
    MOCK_PLUGIN=$<TARGET_FILE:rmsnorm-mock>
    OPENBLAS_PLUGIN=${openblas}
    SANITIZERS=${RMSNORM_SANITIZE})
endforeach()

foreach(name check conform explain)
  add_test(NAME cli_${name} COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/commands/test_${name}.py)
  set_property(TEST cli_${name} PROPERTY ENVIRONMENT
    PYTHONPATH=${CMAKE_CURRENT_SOURCE_DIR}
    RMSNORM_COMMAND=$<TARGET_FILE:rmsnorm_command>
    FAULTY=${PROJECT_BINARY_DIR}/tests/check/faulty)
endforeach()
