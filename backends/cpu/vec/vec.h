/* The vector layer: all that the kernels know of an instruction set.
 *
 * A `vec` is 16 f32 lanes on every machine, however many registers that takes. Each header in this
 * folder implements it for one instruction set, and the build names one of them in VEC_LAYER.
 * portable.h is the definition: every other layer gives the same results, but for a NaN's bits.
 *
 * A layer sets each of these to 0 or 1. For a 0, this file supplies the functions.
 *
 *   VEC_HAS_PARTIAL_LOADS    vec_load_part
 *   VEC_HAS_PARTIAL_STORES   vec_store_part
 *   VEC_HAS_TRANSPOSES       the functions under "Across rows"
 *   VEC_HAS_PAIRED_BF16      the functions under "Paired bf16"
 *   VEC_STORES_TWO_BF16      vec_try_store_two_bf16
 *
 * A layer that has the functions under "A conversion to bf16 that flushes subnormals" defines
 * VEC_FLUSHES_BF16 as 1. Nothing stands in for those, and no stage calls them without it.
 *
 * Each layer also sets VEC_IS_ONE_REGISTER, by which the kernels judge how many rows fill a
 * register, and how quick their loops are. A layer that sets it to 1 has vec_load_beside_stream and
 * vec_keep_order.
 *
 * A function that takes a dtype handles f32, f16 and bf16. It switches on the dtype with no
 * default, so that the compiler points it out when a dtype is added. */
#ifndef CPU_VEC_VEC_H
#define CPU_VEC_VEC_H

#include <rmsnorm/scalar.h>

#include "../inline.h"
#include "../order.h"
#include VEC_LAYER

#if !VEC_IS_ONE_REGISTER
/* Loads f32 in a loop whose stores are streamed. */
INLINE vec vec_load_beside_stream(const void *from) { return vec_load(from, RMS_F32); }

/* Keeps the compiler from moving this vector's load past that of the next one that it is given. */
INLINE void vec_keep_order(vec loaded) { (void)loaded; }
#endif

/* --- The end of a row ---
 *
 * These take 1 to 15 elements, and touch no memory past them. The other lanes load as zeros. */

/* Copies 2 to 62 bytes, as two moves of a fixed size that may overlap. */
INLINE void copy_short(char *to, const char *from, int64_t bytes) {
#pragma GCC unroll 5
    for (int64_t size = 32; size >= 2; size /= 2) {
        if (bytes < size) continue;
        memcpy(to, from, (size_t)size);
        memcpy(to + bytes - size, from + bytes - size, (size_t)size);
        return;
    }
}

#if !VEC_HAS_PARTIAL_LOADS
INLINE vec vec_load_part(const void *from, rms_dtype dtype, int64_t count) {
    float whole[LANES] = {0};
    copy_short((char *)whole, from, count * rms_dtype_size(dtype));
    return vec_load(whole, dtype);
}
#endif

#if !VEC_HAS_PARTIAL_STORES
INLINE void vec_store_part(void *to, rms_dtype dtype, int64_t count, vec v) {
    float whole[LANES];
    vec_store(whole, dtype, v, false);
    copy_short(to, (const char *)whole, count * rms_dtype_size(dtype));
}
#endif

/* --- Paired bf16 ---
 *
 * Where every row of a call is bf16, a layer may offer a quicker way to load and store them. A
 * "paired" vector differs from an ordinary one in two ways:
 *
 *   - Its lanes are in an order of the layer's choosing. So a paired vector may be combined only
 *     with other paired vectors, or with a splat. AVX2 splits each pair of adjacent elements,
 *     and holds the even ones in one register and the odd ones in another.
 *   - Its NaNs are "short": their low 16 bits are zero, so rounding cannot carry out of them. That
 *     holds for a NaN from bf16 or from an invalid operation, and arithmetic preserves it. */
#if !VEC_HAS_PAIRED_BF16

/* Converts an ordinary vector to a paired one, and back. */
INLINE vec vec_pair(vec v) { return v; }
INLINE vec vec_unpair(vec v) { return v; }

INLINE vec vec_load_paired(const void *from) { return vec_load(from, RMS_BF16); }

INLINE vec vec_load_paired_part(const void *from, int64_t count) {
    return vec_load_part(from, RMS_BF16, count);
}

INLINE void vec_store_paired(void *to, vec v, bool stream) { vec_store(to, RMS_BF16, v, stream); }

INLINE void vec_store_paired_part(void *to, int64_t count, vec v) {
    vec_store_part(to, RMS_BF16, count, v);
}

/* Rounds to bf16 like vec_round, but all NaNs must be short. The lanes may be in either order.
 * `ties_are_rare` is a hint that few lanes lie halfway between two bf16 values. */
INLINE vec vec_round_with_short_nans(vec v, bool ties_are_rare) {
    (void)ties_are_rare;
    return vec_round(v, RMS_BF16);
}

#endif

#if !VEC_STORES_TWO_BF16
/* Stores two vectors as bf16, one after the other, if the layer has a quick way that is exact for
 * these values. Otherwise it stores nothing, and returns false. The hint is the one above. */
INLINE bool vec_try_store_two_bf16(void *to, const vec v[2], bool paired, bool ties_are_rare,
                                   bool stream) {
    (void)to, (void)v, (void)paired, (void)ties_are_rare, (void)stream;
    return false;
}
#endif

/* --- A conversion to bf16 that flushes subnormals ---
 *
 * These round two vectors to bf16, and the second also stores them, one after the other. They are
 * exact for every value but a subnormal, which may become zero. The lanes may be in either order.
 */
#ifndef VEC_FLUSHES_BF16
#define VEC_FLUSHES_BF16 0
INLINE void vec_round_two_flushing(vec v[2]) { (void)v, __builtin_unreachable(); }
INLINE void vec_store_two_flushing(void *to, const vec v[2], bool stream) {
    (void)to, (void)v, (void)stream, __builtin_unreachable();
}
#endif

/* --- Across rows --- */

/* vec_load_transposed gives this many vectors. */
#define VEC_TRANSPOSED_ROWS 4

#if !VEC_HAS_TRANSPOSES

/* Folds this many vectors, which lie `stride` floats apart, as vec_fold does. */
#define VEC_FOLDED_ROWS 4
INLINE void vec_fold_rows(const float *rows, int64_t stride, float *sums) {
    for (int j = 0; j < VEC_FOLDED_ROWS; j++)
        sums[j] = vec_fold(vec_load(rows + j * stride, RMS_F32));
}

/* Lane l of columns[k] gets the bits of float k of line l. The lines are `stride` bytes apart, and
 * need no alignment. */
INLINE void vec_load_transposed(const char *from, int64_t stride,
                                vec columns[VEC_TRANSPOSED_ROWS]) {
    for (int k = 0; k < VEC_TRANSPOSED_ROWS; k++) {
        float lanes[LANES];
        for (int l = 0; l < LANES; l++)
            memcpy(&lanes[l], from + l * stride + k * 4L, sizeof(float));
        columns[k] = vec_load(lanes, RMS_F32);
    }
}

/* Stores the low 16 bits of all lanes in one place, and their high 16 bits in another. */
INLINE void vec_store_halves(void *low, void *high, vec v) {
    float lanes[LANES];
    vec_store(lanes, RMS_F32, v, false);
    for (int l = 0; l < LANES; l++) {
        memcpy((char *)low + l * 2L, &lanes[l], 2);
        memcpy((char *)high + l * 2L, (const char *)&lanes[l] + 2, 2);
    }
}

#endif

#endif
