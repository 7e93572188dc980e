find_package(PkgConfig REQUIRED)
pkg_check_modules(Jansson REQUIRED IMPORTED_TARGET jansson>=2.13)

add_executable(rmsnorm_command
  main.c
  options.c
  print.c
  backends.c
)
set_target_properties(rmsnorm_command PROPERTIES OUTPUT_NAME rmsnorm)
target_link_libraries(rmsnorm_command PRIVATE rmsnorm rmsnorm_plugin PkgConfig::Jansson m)
install(TARGETS rmsnorm_command)
