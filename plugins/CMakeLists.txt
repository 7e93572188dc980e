# Each folder is also a project of its own, which needs only the installed SDK.

add_subdirectory(openblas)
if(RMSNORM_OPENCL)
  add_subdirectory(opencl)
endif()
install(DIRECTORY opencl DESTINATION ${CMAKE_INSTALL_DATADIR}/rmsnorm)

# A template, not a product: it is built for the tests, away from where the core looks.
if(RMSNORM_TESTS)
  add_subdirectory(example)
  set_target_properties(rmsnorm-example PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins/example)
endif()
install(FILES example/example.c example/CMakeLists.txt example/pyproject.toml
  DESTINATION ${CMAKE_INSTALL_DATADIR}/rmsnorm/example)
# The same in Rust, which only its test builds.
install(DIRECTORY rust/src DESTINATION ${CMAKE_INSTALL_DATADIR}/rmsnorm/rust)
install(FILES rust/Cargo.toml DESTINATION ${CMAKE_INSTALL_DATADIR}/rmsnorm/rust)
