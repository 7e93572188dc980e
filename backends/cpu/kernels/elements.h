/* Moves a line's elements to and from vectors, 16 at a time and in any dtype but f64.
 *
 * `i` is the first element, and `count` is how many the line has from there on. With fewer than 16,
 * nothing past the line's end is touched, and the other lanes load as zeros. */
#ifndef CPU_KERNELS_ELEMENTS_H
#define CPU_KERNELS_ELEMENTS_H

#include "../tile.h"
#include "../vec/vec.h"

/* Loops that store take a step of two vectors at a time. That is a cache line of a 16-bit dtype. */
#define STEP (2 * LANES)

/* A loop over a few vectors that are worked on side by side. Their number must be a constant. */
/* NOLINTNEXTLINE(bugprone-macro-parentheses): the argument is the name of a new variable */
#define EACH_VECTOR(v, vectors) _Pragma("GCC unroll 4") for (int v = 0; (v) < (vectors); (v)++)

/* One of an operand's lines, with the dtype that the caller knows them to have. */
INLINE line line_as(lines of, int64_t n, rms_dtype dtype, bool paired) {
    return (line){
        .address = nth_line(of, n).address, .dtype = dtype, .paired = paired && dtype == RMS_BF16};
}

INLINE line line_from(line of, int64_t i) {
    of.address = (uintptr_t)element_address(of, i);
    return of;
}

INLINE line floats(const float *values) {
    return (line){.address = (uintptr_t)values, .dtype = RMS_F32};
}

/* The same as element_address, for a line that is present. With arithmetic on a pointer, the
 * compiler folds a constant `i` into the instruction, and spends no register on it. */
INLINE char *element(line of, int64_t i) {
    return (char *)of.address + i * rms_dtype_size(of.dtype);
}

INLINE vec load(line from, int64_t i, int64_t count) {
    const void *address = element(from, i);
    if (from.paired)
        return count < LANES ? vec_load_paired_part(address, count) : vec_load_paired(address);
    return count < LANES ? vec_load_part(address, from.dtype, count)
                         : vec_load(address, from.dtype);
}

/* How a whole vector is stored. */
typedef struct store_mode {
    bool streams; /* it bypasses the cache, and the line must be aligned to 16 bytes */
    /* A product with a full f32 fraction lies halfway between two bf16 values once in 65536 times.
     * A sum or a product of two bf16 values has few bits, and often does. */
    bool ties_are_rare;
    bool flushes; /* a subnormal may be stored as zero: see "Flushing stages" in kernels.h */
} store_mode;

#define TO_CACHE ((store_mode){.streams = false})

INLINE void store(line to, int64_t i, int64_t count, vec v, store_mode mode) {
    void *address = element(to, i);
    if (to.paired && count < LANES) {
        vec_store_paired_part(address, count, v);
    } else if (to.paired) {
        vec_store_paired(address, v, mode.streams);
    } else if (count < LANES) {
        vec_store_part(address, to.dtype, count, v);
    } else {
        vec_store(address, to.dtype, v, mode.streams);
    }
}

/* The same as load, for a loop that stores in this mode. */
INLINE vec load_beside(store_mode mode, line from, int64_t i, int64_t count) {
    const bool is_beside_stream = mode.streams && from.dtype == RMS_F32 && count >= LANES;
    return is_beside_stream ? vec_load_beside_stream(element(from, i)) : load(from, i, count);
}

/* Stores one or two vectors, each of `count` elements. Only a single one may be partial. */
INLINE void store_vectors(line to, int64_t i, int vectors, int64_t count, const vec *v,
                          store_mode mode) {
    if (vectors == 2 && to.dtype == RMS_BF16 && mode.flushes) {
        vec_store_two_flushing(element(to, i), v, mode.streams);
        return;
    }
    if (vectors == 2 && to.dtype == RMS_BF16 &&
        vec_try_store_two_bf16(element(to, i), v, to.paired, mode.ties_are_rare, mode.streams))
        return;
    EACH_VECTOR (n, vectors) store(to, i + n * LANES, count, v[n], mode);
}

/* Rounds one or two vectors as a store to this dtype would, unless that is RMS_DTYPE_NONE. */
INLINE void round_vectors(vec *v, int vectors, rms_dtype dtype, bool has_short_nans,
                          store_mode mode) {
    if (dtype == RMS_BF16 && mode.flushes && vectors == 2) {
        vec_round_two_flushing(v);
    } else if (dtype == RMS_BF16 && has_short_nans) {
        EACH_VECTOR (n, vectors) v[n] = vec_round_with_short_nans(v[n], mode.ties_are_rare);
    } else if (dtype) {
        EACH_VECTOR (n, vectors) v[n] = vec_round(v[n], dtype);
    }
}

/* Prefetches `count` elements, from so many bytes after element i on. They may lie past the tensor,
 * which is harmless. An absent line prefetches nothing. */
INLINE void prefetch(line from, int64_t i, int64_t count, uintptr_t ahead) {
    const uintptr_t address = (uintptr_t)element_address(from, i) + ahead;
#pragma GCC unroll 16
    for (int64_t at = 0; at < count * rms_dtype_size(from.dtype); at += CACHE_LINE_BYTES)
        __builtin_prefetch((const void *)(address + (uintptr_t)at));
}

#endif
