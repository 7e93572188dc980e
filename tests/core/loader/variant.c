/* One small plugin, built many ways. Its forward writes MARK to y[0], to show who ran. */
#include <rmsnorm/plugin.h>

#ifndef PRIORITY
#define PRIORITY 0
#endif
#ifndef MARK
#define MARK 1
#endif

static const enum {
    sound,
    declines,
    other_major,
    shorter,
    longer,
    too_short,
    null_slot,
    device_without_memory,
    cannot_open,
    no_device,
    no_dtype,
    forward_only,
} variant = VARIANT;

#ifdef DEPENDENCY
int dependency(void);
#else
static int dependency(void) { return 0; }
#endif

static rms_status open_device(int32_t index, rms_device_info *info, void **state,
                              rms_error *error) {
    (void)state;
    if (variant == cannot_open) return rms_fail(error, RMS_ERROR_UNAVAILABLE, "driver too old");
    info->features = variant == no_dtype ? RMS_FEATURE_RESIDUAL : RMS_FEATURE_F32;
    (void)snprintf(info->description, sizeof info->description, "device %d", index + dependency());
    return RMS_OK;
}

static rms_status compute(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)error;
    *(float *)rms_row(call, call->y, 0) = MARK;
    return RMS_OK;
}

static rms_status count_devices(int32_t *count, rms_error *error) {
    if (variant == no_device) return rms_fail(error, RMS_ERROR_UNAVAILABLE, "no card plugged in");
    *count = 2;
    return RMS_OK;
}

static rms_status past_the_end(void *state, const rms_call *call, rms_error *error) {
    (void)state, (void)call;
    return rms_fail(error, RMS_ERROR_DEVICE, "the core used a slot past the vtable's size");
}

const rms_backend *rms_plugin_entry(uint32_t host_abi_version) {
    static struct {
        rms_backend known;
        const void *future[4];
    } table = {
        {.size = sizeof(rms_backend),
         .abi_version = RMS_ABI_VERSION,
         .name = NAME,
         .priority = PRIORITY,
         .memory = RMS_MEMORY_HOST,
         .open = open_device,
         .forward = compute,
         .backward = compute,
         .device_count = count_devices},
        {"a", "later", "version's", "slots"},
    };
    rms_backend *backend = &table.known;
    switch (variant) {
    case other_major: backend->abi_version = (RMS_ABI_MAJOR + 1) << 16; break;
    case shorter:
        backend->size = offsetof(rms_backend, forward_without_affine);
        backend->forward_without_affine = past_the_end;
        break;
    case longer:
        backend->size = sizeof table;
        backend->abi_version = RMS_ABI_VERSION + 7;
        break;
    case too_short: backend->size = offsetof(rms_backend, forward); break;
    case forward_only: backend->backward = NULL; break;
    case null_slot: backend->forward = NULL; break;
    case device_without_memory: backend->memory = RMS_MEMORY_OTHER; break;
    default: break;
    }
    return variant == declines || host_abi_version != RMS_ABI_VERSION ? NULL : backend;
}
