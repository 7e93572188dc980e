/* The cpu backend's vtable. A call goes on to schedule.c, and from there to kernels.c. */
#include "device.h"

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index;
    static machine host; /* there is one device, and it is never open twice */
    const rms_status status = machine_inspect(&host, error);
    if (status != RMS_OK) return status;
    *state = &host;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 | RMS_FEATURE_F64 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_EARLY_ROUNDING |
                     RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL | RMS_FEATURE_GATE |
                     RMS_FEATURE_GROUPS;
    info->promises = RMS_PROMISE_ACCURATE | RMS_PROMISE_FULL_RANGE | RMS_PROMISE_SAME_BITS;
    const int threads = team_size();
    (void)snprintf(info->description, sizeof info->description, "%s, %d thread%s",
                   host.instruction_set, threads, threads == 1 ? "" : "s");
    return RMS_OK;
}

/* The call says which direction, and whether there is a weight. */
static rms_status run(void *state, const rms_call *call, rms_error *error) {
    (void)error;
    schedule_run(state, call);
    return RMS_OK;
}

static int64_t scratch_size(void *state, const rms_call *call) {
    return schedule_scratch_size(state, call);
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static const rms_backend backend = {
        .size = sizeof backend,
        .abi_version = RMS_ABI_VERSION,
        .name = "cpu",
        .description = "SIMD kernels on OpenMP threads",
        .priority = 100,
        .memory = RMS_MEMORY_HOST,
        .open = open_device,
        .forward = run,
        .backward = run,
        .forward_without_affine = run,
        .backward_without_affine = run,
        .scratch_size = scratch_size,
        .takes_pieces = true,
    };
    return host_abi_version >= RMS_ABI_VERSION ? &backend : NULL;
}
