/* The cpu backend: SIMD kernels on OpenMP threads. This file is its vtable.
 *
 * A call goes on to run.c. That has plan/ plan it, and then has pipeline/ take its tiles through
 * the stages of kernels/, on this thread or through threads/. docs/internals/architecture.md has
 * the picture.
 */
#include <rmsnorm/plugin.h>

#include "device.h"
#include "plan/plan.h"
#include "run.h"
#include "threads/team.h"

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)index;
    static cpu_device device; /* there is one device, and the core never has it open twice */
    const rms_status status = detect_device(&device, error);
    if (status != RMS_OK) return status;
    *state = &device;
    info->features = RMS_FEATURE_F32 | RMS_FEATURE_F16 | RMS_FEATURE_BF16 | RMS_FEATURE_F64 |
                     RMS_FEATURE_MIXED_DTYPES | RMS_FEATURE_EARLY_ROUNDING |
                     RMS_FEATURE_WEIGHT_OFFSET | RMS_FEATURE_RESIDUAL | RMS_FEATURE_GATE |
                     RMS_FEATURE_GROUPS | RMS_FEATURE_CHANNELS_FIRST | RMS_FEATURE_BIAS |
                     RMS_FEATURE_L2 | RMS_FEATURE_FACTOR | RMS_FEATURE_ACTIVATION |
                     RMS_FEATURE_MODULATION | RMS_FEATURE_EXACT_SUM;
    info->promises = RMS_PROMISE_ACCURATE | RMS_PROMISE_FULL_RANGE | RMS_PROMISE_SAME_BITS;
    const int threads = team_size();
    (void)snprintf(info->description, sizeof info->description, "%s, %d thread%s",
                   device.instruction_set, threads, threads == 1 ? "" : "s");
    return RMS_OK;
}

/* This serves four slots, since the call itself says its direction and whether it has a weight. */
static rms_status run(void *state, const rms_call *call, rms_error *error) {
    (void)error;
    run_call(state, call);
    return RMS_OK;
}

static int64_t scratch_size(void *state, const rms_call *call) {
    return scratch_bytes_for_call(state, call);
}

static bool takes_channels_first(void *state, const rms_call *call) {
    (void)state;
    return suits_channels_first(call);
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
        .rounds_dweight = true,
        .takes_channels_first = takes_channels_first,
    };
    /* An older host's rms_call lacks fields that this backend reads. */
    return host_abi_version >= RMS_ABI_VERSION ? &backend : NULL;
}
