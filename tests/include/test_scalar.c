/* scalar.h against the definition of the formats, and against the processor for f32. */
#include <fenv.h>
#include <float.h>

#include "fixtures.h"

typedef struct format {
    rms_dtype dtype;
    int fraction_bits, bias;
    uint32_t infinity;
} format;

static const format formats[] = {{RMS_F16, 10, 15, 0x7c00}, {RMS_BF16, 7, 127, 0x7f80}};

/* For a positive pattern. Infinity's gives the power of two that would come next. */
static double defined_value(format f, uint32_t bits) {
    const int exponent = (int)(bits >> f.fraction_bits), one = 1 << f.fraction_bits;
    const int fraction = (int)bits % one;
    if (exponent == 0) return ldexp(fraction, 1 - f.bias - f.fraction_bits);
    return ldexp(one + fraction, exponent - f.bias - f.fraction_bits);
}

static int wrong_decodings(format f) {
    int wrong = 0;
    for (uint32_t bits = 0; bits < 0x8000; bits++) {
        const double value = bits < f.infinity    ? defined_value(f, bits)
                             : bits == f.infinity ? INFINITY
                                                  : NAN;
        wrong += !identical(VALUES(rms_decode(bits, f.dtype), rms_decode(bits | 0x8000, f.dtype)),
                            VALUES(value, -value), 2);
    }
    return wrong;
}

static bool encodes_as(format f, double value, uint32_t bits) {
    return rms_encode(value, f.dtype) == bits && rms_encode(-value, f.dtype) == (bits | 0x8000);
}

/* Rounding is monotonic, so both ends of every pattern's interval settle all values. */
static int wrong_encodings(format f) {
    int wrong = 0;
    for (uint32_t bits = 0; bits < f.infinity; bits++) {
        const double value = defined_value(f, bits), tie = (value + defined_value(f, bits + 1)) / 2;
        wrong += !encodes_as(f, value, bits) || !encodes_as(f, nextafter(value, INFINITY), bits) ||
                 !encodes_as(f, nextafter(tie, 0), bits) || !encodes_as(f, tie, bits + bits % 2) ||
                 !encodes_as(f, nextafter(tie, INFINITY), bits + 1);
    }
    return wrong;
}

TEST(every_16_bit_pattern_and_every_tie_in_every_rounding_mode) {
    static const int modes[] = {FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO, FE_TONEAREST};
    for (int mode = 0; mode < LENGTH(modes); mode++) {
        fesetround(modes[mode]);
        for (int i = 0; i < LENGTH(formats); i++) {
            CHECK(wrong_decodings(formats[i]) == 0);
            CHECK(wrong_encodings(formats[i]) == 0);
        }
    }
}

TEST(values_far_outside_a_format) {
    for (int i = 0; i < LENGTH(formats); i++) {
        const format f = formats[i];
        CHECK(encodes_as(f, DBL_MAX, f.infinity) && encodes_as(f, INFINITY, f.infinity));
        CHECK(encodes_as(f, DBL_MIN, 0) && encodes_as(f, DBL_TRUE_MIN, 0));
        /* A NaN whose payload lies only in the bits that are dropped. */
        const uint64_t low_payload = UINT64_C(0x7ff0000000000001);
        CHECK(isnan(rms_round(rms_load(&low_payload, RMS_F64, 0), f.dtype)));
        CHECK(isnan(rms_round(NAN, f.dtype)));
    }
}

TEST(f32_agrees_with_the_processor) {
    int wrong = 0;
    for (uint64_t pattern = 0; pattern <= UINT32_MAX; pattern += 16411) {
        const uint32_t bits = (uint32_t)pattern;
        float value;
        memcpy(&value, &bits, sizeof value);
        const double tie = ((double)value + nextafterf(value, 0)) / 2;
        const double near[] = {value, tie, nextafter(tie, 0), nextafter(tie, value)};
        wrong += !identical(VALUES(rms_decode(bits, RMS_F32)), near, 1);
        for (int i = 0; i < LENGTH(near); i++)
            wrong += !identical(VALUES(rms_round(near[i], RMS_F32)), VALUES((float)near[i]), 1);
    }
    CHECK(wrong == 0);
    CHECK(rms_round(0x1.ffffffp127, RMS_F32) == INFINITY);
    CHECK(rms_round(0x1.fffffefp127, RMS_F32) == FLT_MAX);
}

TEST(loads_and_stores_touch_one_element_at_any_alignment) {
    for (int i = 0; i < LENGTH(dtypes); i++) {
        const int64_t size = rms_dtype_size(dtypes[i]);
        char bytes[40] = {0};
        rms_store(bytes + 17, dtypes[i], -1, -1.0 / 3);
        CHECK(rms_load(bytes + 17 - 2 * size, dtypes[i], 1) == rms_round(-1.0 / 3, dtypes[i]));
        CHECK(bytes[16 - size] == 0 && bytes[17 - size] != 0 && bytes[16] != 0 && bytes[17] == 0);
    }
    CHECK(rms_round(0.1, RMS_DTYPE_NONE) == 0.1 && rms_round(0.1, RMS_F64) == 0.1);
}
