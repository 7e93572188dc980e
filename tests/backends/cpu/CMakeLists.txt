set(cpu ${PROJECT_SOURCE_DIR}/backends/cpu)

add_executable(test_same_bits test_same_bits.c operands.c problem.c spec.c ${cpu}/plugin.c)
set_target_properties(test_same_bits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(test_same_bits PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(test_same_bits PRIVATE rmsnorm::rmsnorm rmsnorm_cpu_backend test_openmp)
if(NOT RMSNORM_OPENMP)
  target_sources(test_same_bits PRIVATE ${cpu}/threads/region.c)
endif()
add_test(NAME same_bits COMMAND test_same_bits)
set_tests_properties(same_bits PROPERTIES ENVIRONMENT OMP_WAIT_POLICY=passive)

# A cross build has no CUnit, and is made only for that test.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

if(TARGET rmsnorm_cpu_portable)
  rms_add_suite(cpu_plan test_plan.c LIBRARIES rmsnorm_cpu_backend)
endif()

add_executable(test_activation kernels/test_activation.c spec.c)
target_link_libraries(test_activation PRIVATE rmsnorm::rmsnorm m)
add_dependencies(test_activation rmsnorm-cpu)
add_test(NAME cpu_activation COMMAND test_activation)

if(RMSNORM_OPENMP)
  add_subdirectory(threads)
endif()

if(NOT RMSNORM_EMULATE)
  return()
endif()

# same_bits also takes the AVX-512 kernels, with SIMDe emulating their instructions on AVX2.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_library(cpu_emulated_avx512 OBJECT ${cpu}/kernels/kernels.c)
  target_compile_definitions(cpu_emulated_avx512 PRIVATE
    VEC_LAYER="avx512.h" KERNELS=emulated_avx512_bf16_kernels CONVERTS_TO_BF16 UNSPECIALIZED)
  # Without -mfma, SIMDe would not fuse.
  target_compile_options(cpu_emulated_avx512 PRIVATE -O1 -mavx2 -mfma -mf16c -fopenmp-simd -Wno-psabi)
  target_include_directories(cpu_emulated_avx512 SYSTEM PRIVATE vec/simde)
  target_link_libraries(cpu_emulated_avx512 PRIVATE rmsnorm::plugin)
  target_link_libraries(test_same_bits PRIVATE cpu_emulated_avx512)
  target_compile_definitions(test_same_bits PRIVATE EMULATED_AVX512)
endif()

# same_bits again, built for the other architecture and run under qemu-user.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(foreign aarch64)
  set(foreign_isa neon)
else()
  set(foreign x86_64)
  set(foreign_isa avx2)
endif()
find_program(FOREIGN_CC ${foreign}-linux-gnu-gcc)
find_program(FOREIGN_QEMU qemu-${foreign})
if(NOT FOREIGN_CC OR NOT FOREIGN_QEMU)
  message(STATUS "No ${foreign} compiler, or no qemu-user: leaving out the ${foreign_isa} test")
  return()
endif()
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
  COST 1000) # it is the longest test, so it starts first
