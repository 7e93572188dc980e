/* Loads, stores and rounds one element at a time, in any dtype. The conversions use only integer
 * arithmetic, so they do not depend on the thread's rounding and flush-to-zero modes. */
#ifndef RMSNORM_SCALAR_H
#define RMSNORM_SCALAR_H

#include <string.h>

#include "types.h"

/* The analyzer assumes that these two may get other dtypes than those that they take.
 * NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult) */

/* Returns the value of an f16, bf16 or f32 bit pattern. It rebuilds the pattern as that of a
 * double, which has 52 fraction bits under 11 exponent bits, and a bias of 1023. */
static inline double rms_decode(uint32_t bits, rms_dtype dtype) {
    const int sign_position = 8 * (int)rms_dtype_size(dtype) - 1;
    const int fraction_bits = rms_fraction_bits(dtype);
    const int max_exponent = (1 << (sign_position - fraction_bits)) - 1, bias = max_exponent / 2;
    int exponent = (int)(bits >> fraction_bits) & max_exponent;
    uint64_t fraction = (uint64_t)bits << (64 - fraction_bits) >> 12;
    if (exponent == max_exponent) { /* infinity or NaN */
        exponent = 2047;
    } else if (exponent != 0) { /* a normal number */
        exponent += 1023 - bias;
    } else if (fraction != 0) { /* a subnormal, whose leading one becomes the implicit bit */
        const int shift = __builtin_clzll(fraction) - 11;
        fraction = fraction << (shift + 12) >> 12;
        exponent = 1024 - bias - shift;
    }
    const uint64_t sign = bits >> sign_position;
    const uint64_t wide = sign << 63 | (uint64_t)exponent << 52 | fraction;
    double value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

/* Returns the f16, bf16 or f32 bit pattern that is nearest to a value, with ties to even. */
static inline uint32_t rms_encode(double value, rms_dtype dtype) {
    const int sign_position = 8 * (int)rms_dtype_size(dtype) - 1;
    const int fraction_bits = rms_fraction_bits(dtype);
    const int max_exponent = (1 << (sign_position - fraction_bits)) - 1, bias = max_exponent / 2;
    const uint32_t infinity = (uint32_t)max_exponent << fraction_bits;
    uint64_t wide;
    memcpy(&wide, &value, sizeof wide);
    const uint32_t sign = (uint32_t)(wide >> 63) << sign_position;
    const int exponent = (int)(wide << 1 >> 53) - 1023 + bias;
    const bool is_nan = wide << 1 > UINT64_C(2047) << 53;
    if (is_nan) return sign | infinity | 1U << (fraction_bits - 1);
    if (exponent >= max_exponent) return sign | infinity;
    if (exponent < -fraction_bits) return sign; /* less than half of the smallest subnormal */

    /* A subnormal result drops more bits. Adding just under half of the last kept bit, and one more
     * if that bit is odd, rounds to nearest even. */
    const int dropped_bits = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
    uint64_t significand = (wide << 12 >> 12) | UINT64_C(1) << 52;
    significand += (UINT64_C(1) << (dropped_bits - 1)) - 1 + (significand >> dropped_bits & 1);
    /* The leading one, and any carry out of the rounding, add into the exponent. */
    const uint32_t exponent_below = exponent < 1 ? 0 : (uint32_t)(exponent - 1) << fraction_bits;
    return sign | (exponent_below + (uint32_t)(significand >> dropped_bits));
}

/* NOLINTEND(clang-analyzer-core.UndefinedBinaryOperatorResult) */

/* The value of `dtype` nearest to `value`. RMS_DTYPE_NONE leaves it as it is. */
static inline double rms_round(double value, rms_dtype dtype) {
    if (dtype == RMS_DTYPE_NONE || dtype == RMS_F64) return value;
    return rms_decode(rms_encode(value, dtype), dtype);
}

/* Element `index` of an array in host memory. */
static inline double rms_load(const void *array, rms_dtype dtype, int64_t index) {
    const char *element = (const char *)array + index * rms_dtype_size(dtype);
    double value = __builtin_nan("");
    uint32_t word;
    uint16_t half;
    switch (dtype) { /* with no default, so that a new dtype is a warning here */
    case RMS_F64: memcpy(&value, element, sizeof value); break;
    case RMS_F32: memcpy(&word, element, sizeof word); return rms_decode(word, RMS_F32);
    case RMS_F16: memcpy(&half, element, sizeof half); return rms_decode(half, RMS_F16);
    case RMS_BF16: memcpy(&half, element, sizeof half); return rms_decode(half, RMS_BF16);
    case RMS_DTYPE_NONE: break;
    }
    return value;
}

/* Rounds `value` once and stores it as element `index` of an array in host memory. */
static inline void rms_store(void *array, rms_dtype dtype, int64_t index, double value) {
    char *element = (char *)array + index * rms_dtype_size(dtype);
    uint32_t word;
    uint16_t half;
    switch (dtype) {
    case RMS_F64: memcpy(element, &value, sizeof value); break;
    case RMS_F32:
        word = rms_encode(value, RMS_F32);
        memcpy(element, &word, sizeof word);
        break;
    case RMS_F16:
        half = (uint16_t)rms_encode(value, RMS_F16);
        memcpy(element, &half, sizeof half);
        break;
    case RMS_BF16:
        half = (uint16_t)rms_encode(value, RMS_BF16);
        memcpy(element, &half, sizeof half);
        break;
    case RMS_DTYPE_NONE: break;
    }
}

#endif
