/* Moves a row's elements to and from vectors, 16 at a time and in any dtype but f64.
 *
 * `i` is the first element, and `count` is how many the row has from there on. With fewer than 16,
 * nothing past the row's end is touched, and the other lanes load as zeros. */
#ifndef CPU_KERNELS_ELEMENTS_H
#define CPU_KERNELS_ELEMENTS_H

#include "../vec/vec.h"
#include "row.h"

#define CACHE_LINE_BYTES 64

/* How far ahead of the loads to prefetch, when the rows come from memory. */
#define PREFETCH_BYTES 4096

INLINE vec load(row_view row, int64_t i, int64_t count) {
    const void *from = element_address(row, i);
    if (row.paired)
        return count < LANES ? vec_load_paired_part(from, count) : vec_load_paired(from);
    return count < LANES ? vec_load_part(from, row.dtype, count) : vec_load(from, row.dtype);
}

/* With `stream`, a whole vector bypasses the cache. The row must then be aligned to 16 bytes. */
INLINE void store(row_view row, int64_t i, int64_t count, vec v, bool stream) {
    void *to = element_address(row, i);
    if (row.paired && count < LANES) {
        vec_store_paired_part(to, count, v);
    } else if (row.paired) {
        vec_store_paired(to, v, row.ties_are_rare, stream);
    } else if (count < LANES) {
        vec_store_part(to, row.dtype, count, v);
    } else {
        vec_store(to, row.dtype, v, stream);
    }
}

/* Prefetches `count` elements' worth of memory, from `bytes_ahead` past element i. That often lies
 * in the next row or past the tensor, which is harmless. An absent row prefetches nothing. */
INLINE void prefetch(row_view row, int64_t i, int64_t count, uintptr_t bytes_ahead) {
    const uintptr_t address = (uintptr_t)element_address(row, i) + bytes_ahead;
#pragma GCC unroll 4
    for (int64_t at = 0; at < count * rms_dtype_size(row.dtype); at += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)(address + (uintptr_t)at));
}

#endif
