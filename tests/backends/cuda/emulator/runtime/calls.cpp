#include "runtime/calls.h"

#include <stdlib.h>
#include <string.h>

#include <map>
#include <mutex>
#include <string>

#include "controls.h"

namespace emulator {
namespace {

const cudaDeviceProp device_properties[EMULATED_DEVICES] = {
    /* name, major, minor, multiprocessors, has clusters, largest grid, a block's shared memory */
    {"emulated small Hopper", 9, 0, 4, 1, {INT32_MAX, 65535, 65535}, 227 << 10},
    {"emulated Turing", 7, 5, 2, 0, {INT32_MAX, 3, 3}, 64 << 10},
    {"emulated H100", 9, 0, 132, 1, {INT32_MAX, 65535, 65535}, 227 << 10}};

/* Each device has one, its primary context. */
struct Context {
    int64_t uses;
    bool has_faulted;
};

struct Injection {
    bool is_armed;
    int calls_to_pass;
    cudaError_t error;
    const char *failed_call;
};

std::mutex runtime_lock;
Context contexts[EMULATED_DEVICES];
thread_local Context *current_context;
std::map<std::string, int64_t> call_counts;
std::string latest_fault;
Injection injection;

bool is_device(int index) { return index >= 0 && index < EMULATED_DEVICES; }

int get_context(void **context) {
    return runtime_call("cuCtxGetCurrent", [&] {
        *context = current_context;
        return cudaSuccess;
    });
}

int set_context(void *context) {
    return runtime_call("cuCtxSetCurrent", [&] {
        current_context = static_cast<Context *>(context);
        return cudaSuccess;
    });
}

} // namespace

cudaError_t runtime_call(const char *name, const Body &body) {
    const std::lock_guard<std::mutex> guard(runtime_lock);
    count_call(name);
    if (!injection.is_armed || injection.calls_to_pass-- > 0) return body();
    injection.is_armed = false;
    injection.failed_call = name;
    return injection.error;
}

cudaError_t device_call(const char *name, const Body &body) {
    return runtime_call(name, [&] {
        use_context();
        return current_context->has_faulted ? cudaErrorLaunchFailure : body();
    });
}

int current_device() { return current_context ? static_cast<int>(current_context - contexts) : 0; }

void use_context() {
    current_context = &contexts[current_device()];
    current_context->uses++;
}

const cudaDeviceProp &properties_of(int device) { return device_properties[device]; }

bool has_flaw(const char *name) {
    const char *flaw = getenv("RMSNORM_EMULATED_FLAW");
    return flaw && strcmp(flaw, name) == 0;
}

void count_call(const char *name) { call_counts[name]++; }

bool has_faulted(int device) { return contexts[device].has_faulted; }

void record_fault(int device, const char *message) {
    contexts[device].has_faulted = true;
    latest_fault = message;
}

} // namespace emulator

using namespace emulator;

/* --- Controls --- */

void emulator_inject_failure(int calls_to_pass, cudaError_t error) {
    injection = {true, calls_to_pass, error, nullptr};
}

const char *emulator_end_injection() {
    injection.is_armed = false;
    return injection.failed_call;
}

int64_t emulator_call_count(const char *name) { return call_counts[name]; }
int64_t emulator_context_uses(int device) { return contexts[device].uses; }
void emulator_clear_fault(int device) { contexts[device].has_faulted = false; }

/* --- CUDA's functions for errors, the driver and devices --- */

const char *cudaGetErrorName(cudaError_t error) {
#define NAME(code)                                                                                 \
    case code: return #code;
    switch (error) {
        NAME(cudaSuccess)
        NAME(cudaErrorInvalidValue)
        NAME(cudaErrorMemoryAllocation)
        NAME(cudaErrorInsufficientDriver)
        NAME(cudaErrorNoDevice)
        NAME(cudaErrorInvalidDevice)
        NAME(cudaErrorNoKernelImageForDevice)
        NAME(cudaErrorInvalidResourceHandle)
        NAME(cudaErrorIllegalState)
        NAME(cudaErrorSymbolNotFound)
        NAME(cudaErrorLaunchFailure)
        NAME(cudaErrorStreamCaptureUnsupported)
        NAME(cudaErrorStreamCaptureInvalidated)
        NAME(cudaErrorStreamCaptureImplicit)
        NAME(cudaErrorStreamCaptureWrongThread)
        NAME(cudaErrorUnknown)
    }
#undef NAME
    return "unrecognized error code";
}

const char *cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorLaunchFailure ? latest_fault.c_str() : "the emulator refused";
}

cudaError_t cudaDriverGetVersion(int *version) {
    *version = CUDART_VERSION;
    if (has_flaw("old-driver")) *version = 12020;
    if (has_flaw("no-driver")) *version = 0;
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned,
                                             unsigned long long, void *) {
    return runtime_call(__func__, [&] {
        *function = nullptr;
        if (strcmp(name, "cuCtxGetCurrent") == 0) *function = reinterpret_cast<void *>(get_context);
        if (strcmp(name, "cuCtxSetCurrent") == 0) *function = reinterpret_cast<void *>(set_context);
        return cudaSuccess;
    });
}

cudaError_t cudaGetDeviceCount(int *count) {
    return runtime_call(__func__, [&] {
        if (has_flaw("no-driver") || has_flaw("old-driver")) return cudaErrorInsufficientDriver;
        *count = has_flaw("no-gpu") ? 0 : EMULATED_DEVICES;
        return *count ? cudaSuccess : cudaErrorNoDevice;
    });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int index) {
    return runtime_call(__func__, [&] {
        if (!is_device(index)) return cudaErrorInvalidDevice;
        *properties = properties_of(index);
        return cudaSuccess;
    });
}

cudaError_t cudaGetDevice(int *index) {
    return runtime_call(__func__, [&] {
        *index = current_device();
        return cudaSuccess;
    });
}

cudaError_t cudaSetDevice(int index) {
    return runtime_call(__func__, [&] {
        if (!is_device(index)) return cudaErrorInvalidDevice;
        current_context = &contexts[index];
        use_context();
        return cudaSuccess;
    });
}
