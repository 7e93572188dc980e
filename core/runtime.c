#include "core/runtime.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/mman.h>

#define HUGE_PAGE ((size_t)2 << 20)

static _Thread_local char last_error[MESSAGE_CAPACITY];

const char *rms_version(void) { return RMS_VERSION; }

const char *rms_last_error(void) { return last_error; }

rms_status rms_set_error(rms_status status, const char *format, ...) {
    char message[MESSAGE_CAPACITY]; /* an argument may be last_error itself */
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    memcpy(last_error, message, strlen(message) + 1);
    return status;
}

const char *rms_status_name(rms_status status) {
    switch (status) {
    case RMS_OK: return "success";
    case RMS_ERROR_ARGUMENT: return "invalid argument";
    case RMS_ERROR_UNSUPPORTED: return "unsupported";
    case RMS_ERROR_UNAVAILABLE: return "unavailable";
    case RMS_ERROR_NOT_FOUND: return "not found";
    case RMS_ERROR_MEMORY: return "out of memory";
    case RMS_ERROR_DEVICE: return "device failure";
    case RMS_ERROR_IO: return "input or output failure";
    case RMS_ERROR_FORMAT: return "bad format";
    }
    return "unknown";
}

#define NAMES_OF(dtype, name, long_name, ...) {dtype, name, long_name},
static const struct {
    rms_dtype dtype;
    const char *name, *long_name;
} dtypes[] = {RMS_DTYPES(NAMES_OF){RMS_DTYPE_NONE, NULL, NULL}};

const char *rms_dtype_name(rms_dtype dtype) {
    return dtype == RMS_DTYPE_NONE ? "none" : rms_feature_name(rms_dtype_feature(dtype));
}

rms_dtype rms_dtype_named(const char *name) {
    int i = 0;
    if (!name) return RMS_DTYPE_NONE;
    while (dtypes[i].dtype && strcasecmp(name, dtypes[i].name) != 0 &&
           strcasecmp(name, dtypes[i].long_name) != 0)
        i++;
    return dtypes[i].dtype;
}

const char *rms_feature_name(uint64_t feature) {
    static const char *const names[] = {RMS_FEATURE_NAMES};
    for (size_t bit = 0; bit < sizeof names / sizeof *names; bit++)
        if (feature == UINT64_C(1) << bit) return names[bit];
    return "unknown";
}

rms_status check_dtype(rms_dtype dtype) {
    if (rms_dtype_feature(dtype)) return RMS_OK;
    return FAIL(RMS_ERROR_ARGUMENT, "dtype %#x is not f32, f16, bf16 or f64", (unsigned)dtype);
}

rms_status refuse_newer(const char *type) {
    return FAIL(RMS_ERROR_UNSUPPORTED, "%s uses an option that rmsnorm %s does not have", type,
                RMS_VERSION);
}

rms_status rms_struct_read(const char *type, size_t first_size, const void *given,
                           size_t given_size, void *current, size_t current_size) {
    if (given_size < first_size || given_size > 4096)
        return FAIL(RMS_ERROR_ARGUMENT, "%s.size is %zu, but sizeof(%s) is %zu", type, given_size,
                    type, current_size);
    for (size_t i = current_size; i < given_size; i++)
        if (((const char *)given)[i]) return refuse_newer(type);
    memset(current, 0, current_size);
    memcpy(current, given, given_size < current_size ? given_size : current_size);
    return RMS_OK;
}

/* Huge pages spare a large tensor a TLB miss, and a pause in prefetching, every 4 KiB. */
static void *default_allocate(size_t bytes, size_t alignment) {
    const bool large = bytes >= HUGE_PAGE;
    void *memory = NULL;
    if (posix_memalign(&memory, large ? HUGE_PAGE : alignment, bytes) != 0) return NULL;
    if (large) (void)madvise(memory, bytes - bytes % HUGE_PAGE, MADV_HUGEPAGE);
    return memory;
}

static rms_allocator host_allocator = {default_allocate, free};

void rms_set_allocator(const rms_allocator *allocator) {
    host_allocator = allocator ? *allocator : (rms_allocator){default_allocate, free};
}

void *host_allocate(size_t bytes, size_t alignment) {
    void *memory = host_allocator.allocate(bytes ? bytes : 1, alignment);
    if (!memory) rms_set_error(RMS_ERROR_MEMORY, "out of host memory for %zu bytes", bytes);
    return memory;
}

void *rms_allocate(size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) {
        rms_set_error(RMS_ERROR_MEMORY, "out of host memory for %zu × %zu bytes", count, size);
        return NULL;
    }
    void *memory = host_allocate(bytes, alignof(max_align_t));
    return memory ? memset(memory, 0, bytes) : NULL;
}

void rms_free(void *memory) {
    if (memory) host_allocator.free(memory);
}

void append(char *text, size_t capacity, const char *format, ...) {
    const size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + length, capacity - length, format, arguments);
    va_end(arguments);
}

char *join_names(const char *prefix, const char *name) {
    if (!prefix) prefix = "";
    const size_t length = strlen(prefix), capacity = length + strlen(name) + 2;
    const char *dot = length > 0 && prefix[length - 1] != '.' ? "." : "";
    char *joined = rms_allocate(capacity, 1);
    if (joined) append(joined, capacity, "%s%s%s", prefix, dot, name);
    return joined;
}
