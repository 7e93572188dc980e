/* Transposes a matrix of elements without changing their bits. */
#ifndef CPU_KERNELS_TRANSPOSE_H
#define CPU_KERNELS_TRANSPOSE_H

#include "elements.h"

/* A patch is this many bytes of each of 16 lines. */
#define PATCH_BYTES (VEC_TRANSPOSED_ROWS * (int64_t)sizeof(float))

/* These elements of these lines, one at a time. */
INLINE void transpose_elements(lines to, lines from, range of_lines, range elements) {
    for (int64_t i = elements.start; i < elements.end; i++) {
#pragma GCC unroll 4
        for (int64_t n = of_lines.start; n < of_lines.end; n++)
            memcpy(element_address(nth_line(to, i), n), element_address(nth_line(from, n), i),
                   (size_t)rms_dtype_size(from.dtype));
    }
}

/* Two adjacent 16-bit elements travel as one float, and part when they are stored. */
INLINE void transpose_patch(lines to, lines from, int64_t size) {
    if (size == sizeof(double)) {
        transpose_elements(to, from, (range){0, LANES}, (range){0, PATCH_BYTES / size});
        return;
    }
    vec columns[VEC_TRANSPOSED_ROWS];
    vec_load_transposed((const void *)from.address, (int64_t)from.stride, columns);
#pragma GCC unroll 4
    for (int k = 0; k < VEC_TRANSPOSED_ROWS; k++) {
        if (size == sizeof(float)) {
            vec_store((void *)nth_line(to, k).address, RMS_F32, columns[k], false);
        } else {
            vec_store_halves((void *)nth_line(to, 2L * k).address,
                             (void *)nth_line(to, 2L * k + 1).address, columns[k]);
        }
    }
}

INLINE void transpose_as(rms_dtype dtype, lines to, lines from, int64_t count, int64_t length) {
    to.dtype = from.dtype = dtype;
    const int64_t size = rms_dtype_size(dtype), step = PATCH_BYTES / size;
    for (int64_t n = 0; n < count; n += LANES) {
        int64_t i = 0;
        for (; n + LANES <= count && i + step <= length; i += step)
            transpose_patch(lines_from(to, i, n), lines_from(from, n, i), size);
        transpose_elements(to, from, (range){n, min(n + LANES, count)}, (range){i, length});
    }
}

static void transpose(lines to, lines from, int64_t count, int64_t length) {
    switch (from.dtype) {
    case RMS_F16:
    case RMS_BF16: transpose_as(RMS_BF16, to, from, count, length); break;
    case RMS_F32: transpose_as(RMS_F32, to, from, count, length); break;
    case RMS_F64: transpose_as(RMS_F64, to, from, count, length); break;
    case RMS_DTYPE_NONE: __builtin_unreachable();
    }
}

#endif
