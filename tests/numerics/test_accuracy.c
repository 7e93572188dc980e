/* Rule 1's promise for random inputs, in ulp from a sum in long double. */
#include "fixtures.h"

static double ulp_at(double value, rms_dtype dtype) {
    const int lowest = dtype == RMS_F16 ? -14 : -126, exponent = value == 0 ? lowest : ilogb(value);
    return ldexp(1, (exponent < lowest ? lowest : exponent) - rms_fraction_bits(dtype));
}

static double worst_ulp(rms_dtype dtype, int64_t width) {
    rms_device *cpu = device_named("cpu");
    const int64_t rows = 1 + 4000 / width;
    const rms_tensor *input = randn(cpu, dtype, RMS_SHAPE(rows, width), (uint64_t)width);
    const rms_tensor *weight = randn(cpu, dtype, RMS_SHAPE(width), ~(uint64_t)width);
    rms_tensor *output = empty_like(input);
    OK(forward(input, weight, output));
    const double *x = values_of(input), *w = values_of(weight), *y = values_of(output);
    double worst = 0;
    for (int64_t row = 0; row < rows; row++, x += width, y += width) {
        long double squares = 0;
        for (int64_t i = 0; i < width; i++) squares += (long double)x[i] * x[i];
        const double rms = (double)sqrtl(squares / width + RMS_DEFAULT_EPS);
        for (int64_t i = 0; i < width; i++) {
            const double exact = x[i] / rms * w[i],
                         error = fabs(y[i] - exact) / ulp_at(exact, dtype);
            worst = isnan(error) ? INFINITY : fmax(worst, error);
        }
    }
    release_all();
    return worst;
}

static void hold_within(rms_dtype dtype, double limit) {
    double worst = worst_ulp(dtype, 1 << 20);
    int widths = 1;
    for (int64_t width = 1; width < 1 << 18; width += 1 + width / (width < 4096 ? 40 : 4), widths++)
        worst = fmax(worst, worst_ulp(dtype, width));
    printf("(at most %.4f ulp over %d widths) ", worst, widths);
    CHECK(worst > 0 && worst <= limit);
}

TEST(f32_is_within_6_ulp) { hold_within(RMS_F32, 6); }
TEST(f16_is_within_1_ulp) { hold_within(RMS_F16, 1); }
TEST(bf16_is_within_1_ulp) { hold_within(RMS_BF16, 1); }
