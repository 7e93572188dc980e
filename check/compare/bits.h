/* The bit patterns of elements, in any dtype. These functions never convert a value, so they keep
 * the payload of a NaN and the sign of a zero. */
#ifndef CHECK_COMPARE_BITS_H
#define CHECK_COMPARE_BITS_H

#include <rmsnorm/types.h>
#include <string.h>

static inline uint64_t bits_of_double(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline double double_of_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* These two take an array in host memory that is aligned to its elements. */
static inline uint64_t load_bits(const void *array, rms_dtype dtype, int64_t index) {
    const int64_t size = rms_dtype_size(dtype);
    if (size == sizeof(uint16_t)) return ((const uint16_t *)array)[index];
    if (size == sizeof(uint32_t)) return ((const uint32_t *)array)[index];
    uint64_t bits = 0;
    memcpy(&bits, (const char *)array + index * size, (size_t)size);
    return bits;
}

static inline void store_bits(void *array, rms_dtype dtype, int64_t index, uint64_t bits) {
    const int64_t size = rms_dtype_size(dtype);
    if (size == sizeof(uint16_t)) {
        ((uint16_t *)array)[index] = (uint16_t)bits;
    } else if (size == sizeof(uint32_t)) {
        ((uint32_t *)array)[index] = (uint32_t)bits;
    } else {
        memcpy((char *)array + index * size, &bits, (size_t)size);
    }
}

static inline uint64_t sign_bit(rms_dtype dtype) {
    return UINT64_C(1) << (8 * rms_dtype_size(dtype) - 1);
}

/* The bits of +infinity, which are also the mask of the exponent. */
static inline uint64_t infinity_bits(rms_dtype dtype) {
    return sign_bit(dtype) - (UINT64_C(1) << rms_fraction_bits(dtype));
}

/* Like load_bits, but gives one value for all NaNs, since no backend promises a NaN's payload. */
static inline uint64_t canonical_bits(const void *array, rms_dtype dtype, int64_t index) {
    const uint64_t bits = load_bits(array, dtype, index);
    const bool is_nan = (bits & ~sign_bit(dtype)) > infinity_bits(dtype);
    return is_nan ? UINT64_MAX : bits;
}

#endif
