/* Arithmetic on sizes and indices. */
#ifndef CPU_INTEGERS_H
#define CPU_INTEGERS_H

#include <stdbool.h>
#include <stdint.h>

#include "inline.h"

INLINE int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }

/* `value` must be positive. */
INLINE int64_t divide_rounding_up(int64_t value, int64_t divisor) {
    return (value - 1) / divisor + 1;
}

/* The number of binary digits in a positive `value`. */
INLINE int bit_length(int64_t value) { return 64 - __builtin_clzll((uint64_t)value); }

/* In these four, `step` must be a power of two. */
INLINE int64_t round_down(int64_t value, int64_t step) { return value & -step; }
INLINE int64_t round_up(int64_t value, int64_t step) { return round_down(value + step - 1, step); }
INLINE int64_t remainder_of(int64_t value, int64_t step) { return value & (step - 1); }
INLINE bool is_multiple(int64_t value, int64_t step) { return remainder_of(value, step) == 0; }

/* The indices from `start` up to, but not including, `end`. */
typedef struct range {
    int64_t start, end;
} range;

/* Cuts `count` items into consecutive parts whose sizes differ by at most one, and returns one. */
INLINE range nth_part(int64_t count, int index, int parts) {
    if (parts == 1) return (range){.start = 0, .end = count}; /* spares small calls a division */
    const int64_t size = count / parts, larger_parts = count % parts;
    return (range){.start = size * index + min(index, larger_parts),
                   .end = size * (index + 1) + min(index + 1, larger_parts)};
}

#endif
