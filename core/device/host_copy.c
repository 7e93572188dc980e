/* Copies between any two layouts and dtypes in host memory. */
#include <stdlib.h>

#include "core/device/memory.h"

#define BLOCK 64 /* elements that are narrowed at a time */
#define TILE 16  /* the side of a square that is transposed at a time */
#define INLINE static inline __attribute__((always_inline))

/* Evenly spaced elements. */
typedef struct run {
    char *data;
    rms_dtype dtype;
    int64_t stride;
} run;

static run moved(run of, int64_t elements) {
    of.data += elements * rms_dtype_size(of.dtype);
    return of;
}

INLINE void move_sized(run to, run from, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to.data + i * to.stride * size, from.data + i * from.stride * size, (size_t)size);
}

/* With the size as a constant, each memcpy is one move. */
INLINE void move_elements(run to, run from, int64_t count, int64_t size) {
    switch (size) {
    case 2: move_sized(to, from, count, 2); break;
    case 4: move_sized(to, from, count, 4); break;
    case 8: move_sized(to, from, count, 8); break;
    default: move_sized(to, from, count, size);
    }
}

/* rms_encode from f32 to 16 bits, in a form that compilers vectorize. That leaves out NaN, and
 * results past the largest or among f16's subnormals, so a second loop mends those. */
INLINE void narrow_block(char *to, const char *from, rms_dtype dtype) {
    const int dropped = 23 - rms_fraction_bits(dtype), bias = (1 << (dropped - 9)) - 1;
    const int32_t rebias = (127 - bias) << 23, largest = ((128 + bias) << 23) - 1;
    int32_t words[BLOCK], unusual[BLOCK], any = 0;
    int16_t halves[BLOCK];
    memcpy(words, from, sizeof words);
    for (int i = 0; i < BLOCK; i++) {
        const int32_t size = words[i] & INT32_MAX;
        const int32_t rebiased = size == 0 ? 0 : size - rebias;
        const uint32_t half_to_even = (1U << (dropped - 1)) - 1 + (size >> dropped & 1);
        const uint32_t rounded = ((uint32_t)rebiased + half_to_even) << (16 - dropped);
        halves[i] = (int16_t)((rounded | (uint32_t)(words[i] ^ size)) >> 16);
        any |= unusual[i] = (largest - size) | (rebias && size ? rebiased - (1 << 23) : 0);
    }
    memcpy(to, halves, sizeof halves);
    for (int i = 0; any < 0 && i < BLOCK; i++)
        if (unusual[i] < 0) rms_store(to, dtype, i, rms_load(words, RMS_F32, i));
}

static void convert_run(run to, run from, int64_t count) {
    int64_t i = 0;
    if (from.dtype == RMS_F32 && from.stride == 1 && to.stride == 1) {
        for (; to.dtype == RMS_BF16 && i + BLOCK <= count; i += BLOCK)
            narrow_block(moved(to, i).data, moved(from, i).data, RMS_BF16);
        for (; to.dtype == RMS_F16 && i + BLOCK <= count; i += BLOCK)
            narrow_block(moved(to, i).data, moved(from, i).data, RMS_F16);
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

typedef struct axis {
    int64_t size, to, from;
} axis;

/* Going through a small tile, each side uses a line of the cache whole before it needs the next.
 * Inlined for whole tiles of each size, so that the compiler knows every length. */
INLINE void transpose_tile(run to, run from, axis across, axis along, int64_t size) {
    char tile[sizeof(double) * TILE * TILE];
    for (int64_t j = 0; j < along.size; j++) {
        const run line = {tile + j * TILE * size, from.dtype, 1};
        const run source = {from.data + j * along.from * size, from.dtype, across.from};
        __builtin_prefetch((const void *)((uintptr_t)source.data + 128));
        move_elements(line, source, across.size, size);
    }
    for (int64_t i = 0; i < across.size; i++) {
        const run target = {moved(to, i * across.to).data, to.dtype, along.to};
        const run column = {tile + i * size, from.dtype, TILE};
        __builtin_prefetch((const void *)((uintptr_t)target.data + 64), 1);
        if (to.dtype == from.dtype) {
            move_elements(target, column, along.size, size);
        } else {
            convert_run(target, column, along.size);
        }
    }
}

/* The source's elements are closest together on the axis `across`, and the target's on `along`. */
static void transpose(run to, run from, axis across, axis along) {
    const int64_t size = rms_dtype_size(from.dtype);
    const axis whole_across = {TILE, across.to, 1}, whole_along = {TILE, 1, along.from};
    for (int64_t j = 0; j < along.size; j += TILE) {
        for (int64_t i = 0; i < across.size; i += TILE) {
            const run target = moved(to, i * across.to + j * along.to),
                      source = moved(from, i * across.from + j * along.from);
            axis a = across, b = along;
            a.size = a.size - i < TILE ? a.size - i : TILE;
            b.size = b.size - j < TILE ? b.size - j : TILE;
            const bool is_whole = a.size == TILE && b.size == TILE && a.from == 1 && b.to == 1;
            if (is_whole && size == 2) {
                transpose_tile(target, source, whole_across, whole_along, 2);
            } else if (is_whole && size == 4) {
                transpose_tile(target, source, whole_across, whole_along, 4);
            } else {
                transpose_tile(target, source, a, b, size);
            }
        }
    }
}

/* The last axes are done by a run or, if `transposes`, by tiles. */
static void copy_axes(run to, run from, const axis *axes, int32_t rank, bool transposes) {
    if (rank == 1) {
        copy_run((run){to.data, to.dtype, axes->to}, (run){from.data, from.dtype, axes->from},
                 axes->size);
    } else if (rank == 2 && transposes) {
        transpose(to, from, axes[0], axes[1]);
    } else {
        for (int64_t i = 0; i < axes->size; i++)
            copy_axes(moved(to, i * axes->to), moved(from, i * axes->from), axes + 1, rank - 1,
                      transposes);
    }
}

void host_copy(const rms_copy *copy) {
    const int32_t last = copy->rank - 1;
    int32_t along = last, across = last;
    for (int32_t i = 0; i < last; i++) {
        const int64_t *to = copy->target.strides, *from = copy->source.strides;
        if (llabs(to[i]) < llabs(to[along])) along = i;
        if (from[i] != 0 && llabs(from[i]) < llabs(from[across])) across = i;
    }
    axis axes[RMS_MAX_RANK] = {{0}};
    for (int32_t i = 0, outer = 0; i <= last; i++) {
        const int32_t place = i == along ? last : i == across ? last - 1 : outer++;
        axes[place] = (axis){copy->shape[i], copy->target.strides[i], copy->source.strides[i]};
    }
    copy_axes((run){rms_address(copy->target.buffer), copy->target.dtype, 0},
              (run){rms_address(copy->source.buffer), copy->source.dtype, 0}, axes, copy->rank,
              across != along);
}
