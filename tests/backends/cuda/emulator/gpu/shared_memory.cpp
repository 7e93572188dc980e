#include "gpu/shared_memory.h"

#include <sanitizer/asan_interface.h>
#include <string.h>

#include <vector>

#include "gpu/memory.h"

namespace emulator {
namespace {

constexpr size_t guard_bytes = 4096;

/* Fills the target of a copy that has not landed. It makes ordinary numbers, and not NaNs: a kernel
 * that reads a NaN leaves its fast path, reads the row again, and may find it right by then. */
constexpr unsigned char not_landed = 0x3c;

/* Gives the memory the alignment that the kernels ask for. */
struct alignas(128) Line {
    char bytes[128];
};

struct AsyncCopy {
    void *shared;
    const void *host_bytes;
    size_t size;
};

std::vector<Line> memories[MAX_CLUSTER_BLOCKS];
std::vector<AsyncCopy> unfinished_copies[max_cluster_threads];

std::vector<AsyncCopy> &copies_of(const Thread *thread) {
    return unfinished_copies[thread - threads];
}

} // namespace

char *new_shared_memory(unsigned rank) {
    const size_t bytes = launch->shared_bytes + guard_bytes, lines = bytes / sizeof(Line) + 1;
    if (memories[rank].size() < lines) memories[rank].resize(lines);
    auto *shared = reinterpret_cast<char *>(memories[rank].data());
    memset(shared, poison, bytes);
    ASAN_POISON_MEMORY_REGION(shared + launch->shared_bytes, guard_bytes);
    for (unsigned i = 0; i < launch->block_threads(); i++)
        copies_of(first_thread_of(rank) + i).clear();
    return shared;
}

void check_guard_zone(const Block &block) {
    const char *guard = block.shared + launch->shared_bytes;
    ASAN_UNPOISON_MEMORY_REGION(guard, guard_bytes);
    const bool is_uniform = memcmp(guard, guard + 1, guard_bytes - 1) == 0;
    if (!is_uniform || guard[0] != static_cast<char>(poison))
        report_fault("a store past the end of shared memory");
}

unsigned shared_offset(const void *place, size_t size) {
    const auto offset =
        static_cast<size_t>(static_cast<const char *>(place) - current->block->shared);
    const bool is_inside = offset < launch->shared_bytes && offset + size <= launch->shared_bytes;
    if (!is_inside || offset % size != 0)
        fault("%zu bytes outside shared memory, or misaligned", size);
    return static_cast<unsigned>(offset);
}

void start_async_copy(void *shared, const void *host_bytes, size_t size) {
    memset(current->block->shared + shared_offset(shared, size), not_landed, size);
    copies_of(current).push_back({shared, host_bytes, size});
}

void wait_for_async_copies() {
    for (const AsyncCopy &copy : copies_of(current))
        memcpy(copy.shared, copy.host_bytes, copy.size);
    copies_of(current).clear();
}

bool has_unfinished_copies() { return !copies_of(current).empty(); }

} // namespace emulator
