/* Device memory.
 *
 * A device address is a number that no host mapping can have, so host code that dereferences one
 * crashes. Its upper bits name the allocation, and allocations lie far apart. So every access can
 * be checked, in constant time, against the one allocation that it is meant for. */
#ifndef EMULATOR_GPU_MEMORY_H
#define EMULATOR_GPU_MEMORY_H

#include <stddef.h>
#include <stdint.h>

namespace emulator {

/* What fresh memory is filled with. It is a NaN in every dtype. */
constexpr unsigned char poison = 0xff;

struct Allocation {
    uintptr_t address;
    size_t size; /* 0 once freed */
    char *host_bytes;
    int device;
};

constexpr int allocation_shift = 40, max_allocations = 1 << 15;
extern Allocation allocations[max_allocations];

/* Returns null if the device is full. */
void *allocate(size_t size, int device);
/* Returns false for anything but the start of a live allocation. */
bool release(void *address);

inline Allocation &allocation_of(const void *address) {
    return allocations[(reinterpret_cast<uintptr_t>(address) >> allocation_shift) %
                       max_allocations];
}

/* The host bytes behind a span of one device's memory, or null if it has no such span. */
inline char *to_host(const void *address, size_t size, int device) {
    const Allocation &owner = allocation_of(address);
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - owner.address;
    const bool is_inside = offset < owner.size && size <= owner.size - offset;
    return is_inside && owner.device == device ? owner.host_bytes + offset : nullptr;
}

} // namespace emulator

#endif
