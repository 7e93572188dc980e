#include "gpu/memory.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "controls.h"

namespace emulator {

Allocation allocations[max_allocations];

namespace {

/* A bit that is above every address that a process can map. */
constexpr uintptr_t device_address_bit = uintptr_t{1} << 55;
/* An allocation starts in the middle of its range, so that an underrun stays in that range too. */
constexpr uintptr_t start_in_range = uintptr_t{1} << (allocation_shift - 1);
constexpr size_t largest_allocation = size_t{16} << 30;
/* From this size on, memory is mapped lazily and is not poisoned, so untouched parts
 * cost nothing. */
constexpr size_t sparse_size = size_t{1} << 28;

int64_t live_count;
unsigned latest_index;

char *allocate_on_host(size_t size) {
    if (size >= sparse_size) {
        void *mapping = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        return mapping == MAP_FAILED ? nullptr : static_cast<char *>(mapping);
    }
    auto *bytes = static_cast<char *>(malloc(size));
    if (bytes) memset(bytes, poison, size);
    return bytes;
}

} // namespace

void *allocate(size_t size, int device) {
    if (size > largest_allocation || live_count == max_allocations) return nullptr;
    char *host_bytes = allocate_on_host(size);
    if (!host_bytes) return nullptr;
    /* Indexes are used in rotation, so that a freed address stays invalid for a long time. */
    do {
        latest_index = (latest_index + 1) % max_allocations;
    } while (allocations[latest_index].size);
    const uintptr_t address =
        device_address_bit | uintptr_t{latest_index} << allocation_shift | start_in_range;
    allocations[latest_index] = {address, size, host_bytes, device};
    live_count++;
    return reinterpret_cast<void *>(address);
}

bool release(void *address) {
    Allocation &owner = allocation_of(address);
    if (!owner.size || owner.address != reinterpret_cast<uintptr_t>(address)) return false;
    if (owner.size >= sparse_size) {
        munmap(owner.host_bytes, owner.size);
    } else {
        free(owner.host_bytes);
    }
    owner = {};
    live_count--;
    return true;
}

} // namespace emulator

int64_t emulator_live_allocations() { return emulator::live_count; }
