#include "check/conform/contract/contract.h"

#include "check/conform/contract/copies.h"
#include "check/conform/contract/dweight_blocks.h"
#include "check/conform/contract/far_offsets.h"
#include "check/conform/contract/leaks.h"
#include "check/conform/contract/streams.h"
#include "check/conform/contract/threads.h"
#include "check/conform/contract/transfers.h"
#include "check/length.h"

/* clang-format off */
const contract_case contract_cases[] = {
    {"allocate, upload and download", check_transfers, .needs_device_memory = true},
    {"copy and fill, rank 1", check_copies, {.rank = 1}, .needs_device_memory = true},
    {"copy and fill, rank 2", check_copies, {.rank = 2}, .needs_device_memory = true},
    {"copy and fill, rank 3", check_copies, {.rank = 3}, .needs_device_memory = true},
    {"copy and fill, rank 4", check_copies, {.rank = 4}, .needs_device_memory = true},
    {"copy and fill, rank 5", check_copies, {.rank = 5}, .needs_device_memory = true},
    {"copy and fill, rank 6", check_copies, {.rank = 6}, .needs_device_memory = true},
    {"copy and fill, rank 7", check_copies, {.rank = 7}, .needs_device_memory = true},
    {"copy and fill, rank 8", check_copies, {.rank = 8}, .needs_device_memory = true},
    {"forward, past 2^32 bytes", check_far_offsets,
        {.direction = RMS_FORWARD}, .needs_device_memory = true, .is_slow = true},
    {"backward, past 2^32 bytes", check_far_offsets,
        {.direction = RMS_BACKWARD}, .needs_device_memory = true, .is_slow = true},

    {"forward, on a held stream", check_queuing,
        {.direction = RMS_FORWARD}, .holds_a_stream = true},
    {"backward, on a held stream", check_queuing,
        {.direction = RMS_BACKWARD}, .holds_a_stream = true},
    {"forward without affine, on a held stream", check_queuing,
        {.direction = RMS_FORWARD, .without_affine = true}, .holds_a_stream = true},
    {"backward without affine, on a held stream", check_queuing,
        {.direction = RMS_BACKWARD, .without_affine = true}, .holds_a_stream = true},
    {"copy, on a held stream", check_queuing,
        {.work = QUEUE_COPY}, .holds_a_stream = true},
    {"fill, on a held stream", check_queuing,
        {.work = QUEUE_FILL}, .holds_a_stream = true},
    {"forward, beside the held default stream", check_own_stream,
        {.direction = RMS_FORWARD}, .holds_a_stream = true},
    {"upload, on a held stream", check_upload_order,
        {.work = QUEUE_COPY}, .holds_a_stream = true},
    {"download, on a held stream", check_download_order,
        {.work = QUEUE_COPY}, .holds_a_stream = true},
    {"synchronize, on a held stream", check_synchronize,
        {.work = QUEUE_COPY}, .holds_a_stream = true},
    {"synchronize, on the held default stream", check_synchronize,
        {.work = QUEUE_COPY, .on_default_stream = true}, .holds_a_stream = true},
    {"free, on a held stream", check_early_free,
        {.direction = RMS_FORWARD}, .holds_a_stream = true},
    {"two devices, one of them held", check_separate_queues,
        {.direction = RMS_FORWARD, .on_two_devices = true}, .holds_a_stream = true},

    {"two devices, many threads", check_threads, .settings.on_two_devices = true},
    {"many threads", check_threads, .settings.on_two_devices = false},
    {"forward, many times", check_leaks, .settings.direction = RMS_FORWARD},
    {"backward, many times", check_leaks, .settings.direction = RMS_BACKWARD},

    /* The cap follows the width of a group. That of the whole row would give larger blocks here. */
    {"dweight's cap, rows 2100, width 4112, groups 16", check_dweight_blocks,
        {.direction = RMS_BACKWARD, .rows = 2100, .width = 4112, .groups = 16}, .is_slow = true},
    /* Each of these has just too many rows for blocks of 8. They are at the first width whose cap
     * is under 8192, at a power of two, and where the cap has reached its floor. */
    {"dweight's cap, rows 33600, width 257", check_dweight_blocks,
        {.direction = RMS_BACKWARD, .rows = 33600, .width = 257}, .is_slow = true},
    {"dweight's cap, rows 4200, width 4096", check_dweight_blocks,
        {.direction = RMS_BACKWARD, .rows = 4200, .width = 4096}, .is_slow = true},
    {"dweight's cap, rows 2100, width 8200", check_dweight_blocks,
        {.direction = RMS_BACKWARD, .rows = 2100, .width = 8200}, .is_slow = true},
};
/* clang-format on */

const int32_t contract_case_count = LENGTH(contract_cases);

bool contract_applies(const contract_case *contract, const test_subject *subject) {
    if (contract->settings.on_two_devices && !subject->other) return false;
    if (contract->settings.direction == RMS_BACKWARD && !subject->has_backward) return false;
    return !subject->is_host || !(contract->needs_device_memory || contract->holds_a_stream);
}

bool can_hold_streams(const test_subject *subject) {
    return subject->slots->create_stream && subject->slots->hold_stream;
}
