rms_add_core_suites(core allocator errors versions)
target_compile_definitions(test_core_errors PRIVATE VERSION="${PROJECT_VERSION}")
