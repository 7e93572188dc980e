/* Integer arithmetic for the planner. */
#ifndef CUDA_PLAN_INTEGERS_H
#define CUDA_PLAN_INTEGERS_H

#include <stdint.h>

static inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
static inline int64_t round_up(int64_t n, int64_t multiple) {
    return ceil_div(n, multiple) * multiple;
}
static inline int32_t ceil_log2(int64_t n) {
    return n > 1 ? 64 - __builtin_clzll((uint64_t)n - 1) : 0;
}

#endif
