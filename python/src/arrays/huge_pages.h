// Asks the kernel to back a large new output with huge pages. Otherwise fresh memory costs a page
// fault for every 4 KiB, which takes several times as long as the norm itself.
#ifndef PYTHON_ARRAYS_HUGE_PAGES_H
#define PYTHON_ARRAYS_HUGE_PAGES_H

#include <cstdint>
#include <sys/mman.h>

// This applies only to the huge pages that lie wholly inside the range. It is mere advice, so a
// failure is ignored.
inline void advise_huge_pages(uintptr_t address, uintptr_t bytes) {
    constexpr uintptr_t huge_page = uintptr_t{2} << 20;
    const uintptr_t start = (address + huge_page - 1) / huge_page * huge_page;
    const uintptr_t end = (address + bytes) / huge_page * huge_page;
    if (start < end) (void)madvise(reinterpret_cast<void *>(start), end - start, MADV_HUGEPAGE);
}

#endif
