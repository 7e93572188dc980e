rms_add_suite(cpu_backoff test_backoff.c LIBRARIES rmsnorm_cpu_backend)
rms_add_suite(cpu_quota test_quota.c LIBRARIES rmsnorm_cpu_backend)
rms_add_suite(cpu_team_signals test_signals.c LIBRARIES rmsnorm_cpu_backend)

# These two go through the public API and the real plugin. Threads outlive a test, so each test has a
# process of its own.
add_library(cpu_fixtures STATIC fixtures.c)
target_link_libraries(cpu_fixtures PUBLIC rmsnorm::rmsnorm rmsnorm_cpu_backend)
add_dependencies(cpu_fixtures rmsnorm-cpu)
rms_add_suite(cpu_team test_team.c LIBRARIES cpu_fixtures APART)
rms_add_suite(cpu_team_forks test_forks.c LIBRARIES cpu_fixtures APART)

add_library(cpu_constructor MODULE constructor.c)
add_dependencies(test_cpu_team_forks cpu_constructor)
set_target_properties(test_cpu_team_forks PROPERTIES ENABLE_EXPORTS ON)
target_compile_definitions(test_cpu_team_forks PRIVATE
  CONSTRUCTOR_LIBRARY="$<TARGET_FILE:cpu_constructor>")

get_directory_property(fork_tests TESTS)
list(FILTER fork_tests INCLUDE REGEX ^cpu_team_forks)
set_tests_properties(${fork_tests} PROPERTIES TIMEOUT 200)
set_tests_properties(cpu_team_forks.a_bound_caller_keeps_the_cores_that_the_program_gave_it
  PROPERTIES ENVIRONMENT OMP_PROC_BIND=true)

# libomp itself crashes or hangs if a forked child ends by returning from the thread that forked.
if("omp" IN_LIST OpenMP_C_LIB_NAMES)
  set_tests_properties(cpu_team_forks.our_threads_do_not_keep_a_finished_process_alive
    PROPERTIES DISABLED ON)
endif()
# A sanitizer reserves terabytes of address space, so it cannot run under a cap on that.
if(RMSNORM_SANITIZE)
  set_tests_properties(cpu_team.a_memory_cap_does_not_end_the_process
    cpu_team_forks.a_fork_needs_no_memory PROPERTIES DISABLED ON)
endif()
