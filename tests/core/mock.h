/* Two device backends of two devices each, over the reference backend's arithmetic.
 *
 * "mock" has opaque handles: 1, 2, 3 and so on. "flat" has addresses, as CUDA does. Neither kind
 * points at anything, and each access is checked against its buffer. They have no without_affine
 * slots, and only "flat" has fill. Every slot that can fail obeys FAULT_BACKEND. */
#ifndef TESTS_MOCK_H
#define TESTS_MOCK_H

#include <rmsnorm/plugin.h>
#include <stdatomic.h>

typedef struct mock_state {
    uint64_t features;      /* what the next open declares */
    int64_t extra_scratch;  /* added to what scratch_size asks for */
    void (*on_open)(void);  /* runs inside the open slot */
    void (*on_close)(void); /* and inside close */
    atomic_long opens, open_devices, live_buffers;
    atomic_long allocations, transfers, copies, launches, synchronizations;
    atomic_long on_default_stream; /* of those transfers, copies, launches and synchronizations */
    atomic_long violations;        /* of the ABI, by the core */
} mock_state;

extern mock_state mock;

/* This thread's latest forward or backward. Of its operands, only x and the weight are kept. */
typedef struct mock_launch {
    rms_call call;
    rms_operand x, weight;
} mock_launch;

extern _Thread_local mock_launch mock_latest;

const rms_backend *mock_entry(uint32_t host_abi_version);
const rms_backend *flat_entry(uint32_t host_abi_version);
const rms_backend *reference_entry(uint32_t host_abi_version);

#endif
