/* The sigmoid and SiLU, with their slopes, for a gate and for the activation of y.
 * docs/reference/numerics.md gives every step and constant. OpenCL's own exp would not do, since it
 * differs from one device to the next. */

/* 1 / value, correctly rounded if there is f64. OpenCL allows an f32 division an error of 2.5 ulp,
 * but requires an f64 division to be correctly rounded, and rounding that quotient again gives the
 * correct f32. Without `volatile`, a compiler sees that only an f32 is needed and divides
 * in f32. */
float reciprocal(float value) {
    volatile wide divisor = value;
    return 1 / divisor;
}

/* For an exponent in f32's normal range. */
float power_of_two(int exponent) { return as_float((127 + exponent) << 23); }

/* exp(-abs(z)), as 2^k * exp(rest) with an integer k and a small rest. */
float decay(float z) {
    const float log2_e = 0x1.715476p0f, ln_2_high = 0x1.62e4p-1f, ln_2_low = 0x1.7f7d1cp-20f;
    const float cutoff = 104;        /* exp(-104) rounds to 0 */
    const float rounder = 0x1.8p23f; /* adding and subtracting this rounds to an integer */

    const float argument = fabs(z) > cutoff ? -cutoff : -fabs(z);
    const float k = fma(argument, log2_e, rounder) - rounder;
    const float rest = fma(k, -ln_2_low, fma(k, -ln_2_high, argument));
    float polynomial = 0x1.6a23fp-10f;
    polynomial = fma(polynomial, rest, 0x1.123a0ap-7f);
    polynomial = fma(polynomial, rest, 0x1.5558f2p-5f);
    polynomial = fma(polynomial, rest, 0x1.555492p-3f);
    polynomial = fma(polynomial, rest, 0x1.fffffcp-2f);
    polynomial = fma(polynomial, rest, 1.0f);
    polynomial = fma(polynomial, rest, 1.0f);

    /* 2^k can be subnormal, so it comes as two factors. Only the second product rounds. */
    const int exponent = isnan(k) ? 0 : (int)k;
    return polynomial * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
}

typedef struct {
    float value, slope;
} activation;

activation activate(float z, bool is_silu) {
    const float decayed = decay(z);
    const float larger = reciprocal(decayed + 1); /* sigmoid(abs(z)) */
    const float smaller = decayed * larger;       /* sigmoid(-abs(z)) */
    const activation sigmoid = {.value = z < 0 ? smaller : larger, .slope = smaller * larger};
    if (!is_silu) return sigmoid;
    return (activation){.value = z * sigmoid.value, .slope = fma(z, sigmoid.slope, sigmoid.value)};
}

activation silu(float z) { return activate(z, true); }
