# What finds an install: a CMake package and pkg-config files. Both still work after it is moved.

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/rmsnorm)
install(EXPORT rmsnorm NAMESPACE rmsnorm:: FILE rmsnormConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(rmsnormConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/rmsnormConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH lib_to_include ${full_lib} ${full_include})

function(add_pkg_config name description requires libs)
  configure_file(module.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# A static install has no other kind of library, so its users need not ask for --static.
set(core_libs -L\${libdir} -lrmsnorm)
set(io_requires rmsnorm)
if(RMSNORM_STATIC)
  list(APPEND core_libs ${static_link_flags})
  set(io_requires "rmsnorm, jansson")
endif()
list(JOIN core_libs " " core_libs)

add_pkg_config(rmsnorm "${PROJECT_DESCRIPTION}" "" "${core_libs}")
add_pkg_config(rmsnorm-plugin "The header for writing an rmsnorm backend" "" "")
add_pkg_config(rmsnorm-check "Cross-checks and conformance for rmsnorm backends" rmsnorm
  "-L\${libdir} -lrmsnorm_check")
if(RMSNORM_TOOLS)
  add_pkg_config(rmsnorm-io "Tensor files and model folders for rmsnorm" "${io_requires}"
    "-L\${libdir} -lrmsnorm_io")
endif()
