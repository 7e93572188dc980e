/* The tests' device, over the reference backend's arithmetic. It has two of them, and three kinds
 * of handle.
 *
 * "mock" has opaque handles: 1, 2, 3 and so on. "flat" has addresses, as CUDA does. Neither kind
 * points at anything, and each access is checked against its buffer. "pretend" calls host memory
 * CUDA's. They have no without_affine slots, and "mock" has no fill. */
#ifndef TESTS_MOCK_H
#define TESTS_MOCK_H

#include <rmsnorm/plugin.h>
#include <stdatomic.h>

typedef struct mock_state {
    uint64_t features;      /* what the next open declares */
    bool (*fails)(void);    /* is asked in every slot that can fail */
    int64_t extra_scratch;  /* added to what scratch_size asks for */
    void (*on_open)(void);  /* runs inside the open slot */
    void (*on_close)(void); /* and inside close */
    atomic_long opens, open_devices, live_buffers;
    atomic_long allocations, transfers, copies, launches, synchronizations;
    atomic_long on_default_stream; /* of those transfers, copies, launches and synchronizations */
    atomic_long violations;        /* of the ABI, by the core */
} mock_state;

#define MOCK_FEATURES (2 * RMS_FEATURE_RESIDUAL - 1) /* at first */
extern mock_state mock;

/* This thread's latest forward or backward. Of its operands, only x and the weight are kept. */
typedef struct mock_launch {
    rms_call call;
    rms_operand x, weight;
} mock_launch;

extern _Thread_local mock_launch mock_latest;

const rms_backend *mock_entry(uint32_t host_abi_version);
const rms_backend *flat_entry(uint32_t host_abi_version);
const rms_backend *pretend_entry(uint32_t host_abi_version);
const rms_backend *reference_entry(uint32_t host_abi_version);

#endif
