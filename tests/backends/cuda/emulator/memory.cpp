#include <stdlib.h>
#include <sys/mman.h>

#include "controls.h"
#include "machine.h"

namespace emulator {

Allocation allocations[allocation_count];

namespace {

constexpr size_t capacity = size_t{16} << 30;
constexpr size_t sparse_size = size_t{1} << 28; /* from here on, mapped lazily and not poisoned */
constexpr uintptr_t margin = uintptr_t{1} << (allocation_shift - 1);
int64_t live;
unsigned latest;

char *host_bytes(size_t size) {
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

/* Slots are used in rotation, so that a freed address stays invalid for a long time. */
void *allocate(size_t size, int device) {
    char *bytes = size <= capacity && live < allocation_count ? host_bytes(size) : nullptr;
    if (!bytes) return nullptr;
    do latest = (latest + 1) % allocation_count;
    while (allocations[latest].size);
    const uintptr_t address = address_tag | uintptr_t{latest} << allocation_shift | margin;
    allocations[latest] = {address, size, bytes, device};
    live++;
    return reinterpret_cast<void *>(address);
}

bool release(void *address) {
    const auto number = reinterpret_cast<uintptr_t>(address);
    Allocation &owner = allocations[(number >> allocation_shift) % allocation_count];
    if (!owner.size || owner.address != number) return false;
    if (owner.size >= sparse_size) {
        munmap(owner.bytes, owner.size);
    } else {
        free(owner.bytes);
    }
    owner = {};
    live--;
    return true;
}

} // namespace emulator

int64_t emulator_allocations() { return emulator::live; }
