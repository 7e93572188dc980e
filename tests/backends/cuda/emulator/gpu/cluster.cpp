#include "gpu/cluster.h"

#include <string.h>

#include "gpu/shared_memory.h"

namespace emulator {
namespace {

/* This lies in the 8 bytes of shared memory that the kernel sets aside. A phase is complete when
 * its bytes have been announced, and all of them have come. */
struct Mbarrier {
    uint16_t mark;
    uint8_t phase;
    bool is_announced;
    int32_t missing_bytes; /* negative while bytes come before their announcement */
};
static_assert(sizeof(Mbarrier) == sizeof(uint64_t), "an mbarrier has 8 bytes");

/* Tells an initialized mbarrier from poison. */
constexpr uint16_t initialized_mark = 0x600d;

/* A thread must pass this many of the cluster's barriers before it exits. The last of them is the
 * first that shows every store to another block to have been made. */
unsigned barriers_before_exit;

Mbarrier &mbarrier_at(const Block &block, unsigned offset) {
    return *reinterpret_cast<Mbarrier *>(block.shared + offset);
}

/* `mbarrier` is an address in the current block, and stands for the same place in `block`. */
Mbarrier &initialized_mbarrier(const Block &block, const uint64_t *mbarrier) {
    Mbarrier &found = mbarrier_at(block, shared_offset(mbarrier, sizeof *mbarrier));
    if (found.mark != initialized_mark) fault("an mbarrier that is not initialized yet");
    return found;
}

void add_missing_bytes(Mbarrier &mbarrier, int bytes) {
    mbarrier.missing_bytes += bytes;
    if (!mbarrier.is_announced || mbarrier.missing_bytes != 0) return;
    mbarrier.is_announced = false;
    mbarrier.phase ^= 1;
}

} // namespace

void start_cluster() { barriers_before_exit = 0; }

unsigned completed_cluster_barriers() {
    unsigned fewest = UINT32_MAX;
    for (unsigned i = 0; i < launch->cluster_blocks * launch->block_threads(); i += WARP_SIZE) {
        if (threads[i].cluster_arrivals < fewest) fewest = threads[i].cluster_arrivals;
    }
    return fewest;
}

bool mbarrier_is_ready(const Thread &warp) {
    return mbarrier_at(*warp.block, warp.wait.mbarrier_offset).phase != warp.wait.mbarrier_phase;
}

void check_cluster_allows_exit() {
    if (current->cluster_waits != current->cluster_arrivals)
        fault("the cluster's barrier is never awaited");
    if (current->cluster_waits < barriers_before_exit)
        fault("an exit while a store to another block may be on its way");
}

void cluster_arrive() {
    if (current->cluster_arrivals != current->cluster_waits)
        fault("two arrivals at the cluster's barrier with no wait between");
    current->cluster_arrivals++;
}

void cluster_wait() {
    current->cluster_waits++;
    if (current->cluster_waits != current->cluster_arrivals)
        fault("a wait at the cluster's barrier with no arrival");
    wait_for({Event::cluster_barrier});
}

void mbarrier_init(uint64_t *mbarrier) {
    const unsigned offset = shared_offset(mbarrier, sizeof *mbarrier);
    mbarrier_at(*current->block, offset) = {initialized_mark, 0, false, 0};
}

void mbarrier_expect(uint64_t *mbarrier, int bytes) {
    Mbarrier &own = initialized_mbarrier(*current->block, mbarrier);
    if (own.is_announced) fault("bytes are expected twice in one phase");
    own.is_announced = true;
    add_missing_bytes(own, bytes);
}

void mbarrier_wait(uint64_t *mbarrier, int phase) {
    initialized_mbarrier(*current->block, mbarrier);
    Wait wait = {Event::mbarrier};
    wait.mbarrier_offset = shared_offset(mbarrier, sizeof *mbarrier);
    wait.mbarrier_phase = static_cast<uint8_t>(phase);
    wait_for(wait);
}

void store_bytes_to_block(int rank, void *place, const void *value, int size, uint64_t *mbarrier) {
    const auto receiver = static_cast<unsigned>(rank);
    if (receiver >= launch->cluster_blocks ||
        all_wait_for(Event::exit, first_thread_of(receiver), launch->block_threads()))
        fault("a store to block %d of the cluster, which is not running", rank);
    if (barriers_before_exit <= current->cluster_arrivals)
        barriers_before_exit = current->cluster_arrivals + 1;
    memcpy(blocks[receiver].shared + shared_offset(place, size), value, size);
    add_missing_bytes(initialized_mbarrier(blocks[receiver], mbarrier), -size);
}

} // namespace emulator
