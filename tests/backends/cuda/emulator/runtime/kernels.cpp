/* CUDA's functions for loading and launching kernels. They enforce every limit of a launch. */
#include <stdio.h>
#include <stdlib.h>

#include <map>
#include <set>
#include <string>
#include <vector>

#include "controls.h"
#include "gpu/scheduler.h"
#include "runtime/calls.h"
#include "runtime/queues.h"

using namespace emulator;

namespace {

/* What a launch of one kernel may ask for. These are CUDA's defaults, which cudaFuncSetAttribute
 * raises. */
struct Allowance {
    size_t shared_bytes = 48 << 10;
    unsigned cluster_blocks = PORTABLE_CLUSTER_BLOCKS;
};

Allowance &allowance_of(const void *function) {
    static std::map<const void *, Allowance> by_device[EMULATED_DEVICES];
    return by_device[current_device()][function];
}

std::vector<const kernel *> added_kernels;

const kernel *find_kernel(const void *function) {
    for (const kernel *entry : added_kernels) {
        if (kernel_address(entry) == function) return entry;
    }
    for (const kernel *list : {KERNEL_LISTS}) {
        for (const kernel *entry = list; entry->name; entry++) {
            if (kernel_address(entry) == function) return entry;
        }
    }
    return nullptr;
}

/* Appends a line to RMSNORM_EMULATED_TRACE, the first time that the event happens to the kernel. */
void trace(const char *event, const kernel *entry) {
    static std::set<std::string> written;
    const char *path = getenv("RMSNORM_EMULATED_TRACE");
    if (!path) return;
    const std::string line = std::string(event) + " " + entry->name + "\n";
    if (!written.insert(line).second) return;
    FILE *file = fopen(path, "a");
    if (!file) return;
    (void)fputs(line.c_str(), file);
    (void)fclose(file);
}

/* Whether the device runs code for sm_90, which brings clusters and early starts. */
bool runs_hopper_code() {
    return properties_of(current_device()).clusterLaunch && !has_flaw("old-ptx");
}

bool has_clusters() { return runs_hopper_code() && !has_flaw("no-cluster-query"); }

bool is_from_1_to(unsigned most, unsigned value) { return value >= 1 && value <= most; }

bool is_within_limits(const Launch &work, Allowance allowed) {
    const int *max_grid = properties_of(work.device).maxGridSize;
    const bool grid_fits = is_from_1_to(max_grid[0], work.grid.x) &&
                           is_from_1_to(max_grid[1], work.grid.y) &&
                           is_from_1_to(max_grid[2], work.grid.z);
    /* Whole warps and flat blocks are the emulator's own limits. The planner keeps to them. */
    const bool block_fits = is_from_1_to(work.entry->max_threads, work.block_threads()) &&
                            work.block_threads() % WARP_SIZE == 0 && work.block.z == 1 &&
                            work.shared_bytes <= allowed.shared_bytes;
    const bool cluster_fits =
        is_from_1_to(has_clusters() ? allowed.cluster_blocks : 1, work.cluster_blocks) &&
        work.grid.x % work.cluster_blocks == 0;
    return grid_fits && block_fits && cluster_fits && (runs_hopper_code() || !work.starts_early);
}

Launch launch_of(const cudaLaunchConfig_t &config, const void *function, void **arguments) {
    Launch work = {};
    work.entry = find_kernel(function);
    work.params = *static_cast<kernel_params *>(arguments[0]);
    work.grid = config.gridDim;
    work.block = config.blockDim;
    work.shared_bytes = config.dynamicSmemBytes;
    work.cluster_blocks = 1;
    work.device = current_device();
    for (unsigned i = 0; i < config.numAttrs; i++) {
        const cudaLaunchAttribute &attribute = config.attrs[i];
        if (attribute.id == cudaLaunchAttributeClusterDimension)
            work.cluster_blocks = attribute.val.clusterDim.x;
        if (attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization)
            work.starts_early = attribute.val.programmaticStreamSerializationAllowed;
    }
    return work;
}

} // namespace

void emulator_add_kernel(const kernel *entry) { added_kernels.push_back(entry); }

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *attributes, const void *function) {
    return device_call(__func__, [&] {
        if (has_flaw("no-code")) return cudaErrorNoKernelImageForDevice;
        trace("loaded", find_kernel(function));
        attributes->ptxVersion = runs_hopper_code() ? 90 : 75;
        return cudaSuccess;
    });
}

cudaError_t cudaFuncSetAttribute(const void *function, cudaFuncAttribute attribute, int value) {
    /* This use has a name of its own, since the backend must survive its failure. */
    if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) {
        return device_call("NonPortableClusterSizeAllowed", [&] {
            allowance_of(function).cluster_blocks =
                value ? MAX_CLUSTER_BLOCKS : PORTABLE_CLUSTER_BLOCKS;
            return runs_hopper_code() ? cudaSuccess : cudaErrorInvalidValue;
        });
    }
    return device_call(__func__, [&] {
        const auto bytes = static_cast<size_t>(value);
        if (bytes > properties_of(current_device()).sharedMemPerBlockOptin)
            return cudaErrorInvalidValue;
        allowance_of(function).shared_bytes = bytes;
        return cudaSuccess;
    });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int *size, const void *function,
                                                 const cudaLaunchConfig_t *) {
    return device_call(__func__, [&] {
        *size = static_cast<int>(allowance_of(function).cluster_blocks);
        return has_clusters() ? cudaSuccess : cudaErrorInvalidValue;
    });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *function,
                                void **arguments) {
    return stream_call(__func__, config->stream, [&](emulated_stream &stream) {
        const Launch work = launch_of(*config, function, arguments);
        if (!work.entry || !is_within_limits(work, allowance_of(function)))
            return cudaErrorInvalidValue;
        count_call(work.entry->name);
        trace("launched", work.entry);
        return enqueue(stream, [work] { return run_grid(work); });
    });
}
