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
  commands/help.c
  commands/inputs.c
  commands/layers.c
  help/completion.c
  help/pages.c
  help/roff.c
  help/terminal.c
  input/affine_input.c
  input/box.c
  input/input_call.c
  input/input_file.c
  input/input_tensor.c
  input/raw_file.c
  options/bench_flags.c
  options/call_flags.c
  options/command.c
  options/command_line.c
  options/flag.c
  options/names.c
  options/raw_flags.c
  options/suggestion.c
  options/unknown_words.c
  options/usage_error.c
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

# A wheel's install prefix is the package's folder, where neither man nor bash would look. pip puts
# the wheel's data beside the bin/ that gets the command.
if(SKBUILD)
  set(data_folder ${SKBUILD_DATA_DIR}/share)
  set(man_folder ${data_folder}/man)
elseif(CMAKE_INSTALL_MANDIR)
  set(data_folder ${CMAKE_INSTALL_DATADIR})
  set(man_folder ${CMAKE_INSTALL_MANDIR})
else()
  set(data_folder ${CMAKE_INSTALL_DATADIR})
  set(man_folder ${data_folder}/man)
endif()
install(FILES help/rmsnorm.bash DESTINATION ${data_folder}/bash-completion/completions RENAME rmsnorm)

# The command writes its own man page. That loads no backend.
if(CMAKE_CROSSCOMPILING AND NOT CMAKE_CROSSCOMPILING_EMULATOR)
  message(STATUS "No man page is built without an emulator. `rmsnorm help --man` prints it.")
  return()
endif()
set(man_page ${PROJECT_BINARY_DIR}/share/man/man1/rmsnorm.1)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/man/man1)
# It must load the libraries that it was linked with: not an older install on the user's
# LD_LIBRARY_PATH, and a Jansson even if that came with the toolchain, as it does for the wheel.
string(JOIN : library_path $<TARGET_FILE_DIR:rmsnorm> $ENV{LD_LIBRARY_PATH} ${Jansson_LIBDIR})
add_custom_command(OUTPUT ${man_page}
  COMMAND ${CMAKE_COMMAND} -E env LD_LIBRARY_PATH=${library_path} ${CMAKE_CROSSCOMPILING_EMULATOR}
          $<TARGET_FILE:rmsnorm_command> help --man > ${man_page}
  DEPENDS rmsnorm_command COMMENT "Writing the man page" VERBATIM)
add_custom_target(rmsnorm_man_page ALL DEPENDS ${man_page})
install(FILES ${man_page} DESTINATION ${man_folder}/man1)
