# Tests of the public headers: their inline functions, their layouts and what they declare.
rms_add_core_suites(include scalar)
rms_add_suite(include_dlpack test_dlpack.c)

add_library(test_include_abi OBJECT test_abi.c)
target_link_libraries(test_include_abi PRIVATE rmsnorm::plugin)

rms_add_pytest(include_exports test_exports.py ENVIRONMENT RMSNORM_BUILD=${PROJECT_BINARY_DIR})
