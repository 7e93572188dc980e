/* One element at a time, in any dtype. Integer arithmetic keeps the conversions exact whatever the
 * thread's rounding and flush-to-zero modes are. Pure functions: they cannot fail. */
#ifndef RMSNORM_SCALAR_H
#define RMSNORM_SCALAR_H

#include <string.h>

#include "types.h"

/* For f16, bf16 and f32. The sign and the exponent take the other bits. */
static inline int rms_fraction_bits(rms_dtype dtype) {
    return dtype == RMS_F32 ? 23 : dtype == RMS_F16 ? 10 : 7;
}

/* The value of an f16, bf16 or f32 bit pattern. */
static inline double rms_decode(uint32_t bits, rms_dtype dtype) {
    const int sign_at = dtype == RMS_F32 ? 31 : 15;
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
    const int sign_at = dtype == RMS_F32 ? 31 : 15;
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

/* The value of `dtype` nearest to `value`. RMS_DTYPE_NONE leaves it as it is. */
static inline double rms_round(double value, rms_dtype dtype) {
    if (dtype == RMS_DTYPE_NONE || dtype == RMS_F64) return value;
    return rms_decode(rms_encode(value, dtype), dtype);
}

/* Element `index` of an array in host memory. */
static inline double rms_load(const void *array, rms_dtype dtype, int64_t index) {
    const char *element = (const char *)array + index * rms_dtype_size(dtype);
    if (dtype == RMS_F64) {
        double value;
        memcpy(&value, element, sizeof value);
        return value;
    }
    if (dtype == RMS_F32) {
        uint32_t bits;
        memcpy(&bits, element, sizeof bits);
        return rms_decode(bits, dtype);
    }
    uint16_t bits;
    memcpy(&bits, element, sizeof bits);
    return rms_decode(bits, dtype);
}

/* Rounds `value` once and stores it as element `index` of an array in host memory. */
static inline void rms_store(void *array, rms_dtype dtype, int64_t index, double value) {
    char *element = (char *)array + index * rms_dtype_size(dtype);
    if (dtype == RMS_F64) {
        memcpy(element, &value, sizeof value);
    } else if (dtype == RMS_F32) {
        const uint32_t bits = rms_encode(value, dtype);
        memcpy(element, &bits, sizeof bits);
    } else {
        const uint16_t bits = (uint16_t)rms_encode(value, dtype);
        memcpy(element, &bits, sizeof bits);
    }
}

#endif
