cmake_minimum_required(VERSION 3.22)
project(rmsnorm-example LANGUAGES C)

if(PROJECT_IS_TOP_LEVEL)
  find_package(rmsnorm 0.1 REQUIRED)
endif()

add_library(rmsnorm-example MODULE example.c)
set_target_properties(rmsnorm-example PROPERTIES PREFIX "")
target_link_libraries(rmsnorm-example PRIVATE rmsnorm::plugin m)
if(SKBUILD)
  install(TARGETS rmsnorm-example DESTINATION rmsnorm_example)
endif()
