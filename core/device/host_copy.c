/* A copy is a loop over runs of evenly spaced elements. Where the source's elements are closest
 * together along another axis than the target's, it transposes small tiles instead, so that each
 * side uses all of a cache line before it moves on. */
#include "core/device/host_copy.h"

#include <stdlib.h>

#define NARROWING_BLOCK 64 /* elements that are converted from f32 to 16 bits at a time */
#define TILE 16            /* the side of a square that is transposed at a time */
#define CACHE_LINE 64

/* For functions that are only fast once the compiler knows their constant arguments. */
#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Evenly spaced elements. The stride counts elements. */
typedef struct run {
    char *data;
    rms_dtype dtype;
    int64_t stride;
} run;

static run advanced(run start, int64_t elements) {
    start.data += elements * rms_dtype_size(start.dtype);
    return start;
}

ALWAYS_INLINE void move_with_size(run to, run from, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to.data + i * to.stride * size, from.data + i * from.stride * size, (size_t)size);
}

/* Copies elements of `size` bytes unchanged. With a constant size, each memcpy is one move. */
ALWAYS_INLINE void move_elements(run to, run from, int64_t count, int64_t size) {
    switch (size) {
    case 2: move_with_size(to, from, count, 2); break;
    case 4: move_with_size(to, from, count, 4); break;
    case 8: move_with_size(to, from, count, 8); break;
    default: move_with_size(to, from, count, size);
    }
}

/* Converts a block of f32 to f16 or bf16, with the bits that rms_encode gives. The first loop is
 * written so that compilers vectorize it, and is right only for zeros and for values whose exponent
 * the narrow dtype holds. It flags the others, and the second loop converts those one by one. */
ALWAYS_INLINE void narrow_block(char *to, const char *from, rms_dtype dtype) {
    enum { F32_FRACTION_BITS = 23, F32_BIAS = 127 };
    const int dropped_bits = F32_FRACTION_BITS - rms_fraction_bits(dtype);
    const int exponent_bits = 15 - rms_fraction_bits(dtype);
    const int bias = (1 << (exponent_bits - 1)) - 1;
    const int32_t bias_change = (F32_BIAS - bias) << F32_FRACTION_BITS;
    const int32_t largest_in_range = ((F32_BIAS + 1 + bias) << F32_FRACTION_BITS) - 1;

    /* An element is flagged if the sign bit of its flag is set. */
    int32_t words[NARROWING_BLOCK], flags[NARROWING_BLOCK], any_flag = 0;
    int16_t halves[NARROWING_BLOCK];
    memcpy(words, from, sizeof words);
    for (int i = 0; i < NARROWING_BLOCK; i++) {
        const int32_t magnitude = words[i] & INT32_MAX;
        const uint32_t sign = (uint32_t)(words[i] ^ magnitude);
        const int32_t rebiased = magnitude == 0 ? 0 : magnitude - bias_change;
        /* Adding just under half an ulp, or exactly half to an odd value, rounds to nearest even.
         * The shift then puts the bits that are kept into the upper half, beside the sign. */
        const uint32_t half_ulp = 1U << (dropped_bits - 1);
        const uint32_t is_odd = (uint32_t)magnitude >> dropped_bits & 1;
        const uint32_t rounded = ((uint32_t)rebiased + half_ulp - 1 + is_odd)
                                 << (16 - dropped_bits);
        halves[i] = (int16_t)((rounded | sign) >> 16);

        /* Each of these is negative if its name holds. bf16 has the exponents of f32, so nothing is
         * too small for it. */
        const int32_t too_large = largest_in_range - magnitude;
        const int32_t too_small =
            bias_change && magnitude ? rebiased - (1 << F32_FRACTION_BITS) : 0;
        flags[i] = too_large | too_small;
        any_flag |= flags[i];
    }
    memcpy(to, halves, sizeof halves);
    for (int i = 0; any_flag < 0 && i < NARROWING_BLOCK; i++)
        if (flags[i] < 0) rms_store(to, dtype, i, rms_load(words, RMS_F32, i));
}

static void convert_run(run to, run from, int64_t count) {
    int64_t i = 0;
    if (from.dtype == RMS_F32 && from.stride == 1 && to.stride == 1) {
        for (; to.dtype == RMS_BF16 && i + NARROWING_BLOCK <= count; i += NARROWING_BLOCK)
            narrow_block(advanced(to, i).data, advanced(from, i).data, RMS_BF16);
        for (; to.dtype == RMS_F16 && i + NARROWING_BLOCK <= count; i += NARROWING_BLOCK)
            narrow_block(advanced(to, i).data, advanced(from, i).data, RMS_F16);
    }
    for (; i < count; i++)
        rms_store(to.data, to.dtype, i * to.stride,
                  rms_load(from.data, from.dtype, i * from.stride));
}

static void copy_run(run to, run from, int64_t count) {
    const int64_t size = rms_dtype_size(to.dtype);
    if (to.dtype != from.dtype) {
        convert_run(to, from, count);
    } else if (to.stride == 1 && from.stride == 1) {
        memcpy(to.data, from.data, (size_t)(count * size));
    } else {
        move_elements(to, from, count, size);
    }
}

typedef struct copy_axis {
    int64_t size, to_stride, from_stride;
} copy_axis;

/* Gathers one tile along the read axis, on which the source's elements are closest, and scatters it
 * along the write axis, on which the target's are. `size` is a source element's. The prefetches ask
 * for the lines of the tiles that come next. Their addresses may lie past the end of a tensor, so
 * they are computed as integers. */
ALWAYS_INLINE void transpose_tile(run to, run from, copy_axis read, copy_axis write, int64_t size) {
    char tile[sizeof(double) * TILE * TILE];
    for (int64_t j = 0; j < write.size; j++) {
        const run tile_row = {tile + j * TILE * size, from.dtype, 1};
        const run source = {from.data + j * write.from_stride * size, from.dtype, read.from_stride};
        __builtin_prefetch((const void *)((uintptr_t)source.data + (uintptr_t)2 * CACHE_LINE));
        move_elements(tile_row, source, read.size, size);
    }
    for (int64_t i = 0; i < read.size; i++) {
        const run target = {advanced(to, i * read.to_stride).data, to.dtype, write.to_stride};
        const run tile_column = {tile + i * size, from.dtype, TILE};
        __builtin_prefetch((const void *)((uintptr_t)target.data + CACHE_LINE), 1);
        if (to.dtype == from.dtype) {
            move_elements(target, tile_column, write.size, size);
        } else {
            convert_run(target, tile_column, write.size);
        }
    }
}

/* The part of an axis that the tile at this index covers. */
static copy_axis axis_of_tile(copy_axis whole, int64_t index) {
    whole.size = whole.size - index < TILE ? whole.size - index : TILE;
    return whole;
}

static void transpose(run to, run from, copy_axis read, copy_axis write) {
    const int64_t size = rms_dtype_size(from.dtype);
    const bool has_unit_strides = read.from_stride == 1 && write.to_stride == 1;
    /* The usual tile is whole and has unit strides. Passing those as constants lets the compiler
     * specialize transpose_tile for it. */
    const copy_axis usual_read = {.size = TILE, .to_stride = read.to_stride, .from_stride = 1};
    const copy_axis usual_write = {.size = TILE, .to_stride = 1, .from_stride = write.from_stride};
    for (int64_t j = 0; j < write.size; j += TILE) {
        for (int64_t i = 0; i < read.size; i += TILE) {
            const run target = advanced(to, i * read.to_stride + j * write.to_stride);
            const run source = advanced(from, i * read.from_stride + j * write.from_stride);
            const copy_axis tile_read = axis_of_tile(read, i), tile_write = axis_of_tile(write, j);
            const bool is_usual =
                has_unit_strides && tile_read.size == TILE && tile_write.size == TILE;
            if (is_usual && size == 2) {
                transpose_tile(target, source, usual_read, usual_write, 2);
            } else if (is_usual && size == 4) {
                transpose_tile(target, source, usual_read, usual_write, 4);
            } else {
                transpose_tile(target, source, tile_read, tile_write, size);
            }
        }
    }
}

/* Loops over the leading axes. The last axis is a run or, if `transposes`, the last two are tiles.
 */
static void copy_axes(run to, run from, const copy_axis *axes, int32_t rank, bool transposes) {
    if (rank == 1) {
        to.stride = axes->to_stride;
        from.stride = axes->from_stride;
        copy_run(to, from, axes->size);
    } else if (rank == 2 && transposes) {
        transpose(to, from, axes[0], axes[1]);
    } else {
        for (int64_t i = 0; i < axes->size; i++)
            copy_axes(advanced(to, i * axes->to_stride), advanced(from, i * axes->from_stride),
                      axes + 1, rank - 1, transposes);
    }
}

void host_copy(const rms_copy *copy) {
    /* The read axis has the source's smallest stride, and the write axis has the target's. */
    const int64_t *to_strides = copy->target.strides, *from_strides = copy->source.strides;
    const int32_t last = copy->rank - 1;
    int32_t write_axis = last, read_axis = last;
    for (int32_t i = 0; i < last; i++) {
        if (llabs(to_strides[i]) < llabs(to_strides[write_axis])) write_axis = i;
        if (from_strides[i] != 0 && llabs(from_strides[i]) < llabs(from_strides[read_axis]))
            read_axis = i;
    }

    /* Put the write axis last, and a different read axis just before it. */
    copy_axis axes[RMS_MAX_RANK] = {{0}};
    int32_t leading = 0;
    for (int32_t i = 0; i <= last; i++) {
        const copy_axis axis = {copy->shape[i], to_strides[i], from_strides[i]};
        if (i == write_axis) {
            axes[last] = axis;
        } else if (i == read_axis) {
            axes[last - 1] = axis;
        } else {
            axes[leading++] = axis;
        }
    }
    const run to = {.data = rms_address(copy->target.buffer), .dtype = copy->target.dtype};
    const run from = {.data = rms_address(copy->source.buffer), .dtype = copy->source.dtype};
    copy_axes(to, from, axes, copy->rank, read_axis != write_axis);
}
