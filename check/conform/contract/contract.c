/* The list of the contract's cases. */
#include "check/conform/contract/contract.h"

enum { ON_STREAMS = ON_A_DEVICE | WITH_HOLDS, PINS = WITH_SAME_BITS | SLOW };

const contract_case contract_cases[] = {
    {"allocate, upload and download", test_transfers, 0, ON_A_DEVICE},
    {"copy and fill, rank 1", test_copies, 1, ON_A_DEVICE},
    {"copy and fill, rank 2", test_copies, 2, ON_A_DEVICE},
    {"copy and fill, rank 3", test_copies, 3, ON_A_DEVICE},
    {"copy and fill, rank 4", test_copies, 4, ON_A_DEVICE},
    {"copy and fill, rank 5", test_copies, 5, ON_A_DEVICE},
    {"copy and fill, rank 6", test_copies, 6, ON_A_DEVICE},
    {"copy and fill, rank 7", test_copies, 7, ON_A_DEVICE},
    {"copy and fill, rank 8", test_copies, 8, ON_A_DEVICE},
    {"forward, past 2^32 bytes", test_far_offsets, RMS_FORWARD, ON_A_DEVICE | SLOW},
    {"backward, past 2^32 bytes", test_far_offsets, RMS_BACKWARD, ON_A_DEVICE | SLOW},
    {"forward, on a held stream", test_queuing, QUEUED_FORWARD, ON_STREAMS},
    {"backward, on a held stream", test_queuing, QUEUED_BACKWARD, ON_STREAMS},
    {"forward without affine, on a held stream", test_queuing, WITHOUT_WEIGHT, ON_STREAMS},
    {"backward without affine, on a held stream", test_queuing, QUEUED_BACKWARD | WITHOUT_WEIGHT,
     ON_STREAMS},
    {"copy, on a held stream", test_queuing, QUEUED_COPY, ON_STREAMS},
    {"fill, on a held stream", test_queuing, QUEUED_FILL, ON_STREAMS},
    {"forward, beside the held default stream", test_own_stream, 3, ON_STREAMS},
    {"upload, on a held stream", test_upload_order, 0, ON_STREAMS},
    {"download, on a held stream", test_download_order, 0, ON_STREAMS},
    {"synchronize, on a held stream", test_synchronize, false, ON_STREAMS},
    {"synchronize, on the held default stream", test_synchronize, true, ON_STREAMS},
    {"free, on a held stream", test_early_free, 0, ON_STREAMS},
    {"two devices, one of them held", test_own_queues, 0, ON_STREAMS | BESIDE_ANOTHER},
    {"two devices, many threads", test_threads, true, BESIDE_ANOTHER},
    {"many threads", test_threads, false, 0},
    {"forward, many times", test_leaks, RMS_FORWARD, 0},
    {"backward, many times", test_leaks, RMS_BACKWARD, 0},
    {"dweight's cap, rows 2100, width 4112, groups 16", test_cap_of_groups, 16, PINS},
    /* Just over the most rows whose blocks have 8: at the first width whose cap is under 8192, at a
     * power of two, and where the cap has reached its floor. */
    {"dweight's cap, rows 33600, width 257", test_dweight_cap, 257, PINS},
    {"dweight's cap, rows 4200, width 4096", test_dweight_cap, 4096, PINS},
    {"dweight's cap, rows 2100, width 8200", test_dweight_cap, 8200, PINS},
};
const int32_t contract_case_count = LENGTH(contract_cases);
