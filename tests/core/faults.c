#include "faults.h"

#include <rmsnorm/rmsnorm.h>
#include <stdlib.h>

#define HEAP_LIMIT ((size_t)1 << 30) /* sanitizers abort on a huge request, where libc fails */

atomic_long heap_allocations, heap_live, heap_bytes;

static struct {
    fault_kind kind;
    int spared;
    bool lasting, struck;
} fault;

void fault_arm(fault_kind kind, int spared, bool lasting) {
    fault.kind = kind;
    fault.spared = spared;
    fault.lasting = lasting;
    fault.struck = false;
}

bool fault_disarm(void) {
    fault.kind = FAULT_NONE;
    return fault.struck;
}

bool fault_strikes(fault_kind kind) {
    if (kind != fault.kind || fault.spared-- > 0 || (fault.struck && !fault.lasting)) return false;
    fault.struck = true;
    return true;
}

static void *allocate(size_t bytes, size_t alignment) {
    void *memory = NULL;
    if (bytes > HEAP_LIMIT || fault_strikes(FAULT_ALLOCATION)) return NULL;
    if (posix_memalign(&memory, alignment, bytes) != 0) return NULL;
    heap_allocations++;
    heap_live++;
    heap_bytes += (long)bytes;
    return memset(memory, 0xff, bytes);
}

static void release(void *memory) {
    heap_live--;
    free(memory);
}

void heap_install(void) { rms_set_allocator(&(rms_allocator){allocate, release}); }
