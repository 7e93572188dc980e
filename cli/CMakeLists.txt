add_executable(rmsnorm_command
  main.c
  options.c
  print.c
  progress.c
  input.c
  raw.c
  call.c
  arguments.c
  picture.c
  transform.c
  timing.c
  plain_copy.c
  backends.c
  backward.c
  bench.c
  check.c
  conform.c
  conform_child.c
  demo.c
  diff.c
  diff_report.c
  explain.c
  forward.c
  layers.c
)
set_target_properties(rmsnorm_command PROPERTIES OUTPUT_NAME rmsnorm)
target_link_libraries(rmsnorm_command PRIVATE rmsnorm::io rmsnorm::check PkgConfig::Jansson
                      rmsnorm_atomic_file OpenMP::OpenMP_C Threads::Threads m)
target_include_directories(rmsnorm_command PRIVATE ${PROJECT_SOURCE_DIR})
install(TARGETS rmsnorm_command)
