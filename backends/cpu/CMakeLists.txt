set(flags_avx2 -mavx2 -mfma -mf16c)
# GCC would give each address in a loop its own counter, which short loops never repay.
set(flags_avx512 -mavx512f -mavx512bw -mavx512vl ${flags_avx2} $<$<C_COMPILER_ID:GNU>:-fno-ivopts>)
set(flags_neon_bf16 -march=armv8.2-a+bf16)
set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND instruction_sets neon neon_bf16)
endif()

# Or every sqrt carries a branch to set errno, and small structs are loaded as vectors just after
# they were stored field by field, which stalls.
add_compile_options(-fno-math-errno -fno-tree-slp-vectorize)

# An archive first, so that tests and benchmarks can reach the kernels beneath the vtable.
add_library(rmsnorm_cpu_backend STATIC
  device.c plan.c kernels/extreme.c
  threads/backoff.c threads/libgomp.c threads/process.c threads/quota.c threads/team.c)
target_include_directories(rmsnorm_cpu_backend INTERFACE .)
target_link_libraries(rmsnorm_cpu_backend PUBLIC rmsnorm::plugin OpenMP::OpenMP_C ${CMAKE_DL_LIBS} m)
rms_add_backend(cpu plugin.c)
target_link_libraries(rmsnorm-cpu PRIVATE rmsnorm_cpu_backend)

# In every build type: -O0 would pass the limit on the stack. -O3 would copy the loops for each
# option, and is no faster.
set(level -O2)
if(RMSNORM_SANITIZE)
  set(level -O1)
endif()

# The one kernel source, once for each instruction set.
foreach(isa IN LISTS instruction_sets)
  add_library(rmsnorm_cpu_${isa} OBJECT kernels/kernels.c)
  string(REGEX MATCH "^[^_]+" layer ${isa})
  target_compile_definitions(rmsnorm_cpu_${isa} PRIVATE VEC_HEADER="../vec/${layer}.h" KERNELS=${isa}_kernels)
  target_compile_options(rmsnorm_cpu_${isa} PRIVATE ${flags_${isa}} -fopenmp-simd ${level}
    $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>) # a simd loop is a hint
  if(isa STREQUAL portable OR RMSNORM_SANITIZE)
    target_compile_definitions(rmsnorm_cpu_${isa} PRIVATE UNSPECIALIZED)
  endif()
  target_link_libraries(rmsnorm_cpu_${isa} PRIVATE rmsnorm::plugin)
  target_sources(rmsnorm_cpu_backend PRIVATE $<TARGET_OBJECTS:rmsnorm_cpu_${isa}>)
endforeach()
