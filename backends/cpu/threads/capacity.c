#include "capacity.h"

#include <stdatomic.h>

#include "clock.h"
#include "process.h"

static atomic_int cores;
static _Atomic int64_t cores_expire_at_ns;

int capacity_cores(int64_t now_ns) {
    if (now_ns >= cores_expire_at_ns) {
        cores = process_cores();
        cores_expire_at_ns = now_ns + NS_PER_SECOND;
    }
    return cores;
}

bool capacity_can_start(int threads) {
    const bool can_start = process_can_start(threads);
    if (!can_start) cores = 1;
    return can_start;
}

void capacity_reset_after_fork(void) { cores_expire_at_ns = 0; }
