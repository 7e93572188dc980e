/* One element at a time, in any dtype. Integer arithmetic keeps the conversions exact whatever the
 * thread's rounding and flush-to-zero modes are. Pure functions: they cannot fail. */
#ifndef RMSNORM_SCALAR_H
#define RMSNORM_SCALAR_H

#include <string.h>

#include "types.h"

/* NOLINTBEGIN(clang-analyzer-core.UndefinedBinaryOperatorResult): it supposes other dtypes */

/* The value of an f16, bf16 or f32 bit pattern. */
static inline double rms_decode(uint32_t bits, rms_dtype dtype) {
    const int sign_at = 8 * (int)rms_dtype_size(dtype) - 1;
    const int fraction_bits = rms_fraction_bits(dtype);
    const int all_ones = (1 << (sign_at - fraction_bits)) - 1;
    int exponent = (int)(bits >> fraction_bits) & all_ones;
    uint64_t fraction = (uint64_t)bits << (64 - fraction_bits) >> 12;
    if (exponent == all_ones) {
        exponent = 2047;
    } else if (exponent != 0) {
        exponent += 1023 - all_ones / 2;
    } else if (fraction != 0) {
        const int shift = __builtin_clzll(fraction) - 11;
        fraction = fraction << (shift + 12) >> 12;
        exponent = 1024 - all_ones / 2 - shift;
    }
    const uint64_t wide = (uint64_t)(bits >> sign_at) << 63 | (uint64_t)exponent << 52 | fraction;
    double value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

/* The f16, bf16 or f32 bit pattern nearest to a value, ties to even. */
static inline uint32_t rms_encode(double value, rms_dtype dtype) {
    const int sign_at = 8 * (int)rms_dtype_size(dtype) - 1;
    const int fraction_bits = rms_fraction_bits(dtype);
    const int all_ones = (1 << (sign_at - fraction_bits)) - 1;
    const uint32_t infinity = (uint32_t)all_ones << fraction_bits;
    uint64_t wide;
    memcpy(&wide, &value, sizeof wide);
    const uint32_t sign = (uint32_t)(wide >> 63) << sign_at;
    const int exponent = (int)(wide << 1 >> 53) - 1023 + all_ones / 2;
    if (wide << 1 > UINT64_C(2047) << 53) return sign | infinity | 1U << (fraction_bits - 1);
    if (exponent >= all_ones) return sign | infinity;
    if (exponent < -fraction_bits) return sign;

    const int dropped = 52 - fraction_bits + (exponent < 1 ? 1 - exponent : 0);
    uint64_t significand = (wide << 12 >> 12) | UINT64_C(1) << 52;
    significand += (UINT64_C(1) << (dropped - 1)) - 1 + (significand >> dropped & 1);
    /* The leading one, and any carry out of the rounding, add into the exponent. */
    const uint32_t base = exponent < 1 ? 0 : (uint32_t)(exponent - 1) << fraction_bits;
    return sign | (base + (uint32_t)(significand >> dropped));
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
    case RMS_BF16:
        half =
            (uint16_t)(dtype == RMS_F16 ? rms_encode(value, RMS_F16) : rms_encode(value, RMS_BF16));
        memcpy(element, &half, sizeof half);
        break;
    case RMS_DTYPE_NONE: break;
    }
}

#endif
