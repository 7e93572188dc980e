/* What tests can ask of the emulator. Two variables steer it from outside:
 *
 *   RMSNORM_EMULATED_FLAW   no-driver, old-driver, no-gpu, no-code, no-cluster-query, or
 *                           old-ptx (compute_75 only)
 *   RMSNORM_EMULATED_TRACE  a file that gains "loaded KERNEL" and "launched KERNEL" lines */
#ifndef EMULATOR_CONTROLS_H
#define EMULATOR_CONTROLS_H

#include <cuda_runtime_api.h>

RMS_BEGIN_DECLS

/* The first has few multiprocessors, so that small calls are planned as large ones are. */
enum { EMULATED_SMALL_HOPPER, EMULATED_TURING, EMULATED_H100, EMULATED_DEVICES };

/* Lets `skip` calls pass, then fails one. */
void emulator_inject(int skip, cudaError_t error);
/* Ends that. Returns the name of the call that failed, or NULL if there were too few. */
const char *emulator_injected(void);

/* How often a function of the runtime was called, or a kernel launched. */
int64_t emulator_calls(const char *name);
int64_t emulator_allocations(void);
/* How many calls have needed a context on this device. */
int64_t emulator_visits(int index);
/* Clears the error that a faulting kernel left, as only a new process would. */
void emulator_revive(int index);
/* Lets a test launch a kernel of its own. */
struct kernel;
void emulator_add_kernel(const struct kernel *entry);

RMS_END_DECLS

#endif
