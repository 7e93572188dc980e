# The backend's sources. The emulator in tests/backends/cuda builds the same ones, without nvcc.
set(cuda_host_sources
  plugin.c
  plan/copy.c plan/layout.c plan/operands.c plan/pixels.c plan/plan.c plan/step.c
  runtime/context.c runtime/errors.c runtime/launch.c runtime/memory.c runtime/open.c
  runtime/streams.c)
set(cuda_kernel_sources
  kernels/backward.cu kernels/copy.cu kernels/dweight.cu kernels/forward.cu kernels/pixels.cu
  kernels/slices.cu)
