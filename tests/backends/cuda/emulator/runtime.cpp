/* The runtime's calls, as strict as CUDA may be: work waits in its stream until that very stream is
 * synchronized, a failed kernel ruins its device, and every limit is enforced. */
#include <stdlib.h>

#include <chrono>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "controls.h"
#include "machine.h"

/* Each task returns null, or what went wrong. */
struct emulated_graph {
    std::vector<std::function<const char *()>> tasks;
};

struct emulated_event {
    std::chrono::steady_clock::time_point reached;
};

struct emulated_stream {
    int device;
    bool blocking; /* it takes turns with the default stream */
    emulated_graph queue = {}, *capture = nullptr;
    cudaStreamCaptureMode mode = {}; /* of the capture, as are the next two */
    std::thread::id capturer = {};
    bool spoiled = false;
};

namespace {

const cudaDeviceProp models[EMULATED_DEVICES] = {
    {"emulated small Hopper", 9, 0, 4, 1, {INT32_MAX, 65535, 65535}, 227 << 10},
    {"emulated Turing", 7, 5, 2, 0, {INT32_MAX, 3, 3}, 64 << 10},
    {"emulated H100", 9, 0, 132, 1, {INT32_MAX, 65535, 65535}, 227 << 10}};

struct Settings {
    size_t shared_bytes = 48 << 10;
    unsigned cluster = 8;
};

struct Device {
    int64_t visits;
    bool ruined;
    emulated_stream default_stream = {};
    std::map<const void *, Settings> settings;
};

std::mutex mutex;
Device devices[EMULATED_DEVICES];
std::set<emulated_stream *> streams;
std::vector<const kernel *> test_kernels;
std::map<std::string, int64_t> calls;
std::string fault_text;
struct {
    int skip = -1;
    cudaError_t error = cudaSuccess;
    const char *victim = nullptr;
} injection;
thread_local Device *context;
thread_local cudaStreamCaptureMode capture_mode;

bool flaw(const char *name) {
    const char *value = getenv("RMSNORM_EMULATED_FLAW");
    return value && strcmp(value, name) == 0;
}

void trace(const std::string &line) {
    static std::set<std::string> written;
    const char *path = getenv("RMSNORM_EMULATED_TRACE");
    FILE *file = path && written.insert(line).second ? fopen(path, "a") : nullptr;
    if (!file) return;
    (void)fprintf(file, "%s\n", line.c_str());
    (void)fclose(file);
}

cudaError_t call(const char *name, const std::function<cudaError_t()> &body) {
    const std::lock_guard<std::mutex> lock(mutex);
    calls[name]++;
    if (injection.skip < 0 || injection.skip-- > 0) return body();
    injection.victim = name;
    return injection.error;
}

cudaError_t make_current(int index) {
    if (index < 0 || index >= EMULATED_DEVICES) return cudaErrorInvalidDevice;
    context = &devices[index];
    context->visits++;
    context->default_stream.device = index;
    return cudaSuccess;
}

int current_index() { return context ? static_cast<int>(context - devices) : 0; }

/* A thread with no context gets one on device 0. */
cudaError_t call_on_device(const char *name, const std::function<cudaError_t()> &body) {
    return call(name, [&] {
        make_current(current_index());
        return context->ruined ? cudaErrorLaunchFailure : body();
    });
}

/* Spoils the captures that `forbids` picks, and says whether there were any. */
bool spoil(const std::function<bool(const emulated_stream &)> &forbids) {
    bool any = false;
    for (emulated_stream *stream : streams)
        if (stream->capture && forbids(*stream)) any = stream->spoiled = true;
    return any;
}

/* For what CUDA calls potentially unsafe: allocating, freeing, and waiting for any stream. */
bool spoils_a_capture() {
    return capture_mode != cudaStreamCaptureModeRelaxed && spoil([](const emulated_stream &stream) {
               if (stream.capturer == std::this_thread::get_id())
                   return stream.mode != cudaStreamCaptureModeRelaxed;
               return stream.mode == cudaStreamCaptureModeGlobal &&
                      capture_mode == cudaStreamCaptureModeGlobal;
           });
}

cudaError_t call_on_stream(const char *name, cudaStream_t stream,
                           const std::function<cudaError_t(emulated_stream &)> &body) {
    return call_on_device(name, [&] {
        const auto joins_default = [](const emulated_stream &other) {
            return other.blocking && other.device == current_index();
        };
        if (!stream && spoil(joins_default)) return cudaErrorStreamCaptureImplicit;
        if (!stream) return body(context->default_stream);
        const bool ours = streams.count(stream) && stream->device == current_index();
        return ours ? body(*stream) : cudaErrorInvalidResourceHandle;
    });
}

cudaError_t enqueue(emulated_stream &stream, std::function<const char *()> task) {
    if (stream.capture && stream.spoiled) return cudaErrorStreamCaptureInvalidated;
    (stream.capture ? *stream.capture : stream.queue).tasks.push_back(std::move(task));
    return cudaSuccess;
}

cudaError_t drain(emulated_stream &stream) {
    Device &device = devices[stream.device];
    for (const auto &task : stream.queue.tasks) {
        const char *problem = device.ruined ? nullptr : task();
        if (!problem) continue;
        fault_text = problem;
        device.ruined = true;
    }
    stream.queue.tasks.clear();
    return device.ruined ? cudaErrorLaunchFailure : cudaSuccess;
}

const kernel *find_kernel(const void *function) {
    std::vector<const kernel *> all = test_kernels;
    for (const kernel *list : {KERNEL_LISTS})
        for (; list->name; list++) all.push_back(list);
    for (const kernel *each : all)
        if (rms_cuda_address(each) == function) return each;
    return nullptr;
}

bool has_clusters() { return models[current_index()].clusterLaunch && !flaw("old-ptx"); }

bool within_limits(const emulator::Launch &launch, Settings settings) {
    const cudaDeviceProp &model = models[launch.device];
    const dim3 grid = launch.grid, block = launch.block;
    return grid.x >= 1 && grid.x <= static_cast<unsigned>(model.maxGridSize[0]) && grid.y >= 1 &&
           grid.y <= static_cast<unsigned>(model.maxGridSize[1]) && grid.z >= 1 &&
           grid.z <= static_cast<unsigned>(model.maxGridSize[2]) && launch.threads() >= 1 &&
           launch.threads() <= static_cast<unsigned>(launch.entry->max_threads) &&
           launch.threads() % WARP == 0 && (has_clusters() || !launch.early_start) &&
           block.z == 1 && launch.shared_bytes <= settings.shared_bytes && launch.cluster >= 1 &&
           launch.cluster <= (has_clusters() && !flaw("no-cluster-query") ? settings.cluster : 1) &&
           grid.x % launch.cluster == 0;
}

int get_context(void **found) {
    return call("cuCtxGetCurrent", [&] { return *found = context, cudaSuccess; });
}

int set_context(void *wanted) {
    return call("cuCtxSetCurrent",
                [&] { return context = static_cast<Device *>(wanted), cudaSuccess; });
}

} // namespace

void emulator_inject(int skip, cudaError_t error) { injection = {skip, error, nullptr}; }

const char *emulator_injected() {
    injection.skip = -1;
    return injection.victim;
}

int64_t emulator_calls(const char *name) { return calls[name]; }
int64_t emulator_visits(int index) { return devices[index].visits; }
void emulator_revive(int index) { devices[index].ruined = false; }
void emulator_add_kernel(const kernel *entry) { test_kernels.push_back(entry); }

const char *cudaGetErrorName(cudaError_t error) {
    switch (error) {
    case cudaErrorInvalidValue: return "cudaErrorInvalidValue";
    case cudaErrorMemoryAllocation: return "cudaErrorMemoryAllocation";
    case cudaErrorInvalidResourceHandle: return "cudaErrorInvalidResourceHandle";
    case cudaErrorLaunchFailure: return "cudaErrorLaunchFailure";
    case cudaErrorStreamCaptureUnsupported: return "cudaErrorStreamCaptureUnsupported";
    case cudaErrorStreamCaptureInvalidated: return "cudaErrorStreamCaptureInvalidated";
    case cudaErrorStreamCaptureImplicit: return "cudaErrorStreamCaptureImplicit";
    default: return "cudaErrorUnknown";
    }
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorLaunchFailure ? fault_text.c_str() : "the emulator refused";
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = flaw("no-driver") ? 0 : flaw("old-driver") ? 12020 : CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned,
                                             unsigned long long, void *) {
    return call(__func__, [&] {
        *function = strcmp(name, "cuCtxGetCurrent") == 0   ? reinterpret_cast<void *>(get_context)
                    : strcmp(name, "cuCtxSetCurrent") == 0 ? reinterpret_cast<void *>(set_context)
                                                           : nullptr;
        return cudaSuccess;
    });
}

cudaError_t cudaGetDeviceCount(int *count) {
    return call(__func__, [&] {
        if (flaw("no-driver") || flaw("old-driver")) return cudaErrorInsufficientDriver;
        *count = flaw("no-gpu") ? 0 : EMULATED_DEVICES;
        return *count ? cudaSuccess : cudaErrorNoDevice;
    });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int index) {
    return call(__func__, [&] {
        if (index < 0 || index >= EMULATED_DEVICES) return cudaErrorInvalidDevice;
        *properties = models[index];
        return cudaSuccess;
    });
}

cudaError_t cudaGetDevice(int *index) {
    return call(__func__, [&] { return *index = current_index(), cudaSuccess; });
}

cudaError_t cudaSetDevice(int index) {
    return call(__func__, [&] { return make_current(index); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *function) {
    return call_on_device(__func__, [&] {
        if (flaw("no-code")) return cudaErrorNoKernelImageForDevice;
        trace(std::string("loaded ") + find_kernel(function)->name);
        attributes->ptxVersion = has_clusters() ? 90 : 75;
        return cudaSuccess;
    });
}

cudaError_t cudaFuncSetAttribute(const void *function, cudaFuncAttribute attribute, int value) {
    const bool for_clusters = attribute == cudaFuncAttributeNonPortableClusterSizeAllowed;
    return call_on_device(for_clusters ? "NonPortableClusterSizeAllowed" : __func__, [&] {
        Settings &settings = context->settings[function];
        if (for_clusters) {
            settings.cluster = value ? 16 : 8;
            return has_clusters() ? cudaSuccess : cudaErrorInvalidValue;
        }
        const auto bytes = static_cast<size_t>(value);
        if (bytes > models[current_index()].sharedMemPerBlockOptin) return cudaErrorInvalidValue;
        settings.shared_bytes = bytes;
        return cudaSuccess;
    });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int *size, const void *function,
                                                 const cudaLaunchConfig_t *) {
    return call_on_device(__func__, [&] {
        *size = static_cast<int>(context->settings[function].cluster);
        return has_clusters() && !flaw("no-cluster-query") ? cudaSuccess : cudaErrorInvalidValue;
    });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *function,
                                void **arguments) {
    return call_on_stream(__func__, config->stream, [&](emulated_stream &stream) {
        emulator::Launch launch = {find_kernel(function),
                                   *static_cast<kernel_job *>(arguments[0]),
                                   config->gridDim,
                                   config->blockDim,
                                   config->dynamicSmemBytes,
                                   1,
                                   false,
                                   stream.device};
        for (const auto *each = config->attrs; each != config->attrs + config->numAttrs; each++) {
            if (each->id == cudaLaunchAttributeClusterDimension) {
                launch.cluster = each->val.clusterDim.x;
            } else {
                launch.early_start = each->val.programmaticStreamSerializationAllowed;
            }
        }
        if (!launch.entry || !within_limits(launch, context->settings[function]))
            return cudaErrorInvalidValue;
        calls[launch.entry->name]++;
        trace(std::string("launched ") + launch.entry->name);
        return enqueue(stream, [launch] { return emulator::run(launch); });
    });
}

cudaError_t cudaMalloc(void **address, size_t bytes) {
    return call_on_device(__func__, [&] {
        if (spoils_a_capture()) return cudaErrorStreamCaptureUnsupported;
        *address = emulator::allocate(bytes, current_index());
        return *address ? cudaSuccess : cudaErrorMemoryAllocation;
    });
}

/* Frees even on a ruined device, so that a test can revive it and still count leaks. */
cudaError_t cudaFree(void *address) {
    return call(__func__, [&] {
        if (spoils_a_capture()) return cudaErrorStreamCaptureUnsupported;
        make_current(current_index());
        for (emulated_stream *stream : streams)
            if (stream->device == current_index()) drain(*stream);
        const cudaError_t drained = drain(context->default_stream);
        return emulator::release(address) ? drained : cudaErrorInvalidValue;
    });
}

cudaError_t cudaMemcpyAsync(void *target, const void *source, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return call_on_stream(__func__, stream, [&](emulated_stream &queue) {
        /* Host memory is touched only when the turn comes, as pinned memory is. */
        const int device = queue.device;
        const auto to = [=] {
            return kind == cudaMemcpyDeviceToHost ? target
                                                  : emulator::translate(target, bytes, device);
        };
        const auto from = [=] {
            return kind == cudaMemcpyHostToDevice ? source
                                                  : emulator::translate(source, bytes, device);
        };
        if (!to() || !from()) return cudaErrorInvalidValue;
        return enqueue(queue, [=]() -> const char * {
            if (!to() || !from()) return "a copy of memory that was freed";
            return memcpy(to(), from(), bytes), nullptr;
        });
    });
}

cudaError_t cudaLaunchHostFunc(cudaStream_t stream, void (*function)(void *), void *user) {
    return call_on_stream(__func__, stream, [&](emulated_stream &queue) {
        return enqueue(queue, [=]() -> const char * { return function(user), nullptr; });
    });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
    return call_on_device(__func__, [&] {
        streams.insert(*stream =
                           new emulated_stream{current_index(), flags != cudaStreamNonBlocking});
        return cudaSuccess;
    });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    return call(__func__, [&] {
        const cudaError_t drained = drain(*stream);
        streams.erase(stream);
        delete stream;
        return drained;
    });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    return call_on_stream(__func__, stream, [](emulated_stream &queue) {
        if (queue.capture) queue.spoiled = true;
        return queue.capture || spoils_a_capture() ? cudaErrorStreamCaptureUnsupported
                                                   : drain(queue);
    });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
    return call(__func__, [&] { return std::swap(*mode, capture_mode), cudaSuccess; });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
    return call_on_stream(__func__, stream, [&](emulated_stream &queue) {
        if (!stream) return cudaErrorStreamCaptureUnsupported;
        if (queue.capture) return cudaErrorIllegalState;
        queue.mode = mode;
        queue.capturer = std::this_thread::get_id();
        queue.capture = new emulated_graph;
        queue.spoiled = false;
        return cudaSuccess;
    });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t *graph) {
    return call_on_stream(__func__, stream, [&](emulated_stream &queue) {
        if (!queue.capture) return cudaErrorIllegalState;
        if (queue.mode != cudaStreamCaptureModeRelaxed &&
            queue.capturer != std::this_thread::get_id())
            return cudaErrorStreamCaptureWrongThread;
        *graph = queue.spoiled ? nullptr : queue.capture;
        if (queue.spoiled) delete queue.capture;
        queue.capture = nullptr;
        return *graph ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
    });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *runnable, cudaGraph_t graph, unsigned long long) {
    *runnable = new emulated_graph(*graph);
    return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t runnable, cudaStream_t stream) {
    return call_on_stream(__func__, stream, [&](emulated_stream &queue) {
        for (const auto &task : runnable->tasks) enqueue(queue, task);
        return cudaSuccess;
    });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
    delete graph;
    return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t runnable) { return cudaGraphDestroy(runnable); }

cudaError_t cudaEventCreate(cudaEvent_t *event) { return *event = new emulated_event, cudaSuccess; }

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return call_on_stream(__func__, stream, [&](emulated_stream &queue) {
        return enqueue(queue,
                       [=] { return event->reached = std::chrono::steady_clock::now(), nullptr; });
    });
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start, cudaEvent_t end) {
    *milliseconds = std::chrono::duration<float, std::milli>(end->reached - start->reached).count();
    return cudaSuccess;
}
