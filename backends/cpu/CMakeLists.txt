find_package(OpenMP REQUIRED COMPONENTS C)

set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx512 -mavx512f ${flags_avx2})
set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND instruction_sets avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  list(APPEND instruction_sets neon)
endif()

add_compile_options(-fno-math-errno) # or every sqrt carries a branch to set errno

# An archive first, so that tests and benchmarks can reach the kernels beneath the vtable.
add_library(cpu_backend STATIC machine.c schedule.c dweight.c wide.c)
target_include_directories(cpu_backend INTERFACE .)
target_link_libraries(cpu_backend PUBLIC rmsnorm::plugin OpenMP::OpenMP_C m)
rms_add_backend(cpu plugin.c)
target_link_libraries(rmsnorm-cpu PRIVATE cpu_backend)

set(level -O2) # -O3 would copy the loops for each option, and is no faster
if(RMSNORM_SANITIZE)
  set(level -O1)
endif()

# The one kernel source, once for each instruction set.
foreach(isa IN LISTS instruction_sets)
  add_library(cpu_${isa} OBJECT kernels.c)
  target_compile_definitions(cpu_${isa} PRIVATE VEC_HEADER="vec/${isa}.h" KERNELS=${isa}_kernels)
  target_compile_options(cpu_${isa} PRIVATE ${flags_${isa}} -fopenmp-simd $<$<CONFIG:Release>:${level}>)
  if(isa STREQUAL portable OR RMSNORM_SANITIZE)
    target_compile_definitions(cpu_${isa} PRIVATE UNSPECIALIZED)
  endif()
  target_link_libraries(cpu_${isa} PRIVATE rmsnorm::plugin)
  target_sources(cpu_backend PRIVATE $<TARGET_OBJECTS:cpu_${isa}>)
endforeach()
