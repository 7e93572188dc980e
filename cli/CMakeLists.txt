add_executable(rmsnorm_command
  main.c
  options.c
  print.c
  inputs.c
  job.c
  backends.c
  backward.c
  forward.c
  layers.c
)
set_target_properties(rmsnorm_command PROPERTIES OUTPUT_NAME rmsnorm)
target_link_libraries(rmsnorm_command PRIVATE rmsnorm::io PkgConfig::Jansson m)
install(TARGETS rmsnorm_command)
