/* The emulated GPU: its memory, and its threads as fibers. One launch runs at a time. */
#ifndef EMULATOR_MACHINE_H
#define EMULATOR_MACHINE_H

#include <cuda_runtime_api.h>

#include "job.h"

namespace emulator {

/* A device address is a number that no host mapping can have: a tag, an allocation, an offset. */
constexpr uintptr_t address_tag = uintptr_t{1} << 55;
constexpr int allocation_shift = 40, allocation_count = 1 << 15;
constexpr unsigned char poison = 0xff; /* a NaN in every dtype */
/* Where an asynchronous copy is on its way. It is an ordinary number, since a kernel that reads a
 * NaN takes its row for an unusual one, reads it again, and may find it right by then. */
constexpr unsigned char not_landed = 0x3c;

struct Allocation {
    uintptr_t address;
    size_t size; /* 0 once freed */
    char *bytes;
    int device;
};

extern Allocation allocations[allocation_count];

void *allocate(size_t size, int device);
bool release(void *address);

/* The host bytes behind a span of one device's memory, or null. */
inline char *translate(const void *address, size_t size, int device) {
    const auto number = reinterpret_cast<uintptr_t>(address);
    const Allocation &owner = allocations[(number >> allocation_shift) % allocation_count];
    const uintptr_t offset = number - owner.address;
    const bool inside = offset < owner.size && size <= owner.size - offset;
    return inside && owner.device == device ? owner.bytes + offset : nullptr;
}

struct Launch {
    const kernel *entry;
    kernel_job job;
    dim3 grid, block;
    size_t shared_bytes;
    unsigned cluster;
    bool early_start;
    int device;

    unsigned threads() const { return block.x * block.y; }
};

/* Returns null, or what the kernel did wrong. */
const char *run(const Launch &work);

/* The rest is for a running kernel, through hardware.cuh. */

enum class Wait { nothing, shuffle, vote, team, block, cluster, mbarrier, end };

struct Block {
    dim3 index;
    char *shared;
};

struct Thread {
    void *stack_pointer;
    Thread *next; /* of its warp, or the scheduler */
    dim3 index;
    Block *block;
    Wait wait;
    unsigned detail; /* which a warp must agree on */
    bool vote, verdict;
    bool early;                 /* the kernel ahead of it may still be running */
    unsigned arrivals, awaited; /* halves of the cluster's barrier that it has passed */
    unsigned turn;
    char outbox[2][32];
};

extern const Launch *launch;
extern Thread *current;

void yield(Wait wait, unsigned detail);
/* Ends the launch, and never comes back. */
RMS_PRINTF(1) void fault(const char *format, ...);

void copy_async(void *shared, const void *bytes, size_t size);
void wait_for_async_copies();

void cluster_arrive();
void cluster_wait();

void mbarrier_init(uint64_t *mbarrier);
void mbarrier_expect(uint64_t *mbarrier, int bytes);
void store_to_block(int rank, void *place, const void *value, int size, uint64_t *mbarrier);
void mbarrier_wait(uint64_t *mbarrier, int parity);

} // namespace emulator

#endif
