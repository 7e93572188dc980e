# Each folder here holds one release's headers, its example plugin, and files that it wrote. They
# never change. What is built from them sees only those headers, and runs on today's libraries.
if(NOT RMSNORM_TOOLS)
  return()
endif()

# Builds test_program.c as compat_<name>, against the headers in `include`.
function(add_program name include plugin)
  rms_add_suite(compat_${name} test_program.c LIBRARIES rmsnorm::check rmsnorm::io)
  target_include_directories(test_compat_${name} BEFORE PRIVATE ${include})
  target_compile_definitions(test_compat_${name} PRIVATE
    RELEASES="${CMAKE_CURRENT_SOURCE_DIR}" PLUGIN="$<TARGET_FILE:${plugin}>" ${ARGN})
  add_dependencies(test_compat_${name} ${plugin})
endfunction()

set(releases 0.1.0 0.2.0)
set(abi_minors 0 1)
foreach(release abi_minor IN ZIP_LISTS releases abi_minors)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/${release})
  add_library(plugin_${release} MODULE ${folder}/example.c)
  set_target_properties(plugin_${release} PROPERTIES PREFIX "" OUTPUT_NAME rmsnorm-example
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${release})
  target_include_directories(plugin_${release} PRIVATE ${folder}/include)
  target_link_libraries(plugin_${release} PRIVATE m)
  if(TARGET rmsnorm_command)
    add_test(NAME compat_plugin_${release}
      COMMAND rmsnorm_command conform $<TARGET_FILE:plugin_${release}>)
  endif()

  add_program(binary_${release} ${folder}/include plugin_${release} ABI_MINOR=${abi_minor})
  set_target_properties(test_compat_binary_${release} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  list(APPEND old_plugins "\"$<TARGET_FILE:plugin_${release}>\"")
endforeach()

# Today's calls on those plugins.
rms_add_core_suites(compat plugins)
list(JOIN old_plugins "," old_plugins)
target_compile_definitions(test_compat_plugins PRIVATE OLD_PLUGINS=${old_plugins})
list(TRANSFORM releases PREPEND plugin_ OUTPUT_VARIABLE plugin_targets)
add_dependencies(test_compat_plugins ${plugin_targets})

# The same source also compiles, without a warning, against today's headers.
add_program(source ${PROJECT_SOURCE_DIR}/include rmsnorm-example ABI_MINOR=RMS_ABI_MINOR)
