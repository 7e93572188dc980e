/* The hash behind every seed, random value and fingerprint in this library. It uses only integer
 * arithmetic, so it is the same on every machine. The published fingerprints depend on it. */
#ifndef CHECK_COMPARE_HASH_H
#define CHECK_COMPARE_HASH_H

#include <stdint.h>

/* The output function of SplitMix64: each bit of the result depends on every bit of `value`. */
static inline uint64_t mix_bits(uint64_t value) {
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

/* Hashes a sequence, one value at a time. Since mix_bits(0) is 0, the added 1 is what makes leading
 * zeros count. */
static inline uint64_t extend_hash(uint64_t hash, uint64_t value) {
    return mix_bits(hash + value + 1);
}

#endif
