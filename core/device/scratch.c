#include "core/device/scratch.h"

#include <pthread.h>

#include "common/private_api.h"
#include "common/status.h"
#include "core/device/memory.h"

enum { SMALLEST_BUFFER_BYTES = 4096 };

/* One buffer, as an entry in its device's list. Entries are pushed with a compare-and-swap, and are
 * removed only when the device closes. */
struct cached_scratch {
    cached_scratch *next;
    void *stream;
    pthread_t thread;
    void *handle;
    int64_t bytes;
    atomic_bool borrowed;
};

/* Marks an idle entry that can serve this call as borrowed. Returns NULL if there is none. */
static cached_scratch *claim(rms_device *device, int64_t bytes, void *stream) {
    for (cached_scratch *entry = device->scratch; entry; entry = entry->next) {
        const bool serves = device_is_host(device) ||
                            (entry->stream == stream &&
                             pthread_equal(entry->thread, pthread_self()) && entry->bytes >= bytes);
        if (serves && !entry->borrowed &&
            !atomic_exchange_explicit(&entry->borrowed, true, memory_order_acquire))
            return entry;
    }
    return NULL;
}

static rms_status add_entry(rms_device *device, int64_t bytes, void *stream,
                            cached_scratch **added) {
    cached_scratch *entry = rms_allocate(1, sizeof *entry);
    if (!entry) return RMS_ERROR_MEMORY;
    *entry = (cached_scratch){.stream = stream,
                              .thread = pthread_self(),
                              .bytes = SMALLEST_BUFFER_BYTES,
                              .borrowed = true};
    while (entry->bytes < bytes) entry->bytes *= 2;
    const rms_status status = memory_allocate(device, entry->bytes, &entry->handle);
    if (status != RMS_OK) {
        rms_free(entry);
        return status;
    }
    entry->next = device->scratch;
    while (!atomic_compare_exchange_weak(&device->scratch, &entry->next, entry)) continue;
    *added = entry;
    return RMS_OK;
}

/* Replaces a borrowed entry's buffer with a larger one. Only a host entry can need that. If this
 * fails, it gives the entry back to the cache. */
static rms_status grow(rms_device *device, cached_scratch *entry, int64_t bytes) {
    void *larger;
    const rms_status status = memory_allocate(device, bytes, &larger);
    if (status != RMS_OK) {
        scratch_return(entry);
        return status;
    }
    memory_free(device, entry->handle);
    entry->handle = larger;
    entry->bytes = bytes;
    return RMS_OK;
}

rms_status scratch_borrow(rms_device *device, int64_t bytes, void *stream,
                          cached_scratch **borrowed, rms_buffer *buffer) {
    cached_scratch *entry = claim(device, bytes, stream);
    if (!entry) TRY(add_entry(device, bytes, stream, &entry));
    if (entry->bytes < bytes) TRY(grow(device, entry, bytes));
    *borrowed = entry;
    *buffer = (rms_buffer){entry->handle, 0};
    return RMS_OK;
}

void scratch_return(cached_scratch *borrowed) {
    atomic_store_explicit(&borrowed->borrowed, false, memory_order_release);
}

void scratch_free_all(rms_device *device) {
    for (cached_scratch *entry = device->scratch, *next; entry; entry = next) {
        next = entry->next;
        memory_free(device, entry->handle);
        rms_free(entry);
    }
}
