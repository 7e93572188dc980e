/* Copies between any two layouts and dtypes in host memory. */
#include <stdlib.h>

#include "memory.h"

#define TILE 32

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

/* Inlined for each size, so that the memcpy is one move. */
static inline void move_elements(run to, run from, int64_t count, int64_t size) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to.data + i * to.stride * size, from.data + i * from.stride * size, (size_t)size);
}

/* rms_encode from f32 to 16 bits, for a tile's length and in a form that compilers vectorize. It
 * is wrong, and says so, if it meets a NaN or a result that is subnormal or past the largest. */
static inline bool narrow_ordinary(char *to, const char *from, rms_dtype dtype) {
    const int dropped = 23 - rms_fraction_bits(dtype), bias = (1 << (dropped - 9)) - 1;
    const int32_t rebias = (127 - bias) << 23, smallest = rebias + (1 << 23);
    const int32_t largest = ((128 + bias) << 23) - 1;
    int32_t words[TILE], unusual = 0;
    int16_t halves[TILE];
    memcpy(words, from, sizeof words);
    for (int i = 0; i < TILE; i++) {
        const int32_t size = words[i] & INT32_MAX, is_nonzero = -(size != 0);
        const uint32_t up =
            (uint32_t)(size - rebias) + (1U << (dropped - 1)) - 1 + (size >> dropped & 1);
        unusual |= is_nonzero & ((size - smallest) | (largest - size));
        halves[i] =
            (int16_t)(((int32_t)(up >> dropped) & is_nonzero) | (words[i] >> 16 & INT16_MIN));
    }
    memcpy(to, halves, sizeof halves);
    return unusual >= 0;
}

static void convert_run(run to, run from, int64_t count) {
    const bool may_narrow = from.dtype == RMS_F32 && from.stride == 1 && to.stride == 1;
    for (int64_t start = 0; start < count; start += TILE) {
        char *const target = moved(to, start).data, *const source = moved(from, start).data;
        if (may_narrow && start + TILE <= count) {
            if (to.dtype == RMS_BF16 && narrow_ordinary(target, source, RMS_BF16)) continue;
            if (to.dtype == RMS_F16 && narrow_ordinary(target, source, RMS_F16)) continue;
        }
        for (int64_t i = start; i < start + TILE && i < count; i++)
            rms_store(to.data, to.dtype, i * to.stride,
                      rms_load(from.data, from.dtype, i * from.stride));
    }
}

static void copy_run(run to, run from, int64_t count) {
    const int64_t size = rms_dtype_size(to.dtype);
    if (to.dtype != from.dtype) {
        convert_run(to, from, count);
    } else if (to.stride == 1 && from.stride == 1) {
        memcpy(to.data, from.data, (size_t)(count * size));
    } else if (size == 2) {
        move_elements(to, from, count, 2);
    } else if (size == 4) {
        move_elements(to, from, count, 4);
    } else {
        move_elements(to, from, count, 8);
    }
}

typedef struct axis {
    int64_t size, to, from;
} axis;

/* The source is closest together along `across`, and the target `along` the other axis. Going
 * through a small tile, each side uses a line of the cache whole before it needs the next. */
static void transpose(run to, run from, axis across, axis along) {
    double storage[TILE * TILE];
    const run lines = {(char *)storage, from.dtype, 1}, columns = {lines.data, from.dtype, TILE};
    to.stride = along.to, from.stride = across.from;
    for (int64_t j = 0; j < along.size; j += TILE) {
        for (int64_t i = 0; i < across.size; i += TILE) {
            const int64_t height = across.size - i < TILE ? across.size - i : TILE;
            const int64_t width = along.size - j < TILE ? along.size - j : TILE;
            for (int64_t k = 0; k < width; k++)
                copy_run(moved(lines, k * TILE),
                         moved(from, i * across.from + (j + k) * along.from), height);
            for (int64_t k = 0; k < height; k++)
                copy_run(moved(to, (i + k) * across.to + j * along.to), moved(columns, k), width);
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
