/* What every function of the emulated runtime goes through: one lock, a count of its calls, the
 * failure that a test may have injected, and the thread's current device. */
#ifndef EMULATOR_RUNTIME_CALLS_H
#define EMULATOR_RUNTIME_CALLS_H

#include <cuda_runtime_api.h>

#include <functional>

namespace emulator {

using Body = std::function<cudaError_t()>;

/* Runs the body of the function with this name, unless this is the call that a test wants
 * to fail. */
cudaError_t runtime_call(const char *name, const Body &body);

/* The same, for a function that needs a context. As in CUDA, a thread that has none gets one on
 * device 0, and the call fails if a kernel has ever faulted on the device. */
cudaError_t device_call(const char *name, const Body &body);

/* The rest is for those bodies, which hold the lock. */

/* The thread's current device, which is 0 if it has no context. */
int current_device();
/* Gives the thread a context on its current device, if it has none. */
void use_context();

const cudaDeviceProp &properties_of(int device);
/* Whether RMSNORM_EMULATED_FLAW names this flaw. */
bool has_flaw(const char *name);

void count_call(const char *name);

bool has_faulted(int device);
/* From now on, calls on the device fail with cudaErrorLaunchFailure and this message. */
void record_fault(int device, const char *message);

} // namespace emulator

#endif
