# -fno-math-errno: otherwise every sqrt carries a branch that sets errno.
# -fno-tree-slp-vectorize: otherwise small structs are loaded as vectors just after they were stored
# field by field, which stalls.
# -fno-trapping-math: otherwise a loop that chooses between two results is not vectorized.
add_compile_options(-fno-math-errno -fno-trapping-math -fno-tree-slp-vectorize)

# Everything but the vtable is an archive, so that tests can link to what lies beneath it.
add_library(rmsnorm_cpu_backend STATIC
  caches.c device.c plan/plan.c run.c samples.c kernels/f64/extreme.c
  pipeline/dweight.c pipeline/ends.c pipeline/norm.c pipeline/share.c pipeline/tile.c pipeline/by_tiles.c
  pipeline/affine.c pipeline/transposed.c pipeline/by_columns.c
  threads/backoff.c threads/capacity.c threads/libgomp.c threads/pool.c threads/process.c
  threads/proxy.c threads/quota.c threads/region.c threads/signals.c threads/team.c)
target_link_libraries(rmsnorm_cpu_backend PUBLIC rmsnorm::plugin OpenMP::OpenMP_C ${CMAKE_DL_LIBS} m)
rms_add_backend(cpu plugin.c)
target_link_libraries(rmsnorm-cpu PRIVATE rmsnorm_cpu_backend)

# The kernels have this level in every build type. -O0 would exceed the limit on the stack, and -O3
# would copy the loops for each option without being any faster.
set(optimization -O2)
if(RMSNORM_SANITIZE)
  set(optimization -O1)
endif()

# Compiles the one kernel source over vec/<layer>.h, with the flags that follow. The result is the
# table <name>_kernels, which kernels/kernels.h declares and device.c chooses from.
function(add_instruction_set name layer)
  set(target rmsnorm_cpu_${name})
  add_library(${target} OBJECT kernels/kernels.c)
  target_compile_definitions(${target} PRIVATE VEC_LAYER="${layer}.h" KERNELS=${name}_kernels)
  target_compile_options(${target} PRIVATE ${ARGN} -fopenmp-simd ${optimization}
    $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>) # `omp simd` is only a hint
  if(name STREQUAL portable OR RMSNORM_SANITIZE)
    target_compile_definitions(${target} PRIVATE UNSPECIALIZED) # see inline.h
  endif()
  target_link_libraries(${target} PRIVATE rmsnorm::plugin)
  target_sources(rmsnorm_cpu_backend PRIVATE $<TARGET_OBJECTS:${target}>)
endfunction()

# Two sets add only the processor's conversion to bf16. For them, BASE_KERNELS names the set that they
# extend (see kernels/formats.h), and CONVERTS_TO_BF16 turns on that part of vec/avx512.h.
add_instruction_set(portable portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_instruction_set(avx2 avx2 -mavx2 -mfma -mf16c)
  # -fno-ivopts: otherwise GCC gives each address in a loop its own counter, which these short loops
  # never repay.
  set(avx512 -mavx512f -mavx512bw -mavx512vl -mavx2 -mfma -mf16c $<$<C_COMPILER_ID:GNU>:-fno-ivopts>)
  add_instruction_set(avx512 avx512 ${avx512})
  add_instruction_set(avx512_bf16 avx512 ${avx512} -mavx512dq -mavx512bf16 -DCONVERTS_TO_BF16
    -DBASE_KERNELS=avx512_kernels)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_instruction_set(neon neon)
  add_instruction_set(neon_bf16 neon -march=armv8.2-a+bf16 -DBASE_KERNELS=neon_kernels)
endif()
