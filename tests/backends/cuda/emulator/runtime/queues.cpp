#include "runtime/queues.h"

#include <chrono>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "controls.h"
#include "runtime/calls.h"

struct emulated_graph {
    std::vector<emulator::Task> tasks;
};

struct emulated_event {
    std::chrono::steady_clock::time_point reached;
};

struct emulated_stream {
    struct Capture {
        cudaStreamCaptureMode mode;
        std::thread::id thread;
        emulated_graph graph = {};
        bool is_invalidated = false;
    };

    int device = 0;
    bool is_blocking = false; /* it synchronizes with the default stream */
    std::vector<emulator::Task> queue = {};
    std::unique_ptr<Capture> capture = nullptr; /* null unless the stream is being captured */
};

namespace emulator {
namespace {

std::set<emulated_stream *> created_streams;
thread_local cudaStreamCaptureMode thread_capture_mode;

emulated_stream &default_stream() {
    static emulated_stream streams[EMULATED_DEVICES];
    streams[current_device()].device = current_device();
    return streams[current_device()];
}

/* Invalidates the captures of the streams that `is_affected` picks. Returns whether it
 * found any. */
bool invalidate_captures(bool (*is_affected)(const emulated_stream &)) {
    bool found = false;
    for (emulated_stream *stream : created_streams) {
        if (!stream->capture || !is_affected(*stream)) continue;
        stream->capture->is_invalidated = true;
        found = true;
    }
    return found;
}

bool forbids_unsafe_calls(const emulated_stream &stream) {
    if (thread_capture_mode == cudaStreamCaptureModeRelaxed) return false;
    if (stream.capture->thread == std::this_thread::get_id())
        return stream.capture->mode != cudaStreamCaptureModeRelaxed;
    return stream.capture->mode == cudaStreamCaptureModeGlobal &&
           thread_capture_mode == cudaStreamCaptureModeGlobal;
}

bool forbids_the_default_stream(const emulated_stream &stream) {
    return stream.is_blocking && stream.device == current_device();
}

/* After a fault, the remaining tasks are dropped. */
cudaError_t run_queue(emulated_stream &stream) {
    for (const Task &task : stream.queue) {
        if (has_faulted(stream.device)) break;
        if (const char *fault = task()) record_fault(stream.device, fault);
    }
    stream.queue.clear();
    return has_faulted(stream.device) ? cudaErrorLaunchFailure : cudaSuccess;
}

} // namespace

cudaError_t stream_call(const char *name, cudaStream_t stream,
                        const std::function<cudaError_t(emulated_stream &)> &body) {
    return device_call(name, [&] {
        if (stream) {
            const bool is_valid =
                created_streams.count(stream) && stream->device == current_device();
            return is_valid ? body(*stream) : cudaErrorInvalidResourceHandle;
        }
        if (invalidate_captures(forbids_the_default_stream)) return cudaErrorStreamCaptureImplicit;
        return body(default_stream());
    });
}

cudaError_t enqueue(emulated_stream &stream, Task task) {
    if (!stream.capture) {
        stream.queue.push_back(std::move(task));
        return cudaSuccess;
    }
    if (stream.capture->is_invalidated) return cudaErrorStreamCaptureInvalidated;
    stream.capture->graph.tasks.push_back(std::move(task));
    return cudaSuccess;
}

/* A fault lasts, so the last stream reports those of the others too. */
cudaError_t finish_all_streams() {
    for (emulated_stream *stream : created_streams) {
        if (stream->device == current_device()) run_queue(*stream);
    }
    return run_queue(default_stream());
}

bool is_forbidden_by_capture() { return invalidate_captures(forbids_unsafe_calls); }

} // namespace emulator

using namespace emulator;

/* --- CUDA's functions for streams --- */

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    return device_call(__func__, [&] {
        *stream = new emulated_stream{current_device(), flags != cudaStreamNonBlocking};
        created_streams.insert(*stream);
        return cudaSuccess;
    });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return runtime_call(__func__, [&] {
        const cudaError_t result = run_queue(*stream);
        created_streams.erase(stream);
        delete stream;
        return result;
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return stream_call(__func__, stream, [](emulated_stream &resolved) {
        if (resolved.capture) resolved.capture->is_invalidated = true;
        if (resolved.capture || is_forbidden_by_capture()) return cudaErrorStreamCaptureUnsupported;
        return run_queue(resolved);
    });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void *), void *user) {
    return stream_call(__func__, stream, [&](emulated_stream &resolved) {
        return enqueue(resolved, [=] {
            function(user);
            return nullptr;
        });
    });
}

/* --- For captures and graphs --- */

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    return runtime_call(__func__, [&] {
        std::swap(*mode, thread_capture_mode);
        return cudaSuccess;
    });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    return stream_call(__func__, stream, [&](emulated_stream &resolved) {
        if (!stream) return cudaErrorStreamCaptureUnsupported;
        if (resolved.capture) return cudaErrorIllegalState;
        resolved.capture.reset(new emulated_stream::Capture{mode, std::this_thread::get_id()});
        return cudaSuccess;
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return stream_call(__func__, stream, [&](emulated_stream &resolved) {
        if (!resolved.capture) return cudaErrorIllegalState;
        if (resolved.capture->mode != cudaStreamCaptureModeRelaxed &&
            resolved.capture->thread != std::this_thread::get_id())
            return cudaErrorStreamCaptureWrongThread;
        const auto capture = std::move(resolved.capture);
        *graph = capture->is_invalidated ? nullptr : new emulated_graph(capture->graph);
        return *graph ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
    });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *runnable, cudaGraph_t graph, unsigned long long) {
    *runnable = new emulated_graph(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
    return stream_call(__func__, stream, [&](emulated_stream &resolved) {
        for (const Task &task : runnable->tasks) enqueue(resolved, task);
        return cudaSuccess;
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return cudaGraphDestroy(runnable); }

/* --- For events, which only the rehearsal of the benchmark uses --- */

cudaError_t cudaEventCreate(cudaEvent_t *event) {
    *event = new emulated_event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return stream_call(__func__, stream, [&](emulated_stream &resolved) {
        return enqueue(resolved, [=] {
            event->reached = std::chrono::steady_clock::now();
            return nullptr;
        });
    });
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    *milliseconds = std::chrono::duration<float, std::milli>(end->reached - start->reached).count();
    return cudaSuccess;
}
