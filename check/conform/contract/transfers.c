#include "check/conform/contract/transfers.h"

#include <inttypes.h>

#include "check/compare/hash.h"
#include "common/scoped.h"
#include "common/status.h"

enum { BUFFER_BYTES = 1024, PARTIAL_TRANSFERS = 23 };

static rms_status check_allocation(test_subject *subject, int64_t bytes) {
    rms_error error = {""};
    void *handle = NULL;
    TRY(slot_status(subject->slots->allocate(subject->state, bytes, &handle, &error), &error));
    const bool is_aligned =
        subject->slots->opaque_handles || (uintptr_t)handle % RMS_SCRATCH_ALIGNMENT == 0;
    if (!handle || !is_aligned) {
        set_fault(&subject->fault, FAULT_WRONG_USE_OF_MEMORY,
                  "allocate gave %p for %" PRId64
                  " bytes, which is NULL or not aligned to %d bytes",
                  handle, bytes, (int)RMS_SCRATCH_ALIGNMENT);
    }
    subject->slots->free(subject->state, handle);
    return RMS_OK;
}

/* Uploads new bytes to a range of the buffer, and downloads them again. `expected` is kept equal to
 * what all of the buffer should hold. */
static rms_status check_round_trip(test_subject *subject, const rms_tensor *buffer, int64_t start,
                                   int64_t bytes, uint8_t expected[BUFFER_BYTES]) {
    enum { UNTOUCHED = 0x55 };
    uint8_t host[BUFFER_BYTES + 1] = {0};
    for (int64_t i = 0; i < bytes; i++)
        expected[start + i] = host[i] = (uint8_t)mix_bits((uint64_t)(start * BUFFER_BYTES + i));
    rms_buffer range = rms_tensor_buffer(buffer);
    range.offset += start;

    const rms_backend *slots = subject->slots;
    rms_error error = {""};
    TRY(slot_status(slots->upload(subject->state, range, host, bytes, NULL, &error), &error));
    /* An upload must be done with the host's memory when it returns. */
    memset(host, UNTOUCHED, sizeof host);
    TRY(slot_status(slots->download(subject->state, host, range, bytes, NULL, &error), &error));
    const bool came_back = memcmp(host, expected + start, (size_t)bytes) == 0;
    const bool stopped_at_end = host[bytes] == UNTOUCHED;

    TRY(rms_tensor_read(buffer, host, RMS_F32, rms_tensor_count(buffer), NULL));
    if (came_back && stopped_at_end && memcmp(host, expected, BUFFER_BYTES) == 0) return RMS_OK;
    set_fault(&subject->fault, FAULT_WRONG_USE_OF_MEMORY,
              "an upload and a download of %" PRId64 " bytes at offset %" PRId64 " %s", bytes,
              start, came_back ? "also changed other bytes" : "did not give those bytes back");
    return RMS_OK;
}

rms_status check_transfers(test_subject *subject, const contract_settings *settings) {
    (void)settings;
    for (int64_t bytes = 1; bytes < BUFFER_BYTES; bytes *= 3) TRY(check_allocation(subject, bytes));

    SCOPED(rms_tensor) *buffer = NULL;
    uint8_t expected[BUFFER_BYTES];
    TRY(rms_tensor_empty(subject->device, RMS_F32, RMS_SHAPE(BUFFER_BYTES / sizeof(float)),
                         &buffer));
    TRY(check_round_trip(subject, buffer, 0, BUFFER_BYTES, expected));
    /* These ranges grow, and are aligned only to the smallest element that the device can hold. */
    const int64_t unit = rms_dtype_size(narrowest_dtype(subject)) == 2 ? 2 : 4;
    for (int64_t i = 1; i <= PARTIAL_TRANSFERS; i++)
        TRY(check_round_trip(subject, buffer, 3 * i * unit, (1 + i * i / 4) * unit, expected));
    return RMS_OK;
}
