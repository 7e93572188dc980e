cmake_minimum_required(VERSION 3.22)
project(application LANGUAGES C)

find_package(rmsnorm 0.1 REQUIRED)
add_executable(application main.c)
target_link_libraries(application PRIVATE rmsnorm::rmsnorm rmsnorm::check)
