/* Gives the f64 kernels a segment of any row as a plain array of doubles, whatever its dtype. They
 * are then ordinary loops, which the compiler vectorizes.
 *
 * Such an array is padded to whole links. An f64 segment that needs no padding is used where it
 * lies. Any other goes through a buffer on the caller's stack. */
#ifndef CPU_KERNELS_F64_SEGMENT_H
#define CPU_KERNELS_F64_SEGMENT_H

#include "../../integers.h"
#include "../elements.h"

typedef double f64_buffer[SEGMENT];

/* Elements `start` to `start + count` of a row. Only a row's last segment is short. */
typedef struct row_segment {
    int64_t start, count;
} row_segment;

INLINE row_segment segment_at(int64_t start, int64_t width) {
    return (row_segment){.start = start, .count = min(SEGMENT, width - start)};
}

INLINE int64_t padded_count(row_segment segment) { return round_up(segment.count, LINK); }

INLINE bool needs_padding(row_segment segment) { return !is_multiple(segment.count, LINK); }

INLINE bool can_use_as_it_lies(line row, row_segment segment) {
    return row.dtype == RMS_F64 && !needs_padding(segment);
}

/* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): it supposes that padding can shorten */

/* Rounds 16 doubles to f32. */
INLINE vec vec_from_f64(const double *values) {
    float lanes[LANES];
#pragma omp simd
    for (int i = 0; i < LANES; i++) lanes[i] = (float)values[i];
    return vec_load(lanes, RMS_F32);
}

/* --- Reading --- */

INLINE const double *widen_floats(const float *floats, int64_t count, f64_buffer buffer) {
#pragma omp simd
    for (int64_t i = 0; i < count; i++) buffer[i] = floats[i];
    return buffer;
}

INLINE const double *read_through_vectors(line row, row_segment segment, f64_buffer buffer) {
    float floats[SEGMENT];
    for (int64_t i = 0; i < padded_count(segment); i += LANES) {
        const int64_t count = segment.count - i;
        const vec v = count > 0 ? load(row, segment.start + i, count) : vec_splat(0);
        vec_store(floats + i, RMS_F32, v, false);
    }
    return widen_floats(floats, padded_count(segment), buffer);
}

OUT_OF_LINE const double *convert_segment(line row, row_segment segment, double if_absent,
                                          f64_buffer buffer) {
    const void *data = element_address(row, segment.start);
    const int64_t length = padded_count(segment);
    row.paired = false; /* it already is, but this lets the compiler drop the paired code */
    switch (row.dtype) {
    case RMS_F64:
        memset(buffer + length - LINK, 0, LINK * sizeof *buffer);
        return memcpy(buffer, data, (size_t)segment.count * sizeof *buffer);
    case RMS_F32:
        if (!needs_padding(segment)) return widen_floats(data, length, buffer);
        break;
    case RMS_F16:
    case RMS_BF16: break;
    case RMS_DTYPE_NONE:
#pragma omp simd
        for (int64_t i = 0; i < length; i++) buffer[i] = if_absent;
        return buffer;
    }
    return read_through_vectors(row, segment, buffer);
}

/* Returns a segment's values, padded with zeros. They are in `buffer` or in the row itself. For an
 * absent row, every value is `if_absent`. */
INLINE const double *read_segment(line row, row_segment segment, double if_absent,
                                  f64_buffer buffer) {
    if (can_use_as_it_lies(row, segment)) return (const double *)row.address + segment.start;
    return convert_segment(row, segment, if_absent, buffer);
}

/* --- Writing --- */

/* Where to compute a padded segment of an output, before write_segment stores it: in the row itself
 * if that can be done, and otherwise in `buffer`. */
INLINE double *place_to_compute(line row, row_segment segment, f64_buffer buffer) {
    return can_use_as_it_lies(row, segment) ? (double *)row.address + segment.start : buffer;
}

/* Rounds a segment's values to the row's dtype and stores them. A 16-bit result is rounded to f32
 * first. For an absent row, this does nothing. */
OUT_OF_LINE void write_segment(line row, row_segment segment, const double *values) {
    void *data = element_address(row, segment.start);
    row.paired = false; /* as in convert_segment */
    switch (row.dtype) {
    case RMS_F64:
        if (data != values) memcpy(data, values, (size_t)segment.count * sizeof *values);
        break;
    case RMS_F32:
#pragma omp simd
        for (int64_t i = 0; i < segment.count; i++) ((float *)data)[i] = (float)values[i];
        break;
    case RMS_F16:
    case RMS_BF16:
        for (int64_t i = 0; i < segment.count; i += LANES)
            store(row, segment.start + i, segment.count - i, vec_from_f64(values + i), TO_CACHE);
        break;
    case RMS_DTYPE_NONE: break;
    }
}

/* Does the same for an f64 row, but past the cache. */
INLINE void stream_segment(line row, row_segment segment, const double *values) {
    enum { PER_VECTOR = LANES * sizeof(float) / sizeof(double) };
    double *data = element_address(row, segment.start);
    int64_t i = 0;
    for (; i + PER_VECTOR <= segment.count; i += PER_VECTOR)
        vec_store(data + i, RMS_F32, vec_load(values + i, RMS_F32), true);
    for (; i < segment.count; i++) data[i] = values[i];
}

/* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */

#endif
