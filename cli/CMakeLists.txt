add_executable(rmsnorm_command
  main.c
  commands/backends.c
  commands/backward.c
  commands/bench.c
  commands/check.c
  commands/conform.c
  commands/demo.c
  commands/diff.c
  commands/explain.c
  commands/forward.c
  commands/inputs.c
  commands/layers.c
  input/affine_input.c
  input/box.c
  input/input_call.c
  input/input_file.c
  input/input_tensor.c
  input/raw_file.c
  options/bench_flags.c
  options/call_flags.c
  options/command_line.c
  options/names.c
  options/raw_flags.c
  options/values.c
  report/check_report.c
  report/check_results.c
  report/conform_report.c
  report/difference.c
  report/exit_status.c
  report/json.c
  report/picture.c
  report/progress.c
  report/reproduction.c
  report/text.c
  run/piece.c
  run/pipeline.c
  run/plain_copy.c
  run/result_file.c
  run/spill.c
  run/supervisor.c
  run/timing.c
  run/walk.c
)
set_target_properties(rmsnorm_command PROPERTIES OUTPUT_NAME rmsnorm)
target_link_libraries(rmsnorm_command PRIVATE rmsnorm::io rmsnorm::check PkgConfig::Jansson
                      rmsnorm_atomic_file ${openmp_target} Threads::Threads m)
target_include_directories(rmsnorm_command PRIVATE ${PROJECT_SOURCE_DIR})
install(TARGETS rmsnorm_command)
