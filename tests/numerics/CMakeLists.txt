# These hold the whole path from the public API to the kernels to the rules of docs/reference/numerics.md.
rms_add_core_suites(numerics accuracy f64_range known_answers property)
target_link_libraries(test_numerics_property PRIVATE rmsnorm::check test_openmp)
target_sources(test_numerics_property PRIVATE random_call.c)
