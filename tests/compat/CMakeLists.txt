# 0.1.0/ holds that release's headers and its example plugin, and files that it wrote. They never
# change. What is built here sees only those headers, and runs on today's libraries.
set(released ${CMAKE_CURRENT_SOURCE_DIR}/0.1.0)

add_library(released_plugin MODULE ${released}/example.c)
set_target_properties(released_plugin PROPERTIES PREFIX "" OUTPUT_NAME rmsnorm-example
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(released_plugin PRIVATE ${released}/include)
target_link_libraries(released_plugin PRIVATE m)

if(RMSNORM_TOOLS)
  add_test(NAME compat_plugin COMMAND rmsnorm_command conform $<TARGET_FILE:released_plugin>)
  rms_add_suite(compat_program program.c LIBRARIES rmsnorm::check rmsnorm::io)
  target_include_directories(test_compat_program BEFORE PRIVATE ${released}/include)
  target_compile_definitions(test_compat_program PRIVATE RELEASED="${released}"
    PLUGIN="$<TARGET_FILE:released_plugin>")
endif()
