/* Streams, and capturing them into graphs.
 *
 * Work waits in its stream until that very stream is synchronized. That is as late as CUDA may run
 * it, so code that reads a result too soon, or queues on the wrong stream, gets a wrong answer. */
#ifndef EMULATOR_RUNTIME_QUEUES_H
#define EMULATOR_RUNTIME_QUEUES_H

#include <cuda_runtime_api.h>

#include <functional>

namespace emulator {

/* One piece of queued work. It returns null, or what went wrong, which is a fault of the device. */
using Task = std::function<const char *()>;

/* As device_call, for a function that takes a stream. The body gets the current device's default
 * stream in place of NULL. */
cudaError_t stream_call(const char *name, cudaStream_t stream,
                        const std::function<cudaError_t(emulated_stream &)> &body);

/* The rest is for the bodies of calls. */

/* Adds the task to the stream, or to the graph that is being captured from it. */
cudaError_t enqueue(emulated_stream &stream, Task task);

/* Runs the work of every stream of the current device. */
cudaError_t finish_all_streams();

/* For what CUDA calls potentially unsafe: allocating, freeing, and waiting for any stream. Returns
 * whether a capture forbids such a call on this thread, and if so invalidates that capture. */
bool is_forbidden_by_capture();

} // namespace emulator

#endif
