/* The emulator runs the cuda backend on the CPU. It replaces two headers, and nothing else:
 *
 *   cuda_runtime_api.h   the CUDA runtime, which runtime/ implements
 *   hardware.cuh         the GPU's instructions, which gpu/ implements
 *
 * It is as strict as CUDA is allowed to be, so that a mistake which a GPU might forgive fails here.
 * docs/internals/cuda.md lists what it checks. This header has the controls through which tests
 * steer it. There are also two environment variables, for tests that run it in another process:
 *
 *   RMSNORM_EMULATED_FLAW    what is wrong with the machine: no-driver, old-driver, no-gpu,
 * no-code, no-cluster-query, or old-ptx (the build has only compute_75) RMSNORM_EMULATED_TRACE   a
 * file that gains the lines "loaded KERNEL" and "launched KERNEL" */
#ifndef EMULATOR_CONTROLS_H
#define EMULATOR_CONTROLS_H

#include <cuda_runtime_api.h>

RMS_BEGIN_DECLS

/* The devices. The small Hopper has few multiprocessors, so that small calls are planned as large
 * ones are. The Turing has no clusters and a tiny grid. */
enum { EMULATED_SMALL_HOPPER, EMULATED_TURING, EMULATED_H100, EMULATED_DEVICES };

/* Lets `calls_to_pass` calls of the runtime pass, and makes the next one fail with `error`. */
void emulator_inject_failure(int calls_to_pass, cudaError_t error);
/* Returns the name of the call that failed, or NULL if there were too few calls. */
const char *emulator_end_injection(void);

/* How often the function of the runtime with this name was called, or the kernel was launched. */
int64_t emulator_call_count(const char *name);
int64_t emulator_live_allocations(void);
/* How many calls have needed a context on this device. */
int64_t emulator_context_uses(int device);

/* Clears the error that a faulting kernel left, as only a new process would on a real GPU. */
void emulator_clear_fault(int device);

/* Lets a test launch a kernel of its own. */
struct kernel;
void emulator_add_kernel(const struct kernel *entry);

RMS_END_DECLS

#endif
