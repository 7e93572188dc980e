set(cpu ${PROJECT_SOURCE_DIR}/backends/cpu)
add_executable(test_same_bits test_same_bits.c spec.c ${cpu}/plugin.c)
set_target_properties(test_same_bits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(test_same_bits PRIVATE rmsnorm::rmsnorm rmsnorm_cpu_backend)
add_test(NAME same_bits COMMAND test_same_bits)
set_tests_properties(same_bits PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

if(NOT CMAKE_CROSSCOMPILING)
  add_executable(test_activation kernels/test_activation.c spec.c)
  target_link_libraries(test_activation PRIVATE rmsnorm::rmsnorm m)
  add_test(NAME cpu_activation COMMAND test_activation)
  rms_add_suite(cpu_restraint threads/test_quota.c LIBRARIES rmsnorm_cpu_backend)
  rms_add_suite(cpu_team_signals threads/test_signals.c LIBRARIES rmsnorm_cpu_backend)

  add_library(cpu_fixtures STATIC threads/fixtures.c)
  target_link_libraries(cpu_fixtures PUBLIC test_support rmsnorm_cpu_backend)
  add_dependencies(cpu_fixtures rmsnorm-cpu)
  rms_add_suite(cpu_team threads/test_team.c LIBRARIES cpu_fixtures APART)
  rms_add_suite(cpu_team_forks threads/test_forks.c LIBRARIES cpu_fixtures APART)
  add_library(cpu_constructor MODULE threads/constructor.c)
  add_dependencies(test_cpu_team_forks cpu_constructor)
  set_target_properties(test_cpu_team_forks PROPERTIES ENABLE_EXPORTS ON)
  target_compile_definitions(test_cpu_team_forks PRIVATE
    CONSTRUCTOR_LIBRARY="$<TARGET_FILE:cpu_constructor>")
  get_directory_property(tests TESTS)
  list(FILTER tests INCLUDE REGEX ^cpu_team_forks)
  set_tests_properties(${tests} PROPERTIES TIMEOUT 200)
  set_tests_properties(cpu_team_forks.a_bound_caller_keeps_the_cores_that_the_program_gave_it
    PROPERTIES ENVIRONMENT OMP_PROC_BIND=true)

  # libomp itself crashes or hangs if a forked child ends by returning from the thread that forked.
  if("omp" IN_LIST OpenMP_C_LIB_NAMES)
    set_tests_properties(cpu_team_forks.our_threads_do_not_keep_a_finished_process_alive
      PROPERTIES DISABLED ON)
  endif()
  if(RMSNORM_SANITIZE) # which reserves terabytes
    set_tests_properties(cpu_team.a_memory_cap_does_not_end_the_process
      cpu_team_forks.a_fork_needs_no_memory PROPERTIES DISABLED ON)
  endif()
endif()

if(NOT RMSNORM_EMULATE)
  return()
endif()

if(TARGET rmsnorm_cpu_avx512)
  add_library(cpu_emulated_avx512 OBJECT ${cpu}/kernels/kernels.c)
  target_compile_definitions(cpu_emulated_avx512 PRIVATE
    VEC_HEADER="../vec/avx512.h" KERNELS=emulated_avx512_kernels UNSPECIALIZED)
  # Without -mfma, SIMDe would not fuse.
  target_compile_options(cpu_emulated_avx512 PRIVATE -O1 -mavx2 -mfma -mf16c -fopenmp-simd -Wno-psabi)
  target_include_directories(cpu_emulated_avx512 SYSTEM PRIVATE vec/simde)
  target_link_libraries(cpu_emulated_avx512 PRIVATE rmsnorm::plugin)
  target_link_libraries(test_same_bits PRIVATE cpu_emulated_avx512)
  target_compile_definitions(test_same_bits PRIVATE EMULATED_AVX512)
  set(foreign aarch64)
  set(foreign_isa neon)
else()
  set(foreign x86_64)
  set(foreign_isa avx2)
endif()

# The same test, built for the other architecture and run under qemu-user.
find_program(FOREIGN_CC ${foreign}-linux-gnu-gcc)
find_program(FOREIGN_QEMU qemu-${foreign})
if(NOT FOREIGN_CC OR NOT FOREIGN_QEMU)
  message(STATUS "No ${foreign} compiler, or no qemu-user: leaving out the ${foreign_isa} test")
elseif(NOT CMAKE_CROSSCOMPILING)
  set(tree ${CMAKE_CURRENT_BINARY_DIR}/${foreign})
  add_test(NAME same_bits_${foreign} COMMAND ${CMAKE_CTEST_COMMAND}
    --build-and-test ${PROJECT_SOURCE_DIR} ${tree} --build-generator ${CMAKE_GENERATOR}
    --build-target test_same_bits --build-noclean
    --build-options -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=${foreign}
      -DCMAKE_C_COMPILER=${FOREIGN_CC} -DRMSNORM_TESTS=ON -DRMSNORM_EMULATE=ON -DRMSNORM_TOOLS=OFF
      -DRMSNORM_CUDA=OFF -DRMSNORM_OPENCL=OFF -DRMSNORM_WERROR=${RMSNORM_WERROR}
    --test-command ${FOREIGN_QEMU} -cpu max -L /usr/${foreign}-linux-gnu ${tree}/tests/test_same_bits
      ${foreign_isa})
  set_tests_properties(same_bits_${foreign} PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive
    COST 1000) # the longest, so it starts first
endif()
