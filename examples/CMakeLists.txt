add_executable(example_normalize normalize.c)
target_link_libraries(example_normalize PRIVATE rmsnorm::rmsnorm)
