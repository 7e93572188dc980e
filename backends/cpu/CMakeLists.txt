# -fno-math-errno: otherwise every sqrt carries a branch that sets errno.
# -fno-tree-slp-vectorize: otherwise small structs are loaded as vectors just after they were stored
# field by field, which stalls.
# -fno-trapping-math: otherwise a loop that chooses between two results is not vectorized.
add_compile_options(-fno-math-errno -fno-trapping-math -fno-tree-slp-vectorize)

# The kernels have this level in every build type. -O0 would exceed the limit on the stack, and -O3
# would copy the loops for each option without being any faster.
set(optimization -O2)
if(RMSNORM_SANITIZE)
  set(optimization -O1)
endif()

# --- The instruction sets that RMSNORM_CPU_ISAS asks for ---

# Best first. A set named X-bf16 adds only the processor's conversion to bf16, and needs X too.
set(known_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(PREPEND known_sets avx512-bf16 avx512 avx2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(PREPEND known_sets neon-bf16 neon)
endif()

# The set that device.c would choose on this machine. A compiler's guess at an Arm processor can miss
# a feature, so there this takes the best set, which brings the other along.
function(find_native_set result)
  list(GET known_sets 0 best)
  if(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "A cross build has no native instruction set. Name one in RMSNORM_CPU_ISAS.")
  elseif(avx2 IN_LIST known_sets)
    execute_process(COMMAND ${CMAKE_C_COMPILER} -march=native -dM -E -xc /dev/null
      OUTPUT_VARIABLE macros COMMAND_ERROR_IS_FATAL ANY)
    if(macros MATCHES __AVX512BF16__)
      set(best avx512-bf16)
    elseif(macros MATCHES __AVX512BW__ AND macros MATCHES __AVX512VL__)
      set(best avx512)
    elseif(macros MATCHES __AVX2__ AND macros MATCHES __FMA__)
      set(best avx2)
    else()
      set(best portable)
    endif()
  endif()
  set(${result} ${best} PARENT_SCOPE)
endfunction()

set(wanted_sets "")
foreach(name IN LISTS RMSNORM_CPU_ISAS)
  if(name STREQUAL "all")
    set(name ${known_sets})
  elseif(name STREQUAL "native")
    find_native_set(name)
  elseif(NOT name IN_LIST known_sets)
    set(wanted_sets "")
    break()
  endif()
  string(REPLACE -bf16 "" extended "${name}")
  list(APPEND wanted_sets ${name} ${extended})
endforeach()
if(NOT wanted_sets)
  list(JOIN known_sets ", " choices)
  message(FATAL_ERROR
    "RMSNORM_CPU_ISAS is \"${RMSNORM_CPU_ISAS}\". Give one or more of: all, native, ${choices}.")
endif()

if(NOT portable IN_LIST wanted_sets)
  install(CODE "message(WARNING \"With RMSNORM_CPU_ISAS=${RMSNORM_CPU_ISAS}, cpu does not run on older \
processors. For an install that other machines use, configure with -DRMSNORM_CPU_ISAS=all.\")")
endif()

# Compiles the one kernel source over vec/<layer>.h, with the flags that follow. The result is a table
# such as avx2_kernels, which kernels/kernels.h declares. device.c gets a macro such as AVX2_KERNELS,
# which is the table's address, or NULL for a set that is left out.
function(add_instruction_set name layer)
  string(MAKE_C_IDENTIFIER ${name} identifier)
  string(TOUPPER ${identifier}_KERNELS macro)
  if(NOT name IN_LIST wanted_sets)
    set_property(SOURCE device.c APPEND PROPERTY COMPILE_DEFINITIONS ${macro}=NULL)
    return()
  endif()
  set_property(SOURCE device.c APPEND PROPERTY COMPILE_DEFINITIONS ${macro}=&${identifier}_kernels)
  set(target rmsnorm_cpu_${identifier})
  add_library(${target} OBJECT kernels/kernels.c)
  target_compile_definitions(${target} PRIVATE VEC_LAYER="${layer}.h" KERNELS=${identifier}_kernels)
  target_compile_options(${target} PRIVATE ${ARGN} -fopenmp-simd ${optimization}
    $<$<C_COMPILER_ID:Clang>:-Wno-pass-failed>) # `omp simd` is only a hint, and needs no runtime
  if(name STREQUAL "portable" OR RMSNORM_SANITIZE)
    target_compile_definitions(${target} PRIVATE UNSPECIALIZED) # see inline.h
  endif()
  target_link_libraries(${target} PRIVATE rmsnorm::plugin)
  set(kernel_objects ${kernel_objects} $<TARGET_OBJECTS:${target}> PARENT_SCOPE)
endfunction()

# BASE_KERNELS names the set that another extends (see kernels/formats.h), and CONVERTS_TO_BF16 turns
# on that part of vec/avx512.h.
set(kernel_objects "")
# -fno-ivopts: otherwise GCC gives each address in a loop its own counter, which these short loops
# never repay.
set(avx512_flags -mavx512f -mavx512bw -mavx512vl -mavx2 -mfma -mf16c $<$<C_COMPILER_ID:GNU>:-fno-ivopts>)
add_instruction_set(avx512 avx512 ${avx512_flags})
add_instruction_set(avx2 avx2 -mavx2 -mfma -mf16c)
add_instruction_set(avx512-bf16 avx512 ${avx512_flags} -mavx512dq -mavx512bf16 -DCONVERTS_TO_BF16
  -DBASE_KERNELS=avx512_kernels)
add_instruction_set(neon neon)
add_instruction_set(neon-bf16 neon -march=armv8.2-a+bf16 -DBASE_KERNELS=neon_kernels)
add_instruction_set(portable portable)

# --- The backend ---

set(threads threads/serial.c)
if(RMSNORM_OPENMP)
  set(threads threads/backoff.c threads/capacity.c threads/libgomp.c threads/pool.c threads/process.c
    threads/proxy.c threads/region.c threads/signals.c threads/team.c)
endif()

# Everything but the vtable is an archive, so that tests can link to what lies beneath it.
add_library(rmsnorm_cpu_backend STATIC
  caches.c device.c plan/plan.c run.c samples.c system.c kernels/f64/extreme.c
  pipeline/dweight.c pipeline/ends.c pipeline/norm.c pipeline/share.c pipeline/tile.c pipeline/by_tiles.c
  pipeline/affine.c pipeline/transposed.c pipeline/by_columns.c
  threads/quota.c ${threads} ${kernel_objects})
target_link_libraries(rmsnorm_cpu_backend
  PUBLIC rmsnorm::plugin ${openmp_target} Threads::Threads ${CMAKE_DL_LIBS} m)
rms_add_backend(cpu plugin.c)
target_link_libraries(rmsnorm-cpu PRIVATE rmsnorm_cpu_backend)
